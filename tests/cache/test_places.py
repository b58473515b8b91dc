"""The cache follows content, wherever the repository and its interpreter lie."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.cache.cases import Case, cached, configure, interpreter, text, told
from tests.run.test_environments import wheel
from tests.support import Project

pytestmark = pytest.mark.slow

IMPORTS = Case("from scales import K as k")


def install(site, version, k):
    for old in site.glob("scales-*"):
        shutil.rmtree(old)
    (site / "scales.py").write_text(f"K = {k}")
    (info := site / f"scales-{version}.dist-info").mkdir()
    (info / "RECORD").write_text(f"../../../bin/scales,sha256={site},1\nscales.py,sha256={k},5\n")


def test_a_clone_elsewhere_with_its_own_venv_hits(tmp_path):
    first = Project(tmp_path / "first")
    helper = Case("from helper import K\nk = K * float(open('k.txt').read()) / 2", text("k.txt"))
    first.write("helper.py", "K = 2")
    first.write("onnx-gate.yaml", {"models": configure(first, {"helped": helper, "imports": IMPORTS})})
    first.git("init"), first.git("add", "."), first.git("commit", "-m", "Start")
    first.git("clone", ".", tmp_path / "far" / "second")
    second = Project(tmp_path / "far" / "second")
    for clone in (first, second):
        install(interpreter(clone.folder / ".venv"), "1.0", 2)
    assert first.check().code == 0
    shutil.move(first.folder / ".onnx-gate-cache", tmp_path / "restored")
    shutil.rmtree(first.folder)

    outcome = second.check(None, "-v", "--cache-dir", tmp_path / "restored")
    assert cached(outcome) == {"helped", "imports"}, outcome.stderr
    assert outcome["helped"]["python"].startswith(str(second.folder))
    second.write("helper.py", "K = 3")
    outcome = second.check(None, "--cache-dir", tmp_path / "restored")
    assert (outcome["helped"]["status"], cached(outcome)) == ("fail", {"imports"})


def test_a_clone_never_takes_a_verdict_on_other_files_for_its_own(tmp_path):
    first = Project(tmp_path / "a" / "repository")
    cases = {
        "absolute": Case(f"k = open('{first.folder}/k.txt').read()", text("k.txt")),
        "neighbour": Case("k = open('../k.txt').read()", text("../k.txt")),
    }
    assert first.check(configure(first, cases)).code == 0
    assert cached(first.check()) == set(cases)
    second = Project(shutil.copytree(first.folder, tmp_path / "b" / "repository"))
    first.write("k.txt", "3"), second.write("../k.txt", "3")
    assert [model["status"] for model in second.check().report["models"]] == ["fail", "fail"]


def test_a_package_that_is_upgraded_or_patched_in_place_is_noticed(project):
    site = interpreter(project.folder / ".venv")
    install(site, "1.0", 2)
    project.check(configure(project, {"imports": IMPORTS}))
    assert project.check().model["cached"]
    (site / "scales.py").write_text("K = 3")
    patched = project.check(None, "-v")
    assert (patched.code, "a file of an installed package changed" in patched.stderr) == (1, True)
    install(site, "1.1", 2)
    upgraded = project.check(None, "-v")
    assert not upgraded.model["cached"]
    assert "an interpreter or its packages changed" in told(upgraded, "imports")


def test_an_editable_install_counts_even_where_it_is_imported_before_the_fork(project, tmp_path):
    site, library = interpreter(project.folder / ".venv"), Project(tmp_path / "library")
    library.write("scales.py", "K = 2")
    (site / "scales.pth").write_text(f"{library.folder}\nimport scales\n")
    project.check(configure(project, {"one": IMPORTS, "two": IMPORTS}))
    assert cached(project.check()) == {"one", "two"}
    library.write("scales.py", "K = 3.0")
    assert [model["status"] for model in project.check().report["models"]] == ["fail", "fail"]


def test_a_package_that_is_installed_during_the_run_leaves_no_verdict_behind(project):
    site = interpreter(project.folder / ".venv")
    models = configure(project, {"installs": Case(f"os.mkdir('{site}/late-1.0.dist-info')\nk = 2")})
    outcome = project.check(models, "-v")
    assert outcome.code == 0
    assert "not cached: a package or the gate changed during the run" in told(outcome, "installs")


def test_the_run_that_builds_an_environment_is_cached(project, tmp_path):
    tiny = wheel(project.folder / "wheels", code="VALUE = 2")
    (shared := tmp_path / "shared").mkdir()
    for folder in Path(np.__file__).parent.parent.iterdir():  # numpy and onnx, with no index to fetch them from
        if folder.name.startswith(("numpy", "onnx", "google", "ml_dtypes", "typing_extensions")):
            (shared / folder.name).symlink_to(folder)
    models = configure(project, {"m": Case("from tiny import VALUE as k", keys={"environment": "built"})})
    project.write("onnx-gate.yaml", {"environments": {"built": {"requirements": [str(tiny)]}}, "models": models})
    env = {"ONNX_GATE_ENVIRONMENTS": str(tmp_path / "built"), "UV_OFFLINE": "1", "PIP_NO_INDEX": "1"}
    first, second = (project.check(None, "-v", env={**env, "PYTHONPATH": str(shared)}) for _ in range(2))
    assert (first.code, second.model["cached"]) == (0, True), first.stdout + first.stderr
