"""Start the command from a worker, whose process group, log and time limit it then shares."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time

from ..failures import Misconfigured
from ..reads import journal, paths
from . import messages, programs

HERE = os.path.dirname(os.path.abspath(__file__))
# A shell script or a Makefile may set PYTHONPATH anew, which would lose the hook.
PYTHON_SCRIPT = """#!/bin/sh
case ":$PYTHONPATH:" in *:{hook}:*) ;; *) export PYTHONPATH={hook}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
exec {python} "$@"
"""


class CommandService:
    def run(self, request: messages.Start) -> int:
        settings = request["settings"]
        os.chdir(settings["folder"])
        with journal.unobserved():
            hook = _write_hook({**settings, "worker": os.path.dirname(HERE), "prefix": sys.prefix})
            env = programs.with_hook(os.environ, hook)
            env.pop("PYTEST_CURRENT_TEST", None)  # of a test that runs the gate
            env["PATH"] = os.pathsep.join([*_program_folders(hook), env.get("PATH", os.defpath)])
            first, *rest = request["words"]
            program = _locate(first, env["PATH"])
            is_followed = programs.is_followed([program, *rest])
            try:
                process = subprocess.Popen([program, *rest], env=env)
            except OSError as error:
                raise Misconfigured(f"{first} cannot be started: {error.strerror}") from None
        journal.observe(paths.read, program)
        if not is_followed:
            journal.unfollowed(f"it starts a process ({os.path.basename(first)})")
        _ask_for_stacks_at(os.path.getmtime(settings["stack_file"]) + request["timeout"])
        return process.wait()


def _write_hook(settings: messages.Settings) -> str:
    folder = os.path.join(settings["scratch"], "hook")
    os.mkdir(folder)
    shutil.copy(os.path.join(HERE, "sitecustomize.py"), folder)
    with open(os.path.join(folder, messages.SETTINGS), "w", encoding="utf-8") as file:
        json.dump(settings, file)
    return folder


def _program_folders(hook: str) -> list[str]:
    own = os.path.dirname(sys.executable)
    if sys.platform == "win32":
        return [own, os.path.join(sys.prefix, "Scripts")]
    scripts = os.path.join(hook, "bin")
    os.mkdir(scripts)
    for name in ("python", "python3"):
        path = os.path.join(scripts, name)
        with open(path, "w", encoding="utf-8") as file:
            file.write(PYTHON_SCRIPT.format(hook=shlex.quote(hook), python=shlex.quote(sys.executable)))
        os.chmod(path, 0o700)
    return [scripts, own]


def _locate(word: str, search_path: str) -> str:
    if program := shutil.which(word, path=search_path):
        return program
    if word.endswith(".py") and os.path.isfile(word):
        raise Misconfigured(f"{word} is no program. Start the command with: python {word}")
    if "=" in word:
        raise Misconfigured(f"there is no shell to set {word}. Start the command with: env {word}")
    raise Misconfigured(f"there is no program {word}, beside {sys.executable} or on PATH")


def _ask_for_stacks_at(deadline: float) -> None:
    """Each hooked process answers this signal with its stack, and all others ignore it."""
    if sys.platform == "win32":
        return
    timer = threading.Timer(deadline - time.time(), os.killpg, (os.getpgrp(), signal.SIGURG))
    timer.daemon = True
    timer.start()
