"""Private environments, built once from `requirements` and reused by content.

Each is built in place under a lock, and counts as built only once its record is written, which comes last.
"""

import contextlib
import glob
import hashlib
import json
import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Callable, Sequence

from gate.errors import GateError
from gate.files import write_atomically
from gate.process import interpreters
from gate.process.interpreters import Interpreter
from gate.run.environments import installer, lock, requirements
from gate.worker import registry

RECORD = "onnx-gate.json"
NAME = re.compile(r"env-[0-9a-f]{16}")
RECIPE = 2  # part of each name. Raise it when environments that were built before cannot be trusted.
DAY = 86400
UNUSED_DAYS = 30


def home() -> str:
    if chosen := os.environ.get("ONNX_GATE_ENVIRONMENTS"):
        return os.path.abspath(os.path.expanduser(chosen))
    cache = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return os.path.abspath(os.path.join(cache or os.path.expanduser("~/.cache"), "onnx-gate", "environments"))


def provide(python: str | None, wanted: Sequence[str], folder: str, say: Callable[[str], None]) -> Interpreter:
    """`python` is only what it is made from: nothing is installed there. Raises GateError."""
    python = python or f"{sys.version_info.major}.{sys.version_info.minor}"
    wanted = [*wanted, *_undeclared(wanted)]
    requirements.arguments(wanted)  # so that a bad option is refused before any build
    base = python
    if not interpreters.is_version(python):  # a version is not resolved, so that a built one is found with no process
        base = os.path.realpath(interpreters.named(python, folder).path)
    parts = requirements.content(wanted, folder)
    content = [RECIPE, sys.platform, platform.machine(), base, parts]
    digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()
    prefix = os.path.join(home(), f"env-{digest[:16]}")
    if built := _built(prefix):
        return built
    maker = interpreters.named(python, folder)
    has_local = any(requirements.LOCAL in part for part in parts)
    try:
        os.makedirs(home(), exist_ok=True)
        with lock.hold(f"{prefix}.lock", lambda: say("waiting for another run that is building it")) as held:
            if not _built(prefix):
                _build(installer.Build(prefix, folder, held, has_local, say), maker, wanted)
                _prune()
    except OSError as error:
        advice = "Set ONNX_GATE_ENVIRONMENTS to a folder that can be written."
        raise GateError(f"it cannot be built in {home()}: {error.strerror or error}. {advice}") from None
    if not (built := _built(prefix)):
        raise GateError(f"{prefix} vanished as soon as it was built. Run again.")
    return built


def _undeclared(wanted: Sequence[str]) -> list[str]:
    """What a converter among the requirements does not start without, and does not ask for."""
    named = {re.split(r"[^\w.-]", line.strip().lower())[0] for line in wanted}
    converters = [package for package in registry.packages().values() if package.installed_as in named]
    return [name for package in converters for name in package.undeclared if name not in named]


def _built(prefix: str) -> Interpreter | None:
    record = os.path.join(prefix, RECORD)
    try:
        with open(record, encoding="utf-8") as file:
            path, version, search_path, packages = json.load(file)
        interpreter = Interpreter(path, tuple(version), tuple(search_path), frozenset(packages))
    except (OSError, ValueError, TypeError):
        return None
    if interpreter.path != interpreters.in_prefix(prefix):  # it was moved, or the Python that it links to is gone
        return None
    if not _has_its_base(prefix):
        return None
    with contextlib.suppress(OSError):
        if time.time() - os.path.getmtime(record) > DAY:
            os.utime(record)  # in use, so not to be pruned
    if os.environ.get("PYTHONPATH"):  # it adds packages that the record does not list
        return interpreters.probe(interpreter.path)
    return interpreter


def _has_its_base(prefix: str) -> bool:
    """On Windows the interpreter is no link but a launcher, which is still there when its Python is gone."""
    try:
        with open(os.path.join(prefix, "pyvenv.cfg"), encoding="utf-8") as file:
            found = re.search(r"(?m)^home *= *(.+)$", file.read())
    except (OSError, ValueError):
        return False
    return bool(found and glob.glob(os.path.join(glob.escape(found[1]), "py*")))


def _build(build: installer.Build, maker: Interpreter, wanted: Sequence[str]) -> None:
    from gate.run.environments import contents  # a run that builds nothing should not pay for importing it

    arguments = requirements.arguments(wanted)
    started = time.monotonic()
    _remove(build.prefix)
    try:
        interpreter = interpreters.probe(installer.install(build, maker, arguments), isolated=True)
        if interpreter is None:
            raise GateError("its Python does not start once the requirements are installed.")
        contents.verify(interpreter, wanted, build.folder)
        probed = [interpreter.path, interpreter.version, interpreter.search_path, sorted(interpreter.packages)]
        write_atomically(os.path.join(build.prefix, RECORD), json.dumps(probed))
    except BaseException:
        _remove(build.prefix)
        raise
    build.say(f"built in {time.monotonic() - started:.0f} s, at {build.prefix}")


def _remove(prefix: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(os.path.join(prefix, RECORD))  # first, so that half a removal does not look built
    shutil.rmtree(prefix, ignore_errors=True)


def _prune() -> None:
    """Each edit of the requirements leaves hundreds of megabytes behind."""
    for name in filter(NAME.fullmatch, os.listdir(home())):
        prefix = os.path.join(home(), name)
        with contextlib.suppress(OSError):  # as when another run holds the lock
            if time.time() - _last_used(prefix) > UNUSED_DAYS * DAY:
                with lock.hold(f"{prefix}.lock", None):
                    _remove(prefix)


def _last_used(prefix: str) -> float:
    try:
        return os.path.getmtime(os.path.join(prefix, RECORD))
    except FileNotFoundError:  # its build never finished
        return os.path.getmtime(prefix)
