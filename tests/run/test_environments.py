import os
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gate.errors import GateError
from gate.process import interpreters
from gate.run.environments import requirements, store
from tests.support import GATE, messages, mlp, stages

pytestmark = pytest.mark.slow

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# A package whose build says that it has begun, and then waits to be let go.
SLOW_BACKEND = """
import os, shutil, time

def build_wheel(folder, *args, **kwargs):
    with open(os.environ["BEGUN"], "a") as file:
        file.write("x")
    while not os.path.exists(os.environ["GO"]):
        time.sleep(0.05)
    return os.path.basename(shutil.copy(os.environ["WHEEL"], folder))
"""


def wheel(folder, name="tiny", code="VALUE = 1", version="1.0"):
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", code)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def value_in(interpreter):
    command = [interpreter.path, "-Ic", "import tiny; print(tiny.VALUE)"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never happened")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No index, and none of the machine's settings."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("ONNX_GATE_ENVIRONMENTS", str(tmp_path / "environments"))
    return tmp_path / "environments"


@pytest.fixture
def provide(project):
    def provide(*wanted, python=None):
        provide.said.clear()
        return store.provide(python, wanted, str(project.folder), provide.said.append)

    provide.said = []
    return provide


@pytest.fixture
def slow(project, tmp_path, monkeypatch):
    project.write("slow/backend.py", SLOW_BACKEND)
    project.write("slow/pyproject.toml", '[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]')
    for name, path in {"BEGUN": tmp_path / "begun", "GO": tmp_path / "go", "WHEEL": wheel(tmp_path / "w")}.items():
        monkeypatch.setenv(name, str(path))
    return tmp_path / "begun", tmp_path / "go"


def use_environment(project, environment):
    project.write("a.onnx", mlp())
    model = {"source": "a.onnx", "runtimes": [{"name": "onnxruntime", "environment": "mine"}]}
    project.write("onnx-gate.yaml", {"environments": {"mine": environment}, "models": {"a": model, "b": model}})


def test_a_built_environment_is_found_again_without_starting_a_process(project, provide, monkeypatch):
    wheel(project.folder / "wheels")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    first = provide("tiny", "--find-links wheels")
    assert value_in(first) == "1"
    assert "and uv" in provide.said[0]
    interpreters.probe.cache_clear()
    monkeypatch.setattr(subprocess, "Popen", None)
    assert (provide("--find-links=wheels", "tiny"), provide.said) == (first, [])


@pytest.mark.parametrize("wanted", [["wheels/tiny-1.0-py3-none-any.whl"], ["-f wheels", "tiny"]])
def test_a_wheel_that_changes_under_its_name_gives_a_new_environment(project, provide, wanted):
    wheel(project.folder / "wheels")
    first = provide(*wanted)
    wheel(project.folder / "wheels", code="VALUE = 22")
    assert (value_in(first), value_in(provide(*wanted))) == ("1", "22")


@pytest.mark.parametrize(
    ("wanted", "edited", "counts"),
    [
        ("-r needs/top.txt", "needs/inner.txt", True),
        ("--requirement=needs/top.txt", "package/code.py", True),
        ("-c needs/inner.txt", "needs/inner.txt", True),
        ("./package[extra]; python_version > '3'", "package/code.py", True),
        ("name @ file://{folder}/package", "package/code.py", True),
        ("./package", "package/build/lib/code.py", False),
        ("./package", "package/name.egg-info/PKG-INFO", False),
        ("-e ./package", "package/code.py", False),
        ("-e ./package", "package/pyproject.toml", True),
        ("package", "package/code.py", False),
        ("name @ git+https://example.invalid/package@main", "package/code.py", False),
    ],
)
@pytest.mark.parametrize("in_git", [False, True])
def test_the_files_that_requirements_name_count_by_content(project, wanted, edited, counts, in_git):
    if in_git:
        project.git("init")
    project.write("needs/top.txt", "-r inner.txt  # beside this file\n./package\n")
    for name in ("needs/inner.txt", "package/code.py", "package/pyproject.toml"):
        project.write(name, "one")
    wanted = [wanted.replace("{folder}", str(project.folder))]
    before = requirements.content(wanted, str(project.folder))
    project.write(edited, "two")
    assert (requirements.content(wanted, str(project.folder)) != before) == counts


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ("--target /somewhere", "'--target' cannot be used"),
        ("--user", "'--user' cannot be used"),
        ("--pre --user", "two options"),
        ("-r absent.txt", "absent.txt cannot be read"),
        ("./absent", "absent cannot be read"),
        ("-r loop.txt", "includes itself"),
    ],
)
def test_bad_requirements_are_refused_before_any_build(project, provide, home, wanted, words):
    project.write("loop.txt", "-r ./loop.txt")
    with pytest.raises(GateError, match=words):
        provide(wanted)
    assert not home.exists()


def test_a_requirements_file_may_have_a_bom_and_windows_line_ends(project):
    project.write("needs.txt", "one \\\n  >=1  # why\ntwo\n")
    clean = requirements.content(["-r needs.txt"], str(project.folder))
    project.write("needs.txt", "one \\\r\n  >=1  # why\r\ntwo\r\n".encode("utf-8-sig"))
    assert requirements.content(["-r needs.txt"], str(project.folder)) == clean


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 2)])
def test_a_requirements_file_that_is_not_utf_8_is_refused_with_its_line(project, provide, encoding, line):
    project.write("needs.txt", "one\ntwo  # caf\u00e9\n".encode(encoding))
    with pytest.raises(GateError, match=rf"needs\.txt:{line}: .* Save the file as UTF-8"):
        provide("-r needs.txt")


@pytest.mark.parametrize("variable", ["PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON"])
def test_no_variable_of_pip_sends_the_install_elsewhere(provide, tmp_path, monkeypatch, variable):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv(variable, str(tmp_path / "theirs"))
    assert value_in(provide(str(wheel(tmp_path / "links")))) == "1"
    assert "and pip" in provide.said[0]
    assert not (tmp_path / "theirs").exists()


def test_pips_index_is_honoured_but_not_its_place_to_install(project, provide, tmp_path, monkeypatch):
    links, theirs = wheel(tmp_path / "links").parent, tmp_path / "theirs"
    settings = f"[global]\nno-index = true\nfind-links = {links}\n[install]\ntarget = {theirs}\nuser = true\n"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(project.write("pip.conf", settings)))
    assert value_in(provide("tiny")) == "1"
    assert "and pip" in provide.said[0]
    assert not theirs.exists()


def test_uvs_own_index_goes_before_pips(provide, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheel(tmp_path / "for-pip").parent))
    monkeypatch.setenv("UV_FIND_LINKS", str(wheel(tmp_path / "for-uv", code="VALUE = 2").parent))
    assert value_in(provide("tiny")) == "2"


def test_the_interpreter_that_it_is_made_from_is_left_alone(project, provide):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.folder / "mine"], check=True)
    before = sorted((project.folder / "mine").rglob("*"))
    assert value_in(provide(wheel(project.folder).name, python="mine")) == "1"
    assert sorted((project.folder / "mine").rglob("*")) == before


def test_an_edited_package_is_built_from_its_new_code(project, provide, slow, tmp_path):
    slow[1].touch()
    project.write("needs.txt", "./slow")
    assert value_in(provide("-r needs.txt")) == "1"
    wheel(tmp_path / "w", code="VALUE = 2")
    project.write("slow/code.py", "edited")
    assert value_in(provide("-r needs.txt")) == "2"


def test_two_runs_at_once_build_it_once(project, slow):
    begun, go = slow
    said = []
    with ThreadPoolExecutor(2) as pool:
        try:
            runs = [pool.submit(store.provide, None, ["./slow"], str(project.folder), said.append) for _ in "ab"]
            wait_for(lambda: begun.exists() and any("waiting" in line for line in said))
        finally:
            go.touch()
        assert [value_in(run.result()) for run in runs] == ["1", "1"]
    assert sum("building it once" in line for line in said) == 1


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_is_never_used(project, provide, slow, home, how):
    begun, go = slow
    use_environment(project, {"requirements": ["./slow"]})
    with subprocess.Popen([GATE, "check"], cwd=project.folder, stdout=subprocess.DEVNULL) as gate:
        try:
            wait_for(begun.exists)
            gate.send_signal(how)
            gate.wait(60)
        finally:
            go.touch()
    assert not list(home.glob(f"*/{store.RECORD}"))
    assert value_in(provide("./slow")) == "1"
    assert any("building it once" in line for line in provide.said)


def test_one_whose_python_is_gone_is_built_again(project, provide):
    os.unlink(provide(name := wheel(project.folder).name).path)
    assert value_in(provide(name)) == "1"


def test_one_whose_launcher_has_outlived_its_python_is_built_again(project, provide, tmp_path):
    settings = Path(provide(name := wheel(project.folder).name).path).parent.parent / "pyvenv.cfg"
    settings.write_text(f"home = {tmp_path / 'uninstalled'}\n")
    provide(name)
    assert "building it once" in provide.said[0]


OVERRIDE = '[project]\nname = "p"\nversion = "1"\n[tool.uv]\noverride-dependencies = ["tiny==2.0"]\n'


@pytest.fixture
def two_versions(project):
    for number in (1, 2):
        wheel(project.folder / "wheels", code=f"VALUE = {number}", version=f"{number}.0")


def test_the_projects_overrides_do_not_swap_a_pinned_version(project, provide, two_versions, monkeypatch):
    project.write("pyproject.toml", OVERRIDE)
    monkeypatch.setenv("UV_OVERRIDE", str(project.write("overrides.txt", "tiny==2.0")))
    assert value_in(provide("tiny==1.0", "-f wheels")) == "1"
    assert "and uv" in provide.said[0]


@pytest.mark.parametrize(
    "where", ['find-links = ["wheels"]', '[[tool.uv.index]]\nname = "own"\nurl = "wheels"\nformat = "flat"']
)
def test_a_pin_wins_over_the_overrides_of_a_project_that_names_its_index(project, provide, two_versions, where):
    project.write("pyproject.toml", f"{OVERRIDE}no-index = true\n{where}\n")
    assert value_in(provide("tiny==1.0")) == "1"


@pytest.mark.parametrize("wanted", ["tiny==1.0", "-r needs.txt"])
def test_an_environment_that_holds_another_version_is_refused(
    project, provide, two_versions, home, wanted, monkeypatch
):
    settings = project.write("users-own.toml", 'override-dependencies = ["tiny==2.0"]\nfind-links = ["wheels"]\n')
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    project.write("needs.txt", "absent; python_version < '3'\nTiny<2  # why\n")
    with pytest.raises(GateError, match=r"was asked for, but the installer left 2\.0"):
        provide(wanted)
    assert not list(home.glob(f"*/{store.RECORD}"))


def test_a_build_removes_those_unused_for_a_month(project, provide):
    old, used = (Path(provide(wheel(project.folder, name).name).path).parent.parent for name in ("old", "used"))
    for prefix in (old, used):
        os.utime(prefix / store.RECORD, (0, 0))
    provide("used-1.0-py3-none-any.whl")
    provide(wheel(project.folder).name)
    assert (old.exists(), used.exists()) == (False, True)


def test_a_failed_build_is_tried_once_and_gives_the_installers_words(project, home):
    use_environment(project, {"requirements": ["--no-index", "absent-package==1"]})
    outcome = project.check()
    assert outcome.code == 2
    assert outcome.stderr.count("building it once") == 1
    for name in "ab":
        assert (outcome[name]["status"], stages(outcome[name])) == ("error", ["environment"])
        assert "'mine'" in messages(outcome[name])
        assert "absent-package" in messages(outcome[name])
    assert not [path for path in home.iterdir() if path.is_dir()]


def test_no_cache_does_not_build_it_again(project):
    use_environment(project, {"requirements": [wheel(project.folder).name]})
    assert ["building" in project.check(None, "--no-cache").stderr for _ in range(2)] == [True, False]


def test_a_folder_that_cannot_hold_it_names_the_variable(provide, home):
    home.write_text("a file")
    with pytest.raises(GateError, match="Set ONNX_GATE_ENVIRONMENTS"):
        provide("tiny")


@pytest.mark.parametrize(("version", "words"), [("3.99", "uv python install 3.99"), ("3.6", "3.8 or newer")])
def test_a_python_that_is_not_there_says_how_to_get_it(project, version, words):
    project.write("a.onnx", mlp())
    project.write("onnx-gate.yaml", {"python": version, "models": {"a": {"source": "a.onnx"}}})
    outcome = project.check()
    assert outcome.code == 2
    assert words in messages(outcome.model)


@pytest.mark.parametrize(
    ("variable", "place"), [("PYENV_ROOT", "versions/{}.0"), ("RUNNER_TOOL_CACHE", "Python/{}.0/x64")]
)
def test_a_version_is_found_past_a_shim_that_fails(project, monkeypatch, variable, place):
    project.write(f"shims/python{VERSION}", "#!/bin/sh\nexit 127\n").chmod(0o755)
    prefix = project.folder / "shelf" / place.format(VERSION)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    monkeypatch.setenv("PATH", str(project.folder / "shims"))
    monkeypatch.setenv("PYENV_ROOT", str(project.folder / "no pyenv"))
    monkeypatch.setenv(variable, str(project.folder / "shelf"))
    monkeypatch.setattr(sys, "executable", str(project.folder / "no python"))
    assert interpreters.named(VERSION, str(project.folder)).path == str(prefix / "bin" / "python")
