"""What cannot be followed, or may not happen again, is run every time."""

import socket

import pytest

from tests.cache.cases import Case, cached, configure, text, told

CASES = {
    "subprocess": Case("import subprocess\nk = subprocess.check_output(['echo', '2'])", why="starts a process (echo)"),
    "shell": Case("os.system('true')\nk = 2", why="starts a process (true)"),
    "spawned": Case(
        "import multiprocessing\nchild = multiprocessing.get_context('spawn').Process()\nchild.start()\nk = 2",
        why="starts a process",
    ),
    "watching_nothing": Case("os.system('true')\nk = 2", keys={"watch": ["typo/*"]}, why="starts a process"),
    "ctypes": Case("import ctypes\nk = ctypes.CDLL(None).abs(-2)", why="ctypes"),
    "unknown_native_code": Case("import regress\nk = 2", why="it uses regress"),
    "network": Case(
        "import socket\nsocket.create_connection(('127.0.0.1', os.environ['PORT']))\nk = 2",
        text("watched.txt"),
        {"watch": ["watched.txt"]},
        "network",
    ),
    "rewrites_its_input": Case(
        "k = open('count.txt').read()\npathlib.Path('count.txt').write_text(k)",
        text("count.txt"),
        why="count.txt changed during the run",
    ),
    "switched_off": Case("k = 2", keys={"cache": False}, why="cache: false"),
    "raises": Case("raise OSError('no weights today')", why="not cached"),
    "crashes": Case("os.abort()", why="not cached"),
    "hangs": Case("import time\ntime.sleep(60)", keys={"timeout": 1}, why="not cached"),
    "lacks_a_provider": Case("k = 2", keys={"runtimes": [{"name": "onnxruntime", "provider": "Abacus"}]}),
}
UNHEALTHY = {"raises": "fail", "crashes": "fail", "hangs": "fail", "lacks_a_provider": "error"}
CONTROLS = {
    "failing": Case("k = 3"),
    "asks_about_the_machine": Case("import platform, yaml\nplatform.processor()\nk = yaml.safe_load('2')"),
}


@pytest.fixture(scope="module")
def runs(shared_project):
    models = configure(shared_project, CASES | CONTROLS)
    with socket.create_server(("127.0.0.1", 0)) as server:
        env = {"PORT": str(server.getsockname()[1])}
        return [shared_project.check(models, "-v", env=env) for _ in range(2)]


@pytest.mark.parametrize("name", CASES)
def test_it_runs_again_and_verbose_says_why(runs, name):
    assert [(run[name]["status"], run[name]["cached"]) for run in runs] == [(UNHEALTHY.get(name, "pass"), False)] * 2
    assert CASES[name].why in told(runs[1], name)


def test_a_wrong_export_and_a_harmless_inquiry_are_cached(runs):
    assert cached(runs[1]) == set(CONTROLS)
    assert runs[1]["failing"]["status"] == "fail"


def test_a_file_that_the_first_run_creates_is_an_input_from_then_on(project):
    body = "if not os.path.exists('memo'):\n    pathlib.Path('memo').write_text('2')\nk = open('memo').read()"
    assert project.check(configure(project, {"memo": Case(body)})).code == 0
    project.write("memo", "3")
    assert project.check().code == 1
