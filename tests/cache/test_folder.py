"""The cache's folder: what it gives back, how it is kept, and what cannot harm it."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gate
from gate.cache.folder import CacheFolder
from tests import support
from tests.cache.cases import cached, scaled

pytestmark = pytest.mark.slow

STEPPED = {"m": {"source": "good.onnx", "steps": [{"call": "steps.py:spoil"}]}}
SPOIL = "def spoil(model):\n    print('chatter')\n    model.graph.node[1].op_type = 'Tanh'\n    return model"


@pytest.fixture(scope="module")
def recorded(shared_project):
    shared_project.write("good.onnx", support.mlp())
    shared_project.write("steps.py", SPOIL)
    return shared_project.check(STEPPED)


@pytest.fixture
def warm(recorded, shared_project, project):
    """A failing model, with a file and a log, recorded by a run without --out."""
    shutil.copytree(shared_project.folder, project.folder, dirs_exist_ok=True)
    return project


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ours(project, pattern):
    return list(project.folder.glob(f".onnx-gate-cache/*/{pattern}"))


def test_a_failing_model_runs_again_for_its_reproducer_until_out_holds_it(warm):
    first, hit = warm.check(None, "--out", "hit"), warm.check(None, "--out", "hit")
    run = warm.check(None, "--out", "run", "--no-cache")
    assert [(each.code, each.model["cached"]) for each in (first, hit, run)] == [(1, False), (1, True), (1, False)]
    assert contents(warm.folder / "hit") == contents(warm.folder / "run")
    assert (warm.folder / support.failed_ops(hit.model)[0]["repro"] / "check.py").is_file()
    assert hit.model["log"] == "hit/m/log.txt"


def test_a_hit_of_a_passing_model_fills_a_new_out_as_a_run_does(project):
    project.write("good.onnx", support.mlp())
    project.check({"m": {"source": "good.onnx", "steps": ["optimize"]}})
    hit, run = project.check(None, "--out", "hit"), project.check(None, "--out", "run", "--no-cache")
    assert (hit.model["cached"], run.model["cached"]) == (True, False)
    assert contents(project.folder / "hit") == contents(project.folder / "run")
    assert (project.folder / "hit/m/model.optimize.onnx").is_file()


def test_without_out_a_failing_models_log_is_kept_and_named(recorded, warm):
    for outcome in (recorded, warm.check(), warm.check(None, "--no-cache")):
        assert Path(outcome.model["log"]).read_text() == "chatter\n"
        assert outcome.model["log"] in outcome.stdout


def test_a_hit_imports_no_numpy_onnx_or_framework(warm):
    warm.check(None, "--out", "out")
    outcome = warm.check(None, "--out", "out", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in outcome.stderr.splitlines()}
    assert outcome.model["cached"] and "yaml" in imported
    assert not imported & {"numpy", "onnx", "onnxruntime", "torch", "google"}


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data.replace(b'"fail"', b'"pass"')],
    ids=["cut", "empty", "altered"],
)
def test_a_damaged_entry_is_a_miss_and_is_mended(warm, damage):
    for path in [*ours(warm, "*.entry"), *ours(warm, "digests")]:
        path.write_bytes(damage(path.read_bytes()))
    assert [(each.code, each.model["cached"]) for each in (warm.check(), warm.check())] == [(1, False), (1, True)]


def test_a_damaged_export_is_never_handed_out(warm):
    (kept,) = ours(warm, "*.files/*.onnx")
    whole = kept.read_bytes()
    kept.write_bytes(whole[::-1])
    assert not warm.check(None, "--out", "out").model["cached"]
    assert (warm.folder / "out" / "m" / kept.name).read_bytes() == whole


def test_another_build_of_the_gate_runs_again(warm, tmp_path):
    copy = shutil.copytree(Path(gate.__file__).parent, tmp_path / "build" / "gate")
    env = {"PYTHONPATH": str(copy.parent)}
    warm.check(None, env=env)
    assert warm.check(None, env=env).model["cached"]
    with open(copy / "judge" / "compare.py", "a") as file:
        file.write("# edited\n")
    assert "runs because the gate changed" in warm.check(None, "-v", env=env).stderr


def test_undoing_an_edit_hits(warm):
    warm.write("good.onnx", support.mlp(scale=2))
    assert not warm.check().model["cached"]
    warm.write("good.onnx", support.mlp())
    assert warm.check().model["cached"]


def test_no_cache_records_nothing(project):
    project.write("a.onnx", scaled(2))
    assert project.check({"a": {"source": "a.onnx"}}, "--no-cache").code == 0
    assert sorted(os.listdir(project.folder)) == ["a.onnx", "onnx-gate.yaml"]


def test_git_sees_none_of_the_cache_and_all_of_what_lies_beside_it(warm):
    warm.git("init"), warm.git("add", "."), warm.git("commit", "-m", "Start")
    warm.write("mixed/mine.txt", "mine")
    warm.check(None, "--cache-dir", "mixed")
    assert "cache" not in warm.git("ls-files").stdout
    assert warm.git("status", "--porcelain", "-uall").stdout == "?? mixed/mine.txt\n"


def test_a_cache_that_cannot_be_written_changes_no_verdict(warm):
    outcome = warm.check(None, "-v", "--out", "out", "--cache-dir", "good.onnx/cache")
    assert (outcome.code, support.failed_nodes(outcome.model)) == (1, [["active"]])
    assert "not cached: cannot write to" in outcome.stderr
    assert list((warm.folder / "out" / "m").glob("*.onnx"))


def test_a_write_that_finds_the_disk_full_leaves_nothing(tmp_path):
    script = (
        "import resource, sys; from gate.cache.folder import CacheFolder\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        "CacheFolder(sys.argv[1]).write('digests', ['x' * 5000])"
    )
    (store := CacheFolder(str(tmp_path))).write("digests", ["before"])
    done = subprocess.run([sys.executable, "-B", "-c", script, tmp_path], capture_output=True, text=True)
    assert "File too large" in done.stderr
    assert store.read("digests") == [b'"before"']
    assert not list(tmp_path.rglob("*.tmp"))


def test_gates_that_share_a_cache_at_once_all_get_the_verdict(warm, tmp_path):
    clones = [support.Project(shutil.copytree(warm.folder, tmp_path / name)) for name in "abc"]
    flags = ("--cache-dir", tmp_path / "shared", "--out", "out")
    with ThreadPoolExecutor() as pool:
        assert [outcome.code for outcome in pool.map(lambda clone: clone.check(None, *flags), clones)] == [1, 1, 1]
    assert cached(warm.check(None, *flags[:2])) == {"m"}


def test_pruning_drops_old_exports_before_verdicts_and_nothing_of_anyone_elses(tmp_path):
    store = CacheFolder(str(tmp_path))
    names = [f"{number:016x}-{0:016x}" for number in range(3)]
    for age, name in enumerate(names):
        store.write(f"{name}.entry", ["verdict"])
        with store.staging(f"{name}.files") as folder:
            support.Project(folder).write("model.onnx", bytes(1000))
        os.utime(store.path(f"{name}.files"), (1000 - age, 1000 - age))
    theirs = [tmp_path / "data.entry", Path(store.path("notes.log")), tmp_path / "format-0"]
    for path in theirs:
        path.write_bytes(bytes(5000))
    store.prune(1500)
    assert [os.path.exists(store.path(f"{name}.files")) for name in names] == [True, False, False]
    assert all(store.read(f"{name}.entry") for name in names)
    store.prune(0)
    assert not any(store.read(f"{name}.entry") for name in names)
    assert all(path.exists() for path in theirs)


def test_an_export_past_the_size_bound_is_not_kept_but_its_verdict_is(project):
    project.write("wide.onnx", scaled(2, size=400_000))
    env, models = {"ONNX_GATE_CACHE_MB": "1"}, {"m": {"source": "wide.onnx", "steps": ["optimize"]}}
    project.check(models, env=env)
    assert sum(map(len, contents(project.folder / ".onnx-gate-cache").values())) <= 10**6
    assert project.check(None, env=env).model["cached"]
    assert not project.check(None, "--out", "out", env=env).model["cached"]
    assert list((project.folder / "out" / "m").glob("*.onnx"))


def test_watch_sees_files_under_out_and_in_git_but_not_the_cache(project):
    project.write("a.onnx", scaled(2)), project.write(".git/HEAD", "main"), project.write("notes.txt", "one")
    watches = {"notes": "*.txt", "head": ".git/HEAD", "entries": "**/*.entry"}
    flags = ("--out", ".", "--cache-dir", "kept")
    project.check({name: {"source": "a.onnx", "watch": [glob]} for name, glob in watches.items()}, *flags)
    assert cached(project.check(None, *flags)) == set(watches)
    project.write(".git/HEAD", "next"), project.write("notes.txt", "two")
    assert cached(project.check(None, *flags)) == {"entries"}
