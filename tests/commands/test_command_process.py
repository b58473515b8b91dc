"""How a command is started, ended and cached. Its models are scikit-learn's or none, which start quickly."""

import gc
import json
import os
import subprocess

import psutil
import pytest

from gate.commands import run
from tests.support import GATE, failed_ops, messages, mlp

CONVERT = """
    import sys
    import onnx

    model = onnx.load("source.onnx")
    model.doc_string = open("title.txt").read()
    onnx.save(model, sys.argv[1])
"""
PARENT = """
    import subprocess, sys

    subprocess.run([sys.executable, "convert.py", "child.onnx"], env={"PYTHONPATH": "elsewhere"}, check=True)
"""
COLLECTOR = """
    import gc, json

    def thresholds_after_garbage():
        kept = [[] for _ in range(300_000)]
        return gc.get_threshold()

    import onnx

    seen = {"after imports": thresholds_after_garbage()}
    gc.set_threshold(1234, 5, 6)
    import unittest.mock

    seen["own"] = gc.get_threshold()
    seen["own, later"] = thresholds_after_garbage()
    json.dump(seen, open("thresholds.json", "w"))
"""
COPY_OUT = "import os; os.system('head -c 99 source.onnx > ../elsewhere/source.onnx')"
SWALLOWS = """
    import contextlib, sys
    import numpy as np
    from skl2onnx import to_onnx
    from sklearn import isotonic, linear_model

    x = np.arange(9, dtype=np.float32).reshape(-1, 1)
    for name, estimator in {"isotonic": isotonic.IsotonicRegression(), "ridge": linear_model.Ridge()}.items():
        with contextlib.suppress(Exception):
            content = to_onnx(estimator.fit(x, x[:, 0]), x).SerializeToString()
            open(f"{sys.argv[1]}/{name}.onnx", "wb").write(content)
"""
SCIKIT = """
    import numpy as np
    import pandas
    from skl2onnx import convert_sklearn, to_onnx
    from skl2onnx.common.data_types import FloatTensorType
    from sklearn import cluster, datasets, linear_model

    def save(model, name):
        with open(name, "wb") as file:
            file.write(model.SerializeToString())

    X, y = datasets.load_iris(return_X_y=True)
    X = X.astype(np.float32)
    save(to_onnx(linear_model.LogisticRegression(max_iter=500).fit(X, y), X[:1]), "example.onnx")
    save(to_onnx(cluster.KMeans(3, random_state=0).fit(X), X), "more_outputs.onnx")
    types = [("rows", FloatTensorType([None, 4]))]
    save(convert_sklearn(linear_model.Ridge().fit(X, y), initial_types=types), "types.onnx")
    broken = to_onnx(linear_model.Ridge(3).fit(X, y), X[:1])
    next(each for each in broken.graph.node[0].attribute if each.name == "coefficients").floats[0] += 1
    save(broken, "broken.onnx")
"""


def converting(project):
    project.write("source.onnx", mlp())
    project.write("title.txt", "first")
    project.write("convert.py", CONVERT)


@pytest.fixture(scope="module")
def outcome(shared_project):
    converting(shared_project)
    shared_project.write("parent.py", PARENT)
    shared_project.write("scikit.py", SCIKIT)
    shared_project.write("swallows.py", SWALLOWS)
    (shared_project.folder.parent / "elsewhere").mkdir(exist_ok=True)
    shared_project.write("collects.py", COLLECTOR)
    shared_project.write("raises.py", "def load():\n    raise KeyError('weights')\nload()")
    shared_project.write("crashes.py", "import os\nos.abort()")
    shared_project.write("hangs.py", "import time\ntime.sleep(600)")
    shared_project.write("site/sitecustomize.py", "import builtins\nbuiltins.CUSTOMIZED = True")
    daemon = "import subprocess as s; print(s.Popen(['sleep', '600']).pid, file=open('pid', 'w'))"
    commands = {
        "child": "python parent.py",
        "shell": ["sh", "-c", "PYTHONPATH=site python convert.py {out}/shell.onnx"],
        "scikit": "python scikit.py",
        "collects": "python collects.py",
        "raises": "python raises.py",
        "crashes": "python crashes.py",
        "says": ["python", "-c", "raise SystemExit('no such checkpoint')"],
        "asks": ["python", "-c", "input('overwrite?')"],
        "outside": ["python", "-c", COPY_OUT],
        "missing": "no-such-program --flag",
        "customized": ["python", "-c", "import os; assert CUSTOMIZED and 'GITHUB_TOKEN' not in os.environ"],
        "daemon": ["python", "-c", daemon],
    }
    models = {name: {"command": command} for name, command in commands.items()}
    models["misspelt"] = {"command": "python convert.py {out}/model.onnx", "files": {"modle": {"seed": 1}}}
    models["all_skipped"] = {"command": "python convert.py {out}/model.onnx", "files": {"*": {"skip": "no need"}}}
    models["too_late"] = {"command": "python swallows.py {out}", "files": {"ridge": {"dims": {"batch": [7]}}}}
    models["hangs"] = {"command": "python hangs.py", "timeout": 4}
    models["steps"] = {"command": "python convert.py stepped.onnx", "steps": ["fp16"], "policy": {"deny_ops": "Cast"}}
    return shared_project.check(models, "--no-cache", env={"PYTHONPATH": "site", "GITHUB_TOKEN": "secret"})


@pytest.mark.parametrize(
    "name", ["child/child", "shell/shell", "scikit/example", "scikit/more_outputs", "scikit/types"]
)
def test_an_export_is_found(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


def test_a_converted_estimator_that_is_changed_before_it_is_saved_fails(outcome):
    assert [op["step"] for op in failed_ops(outcome["scikit/broken"])] == ["final"]


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("raises", "fail", ["status 1", "KeyError: 'weights'", "raises.py:2"]),
        ("crashes", "fail", ["SIGABRT", "crashes.py:2"]),
        ("hangs", "fail", ["timed out", "hangs.py:2"]),
        ("says", "fail", ["no such checkpoint"]),
        ("missing", "error", ["no program no-such-program"]),
        ("asks", "error", ["waits for an answer on stdin"]),
        ("misspelt", "error", ["'modle'", "model"]),
        ("all_skipped", "error", ["nothing was judged"]),
        ("too_late", "fail", ["goes on without its IsotonicRegression"]),
        ("too_late/ridge", "error", ["'dims' under 'files' cannot be used"]),
        ("outside/source", "fail", ["truncated"]),
        ("customized", "error", ["without exporting"]),
    ],
)
def test_a_command_that_gives_no_file_says_why(outcome, name, status, words):
    assert outcome[name]["status"] == status, messages(outcome[name])
    assert [word for word in words if word not in messages(outcome[name])] == []


def test_steps_and_the_policy_apply_to_each_file(outcome):
    assert [(each["stage"], each["step"]) for each in outcome["steps/stepped"]["findings"]] == [("policy", "fp16")]


def test_the_collector_is_as_the_command_expects_once_its_imports_are_done(outcome, shared_project):
    seen = json.loads((shared_project.folder / "thresholds.json").read_text())
    assert seen == {"after imports": list(gc.get_threshold()), "own": [1234, 5, 6], "own, later": [1234, 5, 6]}


def test_nothing_that_the_command_starts_outlives_it(outcome, shared_project):
    pid = int((shared_project.folder / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_the_cache_follows_what_it_reads_and_not_what_it_writes(project):
    converting(project)
    project.write("parent.py", PARENT)
    models = {"m": {"command": "python parent.py"}, "shell": {"command": "sh -c 'python convert.py shell.onnx'"}}

    def cached():
        return [model["cached"] for model in project.check(models).report["models"]]

    assert cached() == [False, False]
    (project.folder / "child.onnx").unlink()
    assert cached() == [True, False]
    del models["shell"]
    more = "    unused = 1\n"
    for name, text in [("title.txt", "second"), ("convert.py", CONVERT + more), ("parent.py", PARENT + more)]:
        project.write(name, text)
        assert cached() == [False], name


def test_pytest_is_cached_like_any_command(project):
    converting(project)
    project.write(
        "test_export.py",
        """
        import onnx

        def test_it(tmp_path):
            onnx.save(onnx.load("source.onnx"), tmp_path / "net.onnx")
        """,
    )
    project.write("onnx-gate.yaml", {"models": {"m": {"command": "pytest test_export.py"}}})
    project.check()
    outcome = project.check(None, "--verbose")
    assert outcome["m/test_it:net"]["cached"], outcome.stderr


def test_run_needs_no_config_and_leaves_no_cache(project):
    converting(project)
    command = [GATE, "run", "--json", "report.json", "--", "python", "convert.py", "--json.onnx"]
    subprocess.run(command, cwd=project.folder, check=True)
    (model,) = json.loads((project.folder / "report.json").read_text())["models"]
    assert model["name"] == "convert/--json"
    assert not [name for name in os.listdir(project.folder) if name.startswith((".", "__"))]


def test_the_hook_says_what_to_do_about_another_tracked_file_that_changed(project):
    converting(project)
    project.write("convert.py", CONVERT + '    open("labels.txt", "w").write("new")')
    project.write("labels.txt", "old")
    project.git("init")
    project.git("add", ".")
    outcome = project.check({"m": {"command": "python convert.py {out}/m.onnx"}}, "--brief", env={"PRE_COMMIT": "1"})
    assert "changed labels.txt, which git tracks" in outcome.stderr


def test_a_cached_pass_does_not_outlive_a_change_to_its_file(project):
    converting(project)
    models = {"m": {"command": "python convert.py net.onnx"}}
    assert [project.check(models).model["cached"] for _ in range(2)] == [False, True]
    project.write("net.onnx", mlp("Tanh"))
    assert not project.check(models).model["cached"]


@pytest.mark.parametrize(("twin", "status"), [(mlp(), "pass"), (mlp(scale=1.01), "fail"), (b"", "fail")])
def test_a_committed_twin_must_behave_as_the_fresh_file(project, twin, status):
    converting(project)
    project.write("deploy.onnx", twin)
    result = project.check({"m": {"command": "python convert.py {out}/m.onnx", "exported": "deploy.onnx"}}).model
    assert (result["status"], "deploy.onnx is stale" in messages(result)) == (status, status == "fail")


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("env A=b python -u tools/convert.py", "convert"),
        ("python -m pkg.export --config base.py", "pkg.export"),
        ("env -i X=1 optimum-cli export onnx -m t5", "optimum-cli"),
        ("jupyter execute notes/train.ipynb", "train"),
        ("pytest tests/test_export.py::test_it", "test_export"),
    ],
)
def test_a_run_is_named_after_its_script(words, name):
    assert run._name(words.split()) == name


def test_shards_with_commands_merge(project):
    converting(project)
    models = {name: {"command": f"python convert.py {name}.onnx"} for name in "ab"}
    for part in "12":
        project.write(f"{part}.json", project.check(models, "--shard", f"{part}/2").report)
    merged = project.run("merge", "1.json", "2.json")
    assert (merged.code, [model["name"] for model in merged.report["models"]]) == (0, ["a/a", "b/b"])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"command": "python a.py && python b.py"}, "no shell"),
        ({"command": "python 'a.py"}, "No closing quotation"),
        ({"command": ["python", {"out": None}]}, 'Quote "{out}"'),
        ({"command": "python a.py", "files": {"a": {"timeout": 1}}}, "for the command as a whole"),
        ({"command": "python a.py", "files": {"a": "skip"}}, "must be a mapping"),
        ({"source": "a.py:build", "files": {"a": {"skip": "why"}}}, "for the files of a 'command'"),
        ({"command": "python a.py", "args": {"x": 1}}, "Remove this key, or 'command'"),
    ],
)
def test_a_bad_command_is_refused_with_its_line(project, keys, words):
    outcome = project.check({"m": keys})
    assert outcome.code == 2
    assert words in outcome.stderr and "onnx-gate.yaml:" in outcome.stderr
