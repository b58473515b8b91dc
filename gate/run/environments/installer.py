"""Make a venv and fill it, with whichever of uv and pip knows the user's index."""

import configparser
import contextlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from gate.errors import GateError
from gate.process.child import kill_tree
from gate.process.interpreters import Interpreter, in_prefix
from gate.process.needs import child_environment

LAST_LINES, QUIET_SECONDS = 12, 5
# uv reads none of pip's settings. With one of these set, it would install something else, or from somewhere else.
PIP_SOURCES = {
    *("index-url", "extra-index-url", "no-index", "find-links", "constraint"),
    *("cert", "client-cert", "trusted-host", "proxy"),
}
UV_SOURCES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_CONFIG_FILE")
UV_SOURCE_LINE = re.compile(r"(?m)^\s*(\[\[(tool\.uv\.)?index\]\]|((extra-)?index-url|find-links|no-index)\s*=)")
ELSEWHERE = {"PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "UV_PYTHON", "UV_SYSTEM_PYTHON"}
CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@")


@dataclass(frozen=True)
class Build:
    prefix: str
    folder: str  # the config's
    lock: int
    has_local: bool  # a package comes from a file or folder
    say: Callable[[str], None]


def install(build: Build, maker: Interpreter, arguments: list[str]) -> str:
    """Returns the new interpreter. Raises GateError."""
    settings = _pip_settings()
    uv = shutil.which("uv") or shutil.which("uv", path=os.path.dirname(sys.executable))
    use_uv = uv and (_uv_has_index(build.folder) or not PIP_SOURCES & settings)
    version = ".".join(map(str, maker.version))
    build.say(f"building it once, with Python {version} and {'uv' if use_uv else 'pip'}: {' '.join(arguments)}")
    _run(build, "venv", [maker.path, "-I", "-m", "venv", "--without-pip", build.prefix])
    python = in_prefix(build.prefix)
    if python is None:
        raise GateError(f"{maker.path} made a venv that has no interpreter.")
    if not arguments:
        return python
    if uv and use_uv:
        # uv's cache takes a local package for the same while its name and metadata are.
        options = ["--python", python, "--compile-bytecode", *["--no-cache"] * build.has_local]
        _run(build, "uv", [uv, "pip", "install", *options, *arguments])
        return python
    try:
        _run(build, "ensurepip", [python, "-I", "-m", "ensurepip"])
        pip = [python, "-I", "-m", "pip"]
    except GateError as error:  # Debian ships it apart
        if not importlib.util.find_spec("pip"):
            raise GateError(f"{error}\nInstall this Python's venv package (python3-venv on Debian), or uv.") from None
        pip = [sys.executable, "-I", "-m", "pip"]
        settings.add("python")
    # The user's settings may send every install to a place of their own.
    here = {"target": "", "prefix": build.prefix, "root": os.path.abspath(os.sep)}
    pip += ["--python", python] if "python" in settings else []
    pip += ["install", "--no-input", "--no-user", "--disable-pip-version-check", "--no-warn-script-location"]
    _run(build, "pip", [*pip, *(f"--{key}={value}" for key, value in here.items() if key in settings), *arguments])
    return python


def _config_folders() -> list[str]:
    shared = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    own = [os.environ.get("XDG_CONFIG_HOME") or "~/.config", "~/Library/Application Support"]
    windows = [os.environ.get(name, "") for name in ("APPDATA", "PROGRAMDATA")]
    return [os.path.expanduser(each) for each in (*shared, *own, *windows, "/Library/Application Support") if each]


def _pip_settings() -> set[str]:
    """The names of those that are set, in pip's variables and files."""
    names = {name[4:] for name, value in os.environ.items() if name.startswith("PIP_") and value}
    folders = ["/etc", os.path.expanduser("~/.pip"), *(os.path.join(each, "pip") for each in _config_folders())]
    paths = [os.path.join(folder, name) for folder in folders for name in ("pip.conf", "pip.ini")]
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser(strict=False)
    for path in () if chosen == os.devnull else (*paths, chosen):
        with contextlib.suppress(configparser.Error, UnicodeError):  # pip will say what is wrong with it
            parser.read(path)
    names.update(name for section in ("global", "install") if section in parser for name in parser[section])
    return {name.lower().replace("_", "-").removeprefix("--") for name in names}


def _uv_has_index(folder: str) -> bool:
    if any(map(os.environ.get, UV_SOURCES)):
        return True
    paths = [os.path.join(each, "uv", "uv.toml") for each in ("/etc", *_config_folders())]
    while folder != os.path.dirname(folder):
        paths += [os.path.join(folder, "uv.toml"), os.path.join(folder, "pyproject.toml")]
        folder = os.path.dirname(folder)
    for path in paths:
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            text = file.read()
            if UV_SOURCE_LINE.search(text) and (path.endswith("uv.toml") or "[tool.uv" in text):
                return True
    return False


def _run(build: Build, tool: str, command: list[str]) -> None:
    env = {name: value for name, value in child_environment().items() if name not in ELSEWHERE}
    last: deque[str] = deque(maxlen=LAST_LINES)
    shown = time.monotonic()
    with subprocess.Popen(
        command,
        cwd=build.folder,
        env={**env, "NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        # If the gate is killed, the next build must wait until this installer has stopped writing.
        pass_fds=() if sys.platform == "win32" else (build.lock,),
    ) as process:
        try:
            for line in filter(bytes.strip, process.stdout or ()):
                last.append(CREDENTIALS.sub("***@", line.decode(errors="replace").rstrip())[:400])
                if tool in ("pip", "uv") and time.monotonic() - shown > QUIET_SECONDS:
                    shown = time.monotonic()
                    build.say(last[-1].strip()[:120])
        except BaseException:
            kill_tree(process)
            raise
    if process.returncode:
        raise GateError(
            "\n".join([f"{tool} failed with status {process.returncode}:", *(f"  {line}" for line in last)])
        )
