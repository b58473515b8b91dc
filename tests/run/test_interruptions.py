"""However a run is cut short: no orphan, no scratch files, no half-written report, no pass and no traceback."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from tests import support
from tests.run.traces import FORK_MODES, Traces, eventually

pytestmark = pytest.mark.slow

WAITS = """
    import os, subprocess, tempfile, time
    def build():
        subprocess.Popen(['sleep', '999'])
        tempfile.mkstemp()
        open(os.environ['ARRIVED'], 'w').close()
        time.sleep(999)
"""
GOOD = {"good": {"source": "good.onnx"}}


@pytest.fixture
def traces(project):
    project.write("good.onnx", support.mlp())
    project.write("onnx-gate.yaml", {"models": GOOD})
    return Traces(project)


@pytest.fixture
def report(tmp_path):
    path = tmp_path / "report.json"
    path.write_text('{"schema": 1, "status": "pass", "models": []}')
    return path


def start(traces, report, script='exec "$@"', env=None, **streams):
    """Runs the gate through a shell script, which gets the command as its arguments."""
    return subprocess.Popen(
        ["sh", "-c", script, "sh", support.GATE, "check", "--no-cache", "--json", report],
        cwd=traces.project.folder,
        env={**os.environ, **traces.env, **(env or {})},
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the suite itself may run under nohup
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


def start_waiting(traces, report, env=None, script='exec "$@"'):
    arrived = report.with_name("arrived")
    traces.project.write("waits.py", WAITS)
    waits = {"source": "waits.py:build"}
    traces.project.write("onnx-gate.yaml", {"models": {**GOOD, "waits": waits}})
    gate = start(traces, report, script, {"ARRIVED": str(arrived), **(env or {})})
    assert eventually(arrived.exists)
    return gate


@pytest.mark.parametrize("mode", FORK_MODES)
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_the_run_with_no_verdict(traces, report, mode, name):
    gate = start_waiting(traces, report, FORK_MODES[mode])
    before = traces.tree()
    for _ in range(2):  # people press Ctrl-C twice
        os.killpg(gate.pid, getattr(signal, name))
    stdout, stderr = gate.communicate(timeout=60)
    assert (gate.returncode, stdout) == (2, "")
    assert stderr.endswith(f"onnx-gate: stopped by {name}, with no verdict.\n")
    assert not list(traces.temporary.iterdir())  # already as it returns
    assert (traces.left(), report.exists(), traces.tree()) == ([], False, before)


@pytest.mark.parametrize("mode", FORK_MODES)
def test_a_killed_gate_leaves_nothing(traces, report, mode):
    gate = start_waiting(traces, report, FORK_MODES[mode])
    os.killpg(gate.pid, signal.SIGKILL)
    gate.communicate(timeout=60)  # returns only if nothing else holds the job's output open
    assert (traces.left(), report.exists()) == ([], False)


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_framework_that_is_still_being_imported_is_ended_too(traces, report, name):
    arrived = report.with_name("arrived")
    traces.project.write("site/torch.py", f"import time\nopen({str(arrived)!r}, 'w').close()\ntime.sleep(999)\n")
    traces.project.write("net.py", "import torch\n")
    traces.project.write("onnx-gate.yaml", {"models": {"net": {"source": "net.py:build"}}})
    gate = start(traces, report, env={"PYTHONPATH": str(traces.project.folder / "site")})
    assert eventually(arrived.exists)
    gate.send_signal(getattr(signal, name))
    gate.communicate(timeout=60)
    assert (gate.returncode != 0, traces.left()) == (True, [])


def test_losing_the_process_that_models_share_is_no_models_fault(traces, report):
    gate = start_waiting(traces, report, FORK_MODES["fork"])
    (server,) = [each for each in psutil.Process(gate.pid).children() if '"source"' in each.cmdline()[-1]]
    (worker,) = server.children()
    for process in (*worker.children(), server):  # only the server would have ended what the model started
        process.kill()
    stdout, _ = gate.communicate(timeout=60)
    assert (gate.returncode, "killed from outside" in stdout) == (2, True)
    assert traces.left() == []


def test_a_hang_up_is_ignored_under_nohup(traces, report):
    gate = start_waiting(traces, report, script='exec nohup "$@"')
    gate.send_signal(signal.SIGHUP)
    gate.send_signal(signal.SIGTERM)
    assert "stopped by SIGTERM" in gate.communicate(timeout=60)[1]


@pytest.mark.parametrize("redirection", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_change_nothing(traces, report, redirection):
    gate = start(traces, report, f'exec "$@" --verbose {redirection}')
    assert "Traceback" not in gate.communicate()[1]
    assert (gate.returncode, json.loads(report.read_text())["models"][0]["status"]) == (0, "pass")


@pytest.mark.parametrize(("activation", "code"), [("Relu", 0), ("Tanh", 1)])
def test_a_reader_that_has_gone_changes_nothing(traces, report, activation, code):
    traces.project.write("export.onnx", support.mlp(activation))
    traces.project.write("onnx-gate.yaml", {"models": {"net": {"source": "good.onnx", "exported": "export.onnx"}}})
    reader, writer = os.pipe()
    os.close(reader)
    gate = start(traces, report, 'exec "$@" --verbose', stdout=writer, stderr=writer)
    os.close(writer)
    assert (gate.wait(), len(json.loads(report.read_text())["models"]), traces.left()) == (code, 1, [])


def test_output_that_is_lost_to_a_full_disk_is_no_pass(traces, report):
    gate = start(traces, report, 'exec "$@" > /dev/full')
    assert gate.communicate()[1] == "onnx-gate: cannot write to standard output: No space left on device.\n"
    assert gate.returncode == 2


@pytest.mark.parametrize("mode", FORK_MODES)
def test_a_full_scratch_disk_gives_no_verdict_and_blames_no_model(traces, report, mode):
    wide = "g (float[256, 256] x) => (float[256, 1024] y) { y = Concat<axis = 1>(x, x, x, x) }"
    traces.project.write("wide.onnx", support.model(wide))
    traces.project.write("big.onnx", support.model("g (float[999, 999] x) => (float[999, 999] y) { y = Relu(x) }"))
    traces.project.write("code_.py", "def export(model, sample, path):\n    open(path, 'wb').write(bytes(1 << 20))\n")
    models = {
        "in the judge": {"source": "big.onnx"},
        "in the runtime": {"source": "wide.onnx"},
        "in the export": {"source": "good.onnx", "export": {"call": "code_.py:export"}},
    }
    traces.project.write("onnx-gate.yaml", {"models": {**models, **GOOD}})
    gate = start(traces, report, 'ulimit -f 1000; exec "$@"', FORK_MODES[mode])  # in blocks of 512 bytes
    assert "Traceback" not in "".join(gate.communicate())
    *full, good = json.loads(report.read_text())["models"]
    assert [(each["status"], "the disk is full" in support.messages(each)) for each in full] == [("error", True)] * 3
    assert (gate.returncode, good["status"], traces.left()) == (2, "pass", [])


def test_a_report_that_does_not_fit_is_not_left_half_written(traces, report):
    gate = start(traces, report, 'ulimit -f 1; exec "$@"')
    assert f"cannot write the report {report}" in gate.communicate()[1]
    assert (gate.returncode, list(report.parent.glob("report.json*")), traces.left()) == (2, [], [])
