"""Make a venv and fill it, with whichever of uv and pip knows the user's index."""

import importlib.util
import os
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gate.errors import GateError
from gate.process.child import kill_tree
from gate.process.interpreters import Interpreter, in_prefix
from gate.process.needs import child_environment
from gate.worker.redaction import redact

Tool = Literal["venv", "ensurepip", "pip", "uv"]

LAST_LINES = 12
QUIET_SECONDS = 5
# uv reads none of pip's settings. With one of these set, it would install something else, or from somewhere else.
PIP_SOURCES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_CONSTRAINT"),
    *("PIP_CERT", "PIP_CLIENT_CERT", "PIP_TRUSTED_HOST", "PIP_PROXY"),
)
PIP_FILES = (
    *("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf"),
    *("$XDG_CONFIG_HOME/pip/pip.conf", "$APPDATA/pip/pip.ini", "$PROGRAMDATA/pip/pip.ini", "$PIP_CONFIG_FILE"),
    *("/Library/Application Support/pip/pip.conf", "~/Library/Application Support/pip/pip.conf"),
)
UV_SOURCES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_CONFIG_FILE")
# These would make the installer act on another environment than the new one.
ELSEWHERE = {"PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "UV_PYTHON", "UV_SYSTEM_PYTHON"}
OVERRIDES = {"UV_OVERRIDE", "UV_EXCLUDE"}  # with these, uv installs other versions than those asked for


@dataclass(frozen=True)
class Build:
    prefix: str
    folder: str  # the config's
    lock: int
    has_local: bool  # a package comes from a file or folder
    say: Callable[[str], None]


def install(build: Build, maker: Interpreter, arguments: list[str]) -> str:
    """Returns the new interpreter. Raises GateError."""
    uv = _usable_uv()
    tool = "uv" if uv else "pip"
    version = ".".join(map(str, maker.version))
    build.say(f"building it once, with Python {version} and {tool}: {' '.join(arguments)}")
    _run(build, "venv", [maker.path, "-I", "-m", "venv", "--without-pip", build.prefix])
    python = in_prefix(build.prefix)
    if python is None:
        raise GateError(f"{maker.path} made a venv that has no interpreter.")
    if not arguments:
        return python
    if uv:
        _install_with_uv(build, uv, python, arguments)
    else:
        _install_with_pip(build, python, arguments)
    return python


def _usable_uv() -> str | None:
    """uv is much faster, but reads none of pip's settings. Where only pip has any, pip is used."""
    if _pip_has_settings() and not any(map(os.environ.get, UV_SOURCES)):
        return None
    return shutil.which("uv") or shutil.which("uv", path=os.path.dirname(sys.executable))


def _pip_has_settings() -> bool:
    if any(map(os.environ.get, PIP_SOURCES)):
        return True
    if os.environ.get("PIP_CONFIG_FILE") == os.devnull:  # pip's way to turn off all of its files
        return False
    return any(os.path.isfile(os.path.expanduser(os.path.expandvars(path))) for path in PIP_FILES)


def _install_with_uv(build: Build, uv: str, python: str, arguments: list[str]) -> None:
    from gate.run.environments import uv_settings  # a run that builds nothing should not pay for importing it

    command = [uv, "pip", "install", "--python", python, "--compile-bytecode"]
    if build.has_local:  # uv's cache takes a local package for the same while its name and metadata are
        command.append("--no-cache")
    # The project's other settings, such as its overrides, are for its own environment.
    command += ["--project", build.prefix, *uv_settings.fetching_flags(build.folder)]
    _run(build, "uv", command + arguments)


def _install_with_pip(build: Build, python: str, arguments: list[str]) -> None:
    try:
        _run(build, "ensurepip", [python, "-I", "-m", "ensurepip"])
        command = [python, "-I", "-m", "pip"]
    except GateError as error:  # Debian ships it apart
        if not importlib.util.find_spec("pip"):
            raise GateError(f"{error}\nInstall this Python's venv package (python3-venv on Debian), or uv.") from None
        command = [sys.executable, "-I", "-m", "pip", "--python", python]
    command += ["install", "--no-input", "--disable-pip-version-check", "--no-warn-script-location"]
    # The user's settings may send every install to a place of their own, so each such setting is overridden.
    # `python` is set by its variable, since a pip older than 22.3 would refuse the flag.
    command += ["--no-user", "--target=", f"--prefix={build.prefix}", f"--root={Path(build.prefix).anchor}"]
    _run(build, "pip", command + arguments, PIP_PYTHON=python)


def _run(build: Build, tool: Tool, command: list[str], **variables: str) -> None:
    env = {name: value for name, value in child_environment().items() if name not in ELSEWHERE | OVERRIDES}
    last: deque[str] = deque(maxlen=LAST_LINES)
    shown = time.monotonic()
    with subprocess.Popen(
        command,
        cwd=build.folder,
        env={**env, **variables, "NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        # If the gate is killed, the next build must wait until this installer has stopped writing.
        pass_fds=() if sys.platform == "win32" else (build.lock,),
    ) as process:
        try:
            for line in filter(bytes.strip, process.stdout or ()):
                last.append(redact(line.decode(errors="replace").rstrip())[:400])
                if tool in ("pip", "uv") and time.monotonic() - shown > QUIET_SECONDS:
                    shown = time.monotonic()
                    build.say(last[-1].strip()[:120])
        except BaseException:
            kill_tree(process)
            raise
    if process.returncode:
        last_lines = "".join(f"\n  {line}" for line in last)
        raise GateError(f"{tool} failed with status {process.returncode}:{last_lines}")
