"""The user's code fails its own model, and nothing else, wherever and however it dies."""

import pytest

from tests import support
from tests.run.traces import FORK_MODES, Traces
from tests.support import Project, messages, stages

pytestmark = pytest.mark.slow

# How to die, and what the finding must then say.
DEATHS = {
    "exception": ("raise ValueError('no weights')", "ValueError: no weights"),
    "sigsegv": ("ctypes.string_at(0)", "killed by SIGSEGV"),
    "sigfpe": ("signal.raise_signal(signal.SIGFPE)", "killed by SIGFPE"),
    "abort": ("os.abort()", "killed by SIGABRT"),
    "oom_kill": ("os.kill(os.getpid(), signal.SIGKILL)", "killed by SIGKILL, most likely for running out of memory"),
    "memory_error": ("bytearray(1 << 60)", "MemoryError: out of memory"),
    "sys_exit": ("sys.exit(0)", "called sys.exit(0)"),
    "os_exit": ("os._exit(0)", "exited with status 0 before it had finished"),
    "interrupt": ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    "stdin": ("input('Continue?')", "reads stdin"),
    "forked_first": ("os.fork() or time.sleep(999); os._exit(3)", "exited with status 3"),
}
WITHOUT_A_STACK = ("oom_kill", "os_exit", "forked_first")
PHASES = {"import": "build", "build": "build", "forward": "build", "export": "export"}
EXPORTERS = ("dynamo", "torchscript")
INSIDE_EXPORTERS = ("exception", "sigsegv", "sys_exit")
IMPORTS = "import ctypes, os, signal, subprocess, sys, tempfile, time\n"
ONNX_CODE = """
    import onnx, deaths
    def build(death=None):
        if death:
            getattr(deaths, death)()
        return onnx.load('good.onnx')
"""
TORCH_CODE = """
    import torch, deaths
    class Net(torch.nn.Module):
        def forward(self, x):
            if self.death and (torch.jit.is_tracing() or torch.compiler.is_compiling()) == self.exporting:
                getattr(deaths, self.death)()
            return x.relu()
    def build(death, exporting):
        net = Net()
        net.death, net.exporting = death, exporting
        return net
"""


def write_deaths(project, bodies):
    functions = (f"def {name}(*_):\n    {body}\n" for name, body in bodies.items())
    project.write("deaths.py", IMPORTS + "".join(functions))
    project.write("good.onnx", support.mlp())
    project.write("models.py", ONNX_CODE)
    project.write("net.py", TORCH_CODE)


def dying(project, phase, death):
    if phase == "import":
        project.write(f"at_{death}.py", f"import deaths\ndeaths.{death}()\n")
        return {"source": f"at_{death}.py:build"}
    if phase == "export":
        return {"source": "models.py:build", "export": {"call": f"deaths.py:{death}"}}
    if phase in ("forward", *EXPORTERS):
        args, export = (
            {"death": death, "exporting": phase in EXPORTERS},
            {"exporter": None if phase == "forward" else phase},
        )
        return {"source": "net.py:build", "args": args, "inputs": {"x": ["batch", 2]}, "export": export}
    return {"source": "models.py:build", "args": {"death": death}}


def run(project, models, mode, *flags):
    project.write("onnx-gate.yaml", {"models": models})
    traces = Traces(project)
    before = traces.tree()
    outcome = project.check(None, "--no-cache", *flags, env={**traces.env, **FORK_MODES[mode]})
    outcome.left, outcome.changed = traces.left(), traces.tree() != before
    return outcome


@pytest.fixture(scope="module")
def died(tmp_path_factory):
    outcomes = {}
    for mode, phases in {"fork": PHASES, "no-fork": ["build"]}.items():
        project = Project(tmp_path_factory.mktemp("projet é 模型"))  # a crash's stack escapes such letters
        write_deaths(project, {name: body for name, (body, _) in DEATHS.items()})
        models = {f"{phase}-{death}": dying(project, phase, death) for phase in phases for death in DEATHS}
        if mode == "fork":
            models |= {
                f"{name}-{death}": dying(project, name, death) for name in EXPORTERS for death in INSIDE_EXPORTERS
            }
        outcomes[mode] = run(project, {**models, "healthy": {"source": "models.py:build"}}, mode)
    return outcomes


@pytest.mark.parametrize("death", DEATHS)
@pytest.mark.parametrize(("mode", "phase"), [*(("fork", phase) for phase in PHASES), ("no-fork", "build")])
def test_it_fails_with_its_cause_and_the_users_frames(died, mode, phase, death):
    result = died[mode][f"{phase}-{death}"]
    body, said = DEATHS[death]
    assert (result["status"], stages(result)) == ("fail", [PHASES[phase]])
    first, *frames = messages(result).splitlines()
    assert said in first
    if death not in WITHOUT_A_STACK:
        callers = {
            "import": [f"  at_{death}.py:2: deaths.{death}()"],
            "build": ["  models.py:5: getattr(deaths, death)()"],
            "forward": ["  net.py:6: getattr(deaths, self.death)()"],
            "export": [],
        }
        assert frames == [*callers[phase], f"  deaths.py:{3 + 2 * list(DEATHS).index(death)}: {body}"]


@pytest.mark.parametrize("death", INSIDE_EXPORTERS)
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_dying_inside_the_exporter_fails_the_export(died, exporter, death):
    result = died["fork"][f"{exporter}-{death}"]
    body, said = DEATHS[death]
    assert (result["status"], stages(result)) == ("fail", ["export"])
    assert said in messages(result)
    assert messages(result).endswith(body)


@pytest.mark.parametrize("mode", FORK_MODES)
def test_the_rest_of_the_run_is_whole(died, mode):
    outcome = died[mode]
    assert (outcome.code, outcome["healthy"]["status"]) == (1, "pass")
    assert "Traceback" not in outcome.stdout + outcome.stderr
    assert (outcome.left, outcome.changed) == ([], False)


HANGS = {
    "sleeping": "time.sleep(999)",
    "holding_the_gil": "ctypes.PyDLL(None).sleep(999)",
    "ignoring_signals": "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); time.sleep(999)",
    "waiting_for_a_child": "subprocess.run(['sleep', '999'])",
    "printing": "while True: print('x' * 1000); time.sleep(0.0001)",
}


@pytest.mark.parametrize("mode", FORK_MODES)
def test_a_hang_times_out_and_says_where_the_code_was(project, mode):
    write_deaths(project, HANGS)
    models = {hang: {**dying(project, "build", hang), "timeout": 4} for hang in HANGS}
    outcome = run(project, {**models, "healthy": {"source": "models.py:build"}}, mode, "--jobs", len(HANGS))
    for number, (hang, body) in enumerate(HANGS.items()):
        assert messages(outcome[hang]).splitlines() == [
            "timed out after 4 s while building. Raise 'timeout' if it needs more",
            "  models.py:5: getattr(deaths, death)()",
            f"  deaths.py:{3 + 2 * number}: {body}",
        ]
    assert (outcome.code, outcome["healthy"]["status"], outcome.left) == (1, "pass", [])


def test_importing_the_framework_does_not_use_up_a_models_time(project):
    """Otherwise the first model of a run would fail where the second passes."""
    write_deaths(project, {})
    slow_start = "import sys, time\nif '\"source\"' in sys.argv[-1]:\n    time.sleep(7)\n"
    project.write("site/sitecustomize.py", slow_start)
    model = {"source": "models.py:build", "timeout": 6}
    outcome = project.check({"net": model}, env={"PYTHONPATH": str(project.folder / "site")})
    assert (outcome.code, outcome.model["seconds"] > 7) == (0, True)


def test_a_file_that_never_ends_times_out(project):
    loop = """g (float[1] x) => (float[1] y) {
        y = Loop(count, go, x) <body = body (int64 i, bool on, float[1] a) => (bool more, float[1] b) {
            more = Identity(on)
            b = Sin(a)
        }>
    }"""
    project.write("loop.onnx", support.model(loop, count=1 << 60, go=True))
    outcome = run(project, {"loop": {"source": "loop.onnx", "timeout": 2}}, "fork")
    assert (outcome.code, outcome.left) == (1, [])
    assert messages(outcome.model).startswith("timed out after 2 s while ")


NUISANCES = {
    "changes_directory": "os.chdir('/')",
    "prints_a_gigabyte": "[os.write(1 + n % 2, b'x' * (1 << 20)) for n in range(1024)]; print('the end')",
    "prints_a_reply": """print('{"result": null}'); os.write(1, b'\\xff\\xfe')""",
    "closes_its_streams": "sys.stdout.close(); sys.stderr.close(); os.close(0)",
    "leaves_a_child": "subprocess.Popen(['sleep', '999'])",
    "leaves_a_thread": "import threading; threading.Thread(target=time.sleep, args=(999,)).start()",
    "forks_and_goes_on": "os.fork()",
    "leaves_files": "os.mkdir((d := tempfile.mkdtemp()) + '/a'); os.chmod(d, 0o500); os.system('mktemp')",
    "starts_python": "subprocess.run([sys.executable, '-c', 'import deaths'], check=True)",
}


@pytest.mark.parametrize("mode", FORK_MODES)
def test_a_nuisance_is_contained_and_gets_its_true_verdict(project, tmp_path, mode):
    nuisances = dict(NUISANCES)
    if mode == "fork":  # only Linux can adopt a process that has left its session
        nuisances["leaves_a_daemon"] = "subprocess.Popen(['sleep', '999'], start_new_session=True)"
    write_deaths(project, nuisances)
    project.write("wrong.onnx", support.mlp("Tanh"))
    project.write("models.py", ONNX_CODE.replace("'good.onnx'", repr(str(project.folder / "good.onnx"))))
    models = {name: {**dying(project, "build", name), "exported": "good.onnx"} for name in nuisances}
    models["wrong"] = {**models["changes_directory"], "exported": "wrong.onnx"}
    outcome = run(project, models, mode, "--out", tmp_path / "out")
    assert {name: messages(outcome[name]) for name in nuisances} == dict.fromkeys(nuisances, "")
    assert (outcome.code, support.failed_nodes(outcome["wrong"])) == (1, [["active"]])
    log = (tmp_path / "out/prints_a_gigabyte/log.txt").read_text()
    assert (len(log) < 2 << 20, "only the start and the end" in log, log.endswith("the end\n")) == (True, True, True)
    assert len(outcome.stdout + outcome.stderr) < 10_000
    assert (outcome.left, outcome.changed) == ([], False)


@pytest.mark.parametrize("mode", FORK_MODES)
def test_no_github_token_reaches_the_code(project, tmp_path, mode):
    write_deaths(project, {"show": f"os.system('env > {tmp_path}/seen')"})
    secrets = {
        "GITHUB_TOKEN": "made-up-token-of-this-job",
        "GH_TOKEN": "x",
        "ACTIONS_RUNTIME_TOKEN": "made-up",
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "RENAMED": "Bearer made-up-token-of-this-job",
        "PERSONAL": "ghp_" + "0" * 36,
    }
    kept = {"HF_TOKEN": "xyz", "GITHUB_SHA": "abc"}
    outcome = project.check({"net": dying(project, "build", "show")}, env={**secrets, **kept, **FORK_MODES[mode]})
    seen = {line.partition("=")[0] for line in (tmp_path / "seen").read_text().splitlines()}
    assert (outcome.code, seen & {*secrets, *kept}) == (0, set(kept))
