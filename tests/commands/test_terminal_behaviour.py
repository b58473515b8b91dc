import contextlib
import os
import pty
import re
import subprocess

import pytest

from tests import support

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
ERASE = "\r\x1b[K"


@pytest.fixture(scope="module")
def folder(shared_project):
    shared_project.write("good.onnx", support.mlp())
    shared_project.write("wrong.onnx", support.mlp("Tanh"))
    shared_project.write(
        "loud.py", "import onnx\ndef build():\n    print('chatter')\n    return onnx.load('good.onnx')"
    )
    models = {"réseau": {"source": "loud.py:build", "exported": "wrong.onnx"}}
    shared_project.write("onnx-gate.yaml", {"models": models})
    return shared_project.folder


def on_a_terminal(folder, **env):
    ours, theirs = pty.openpty()
    command, env = [support.GATE, "check", "--no-cache"], {**os.environ, "TERM": "xterm", "COLUMNS": "30", **env}
    with subprocess.Popen(command, cwd=folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as gate:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert gate.returncode == 1
    return shown.decode()


def test_a_terminal_gets_one_line_of_progress_and_then_a_coloured_verdict(folder):
    *progress, verdict = on_a_terminal(folder).split(ERASE)
    assert any(re.fullmatch(r"\[0/1, 0:\d\d\] réseau: building", line) for line in progress)
    assert all(len(line) < 30 and "\n" not in line for line in progress)
    assert COLOUR.match(verdict)
    assert COLOUR.sub("", verdict).startswith("FAIL  réseau")


def test_no_color_is_respected(folder):
    assert not COLOUR.search(on_a_terminal(folder, NO_COLOR="1"))


def test_a_dumb_terminal_gets_no_escapes(folder):
    assert "\x1b" not in on_a_terminal(folder, TERM="dumb")


def test_a_pipe_gets_plain_text_and_no_chatter(folder, shared_project):
    outcome = shared_project.check(None, "--no-cache")
    assert outcome.stdout.splitlines()[-1].startswith("FAIL: ")
    assert not re.search("\x1b|chatter", outcome.stdout + outcome.stderr)
    assert "chatter" in shared_project.check(None, "--no-cache", "--verbose").stderr


def test_an_encoding_that_lacks_a_letter_still_shows_the_verdict(folder, shared_project):
    outcome = shared_project.check(None, "--no-cache", "--verbose", env={"PYTHONIOENCODING": "ascii"})
    assert (outcome.code, "FAIL  r\\xe9seau" in outcome.stdout) == (1, True)
