"""Attach the observers to the interpreter."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import linecache
import os
import re
import sys
from typing import Any, Callable

from . import callers, functions, imports, journal, native, paths, variables

# Programs that only tell about the machine, and multiprocessing's helper.
INQUIRY = re.compile(r"(\S*/)?(uname|ldconfig|lscpu|sysctl|nvidia-smi)( [-\w.=,]+)*$|.* -c from \S+resource_tracker ")
# The local sockets through which multiprocessing starts and reaches its own processes, by default since Python 3.14.
OWN_PROCESSES = re.compile(r"[\\/]pymp-\w+[\\/](listener|sock)-\w+$|^\0listener-\d+-\d+$")
_followed: list[Callable[[list[str]], bool]] = []


class Observed:
    """A function that has no audit event. Like the builtin, and unlike a def, it never binds as a method."""

    def __init__(self, function: Any, observer: Callable[[Any], None]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.observer = function, observer

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("dir_fd") is None:
            journal.observe(self.observer, args[0] if args else kwargs.get("path", kwargs.get("filename")))
        return self.function(*args, **kwargs)

    def __reduce__(self) -> str:
        return str(self.function.__name__)


def install(role: str, is_followed: Callable[[list[str]], bool] | None = None) -> None:
    """Only the source runs the user's code; what the others start or load is the gate's own doing.

    `is_followed` tells, from its command line, a process that will write to the journal itself.
    """
    if is_followed:
        _followed.append(is_followed)
    is_source = role == "source"
    observers: dict[str, Callable[..., None]] = {
        "open": paths.opened,
        "import": functools.partial(_imported, is_source),
        "ctypes.dlopen": functools.partial(_dlopened, is_source),
    }
    if is_source:
        observers.update(OF_USER_CODE)
        variables.install()
        _wrap_functions()
        _follow_functions()

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in observers:
            journal.observe(observers[event], *args)
        elif event == "object.__getattr__" and args[1] == "__code__":
            journal.observe(functions.inspected, args[0])

    paths.follows_packages = role != "judge"
    if is_source:
        journal.observe(imports.catch_up)
    sys.meta_path.insert(0, imports.Onlooker(is_source))
    sys.addaudithook(audit)


def _follow_functions() -> None:
    """To the end of this process, however that comes."""
    linecache.getlines = Observed(linecache.getlines, paths.lines_read)
    os._exit = Observed(os._exit, lambda status: functions.settle())
    atexit.register(journal.observe, functions.settle)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=functools.partial(journal.observe, functions.resume))


def _wrap_functions() -> None:
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)  # before 3.11 it holds its own references
    observers = {"stat": paths.probed, "lstat": paths.probed, "access": paths.probed, "readlink": paths.followed_link}
    for name, observer in observers.items():
        function = getattr(os, name)
        observed = Observed(function, observer)
        setattr(os, name, observed)
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if function in able:
                able.add(observed)
        if getattr(accessor, name, None) is function:
            setattr(accessor, name, observed)
    for name in ("exists", "lexists", "isfile", "isdir", "islink"):
        function = getattr(os.path, name)
        if not hasattr(function, "__code__"):  # native on Windows
            setattr(os.path, name, Observed(function, paths.probed))
    with contextlib.suppress(ImportError):  # multiprocessing and joblib start interpreters without an audit event
        spawner: Any = importlib.import_module("_posixsubprocess")
        spawner.fork_exec = Observed(spawner.fork_exec, _started)


def _imported(is_source: bool, name: str, extension: str | None, *details: Any) -> None:
    if extension:
        _native_file(extension)
        if is_source:
            native.extension_loaded(name, extension)


def _dlopened(is_source: bool, path: Any) -> None:
    if isinstance(path, (str, os.PathLike)) and os.path.dirname(path):
        _native_file(os.fspath(path))
    if is_source:
        native.library_loaded(path)


def _native_file(path: str) -> None:
    if not path.startswith(callers.SITES):  # nobody edits these in place, and their package's record has their hashes
        paths.read(path)


def _started(command: Any) -> None:
    if isinstance(command, (str, bytes, os.PathLike)):
        command = [command]
    words = [os.fsdecode(word) for word in command or ["a program"]]
    if INQUIRY.match(" ".join(words)) or callers.is_importing():
        return
    if any(is_followed(words) for is_followed in _followed):
        return
    program = os.path.basename(words[0]).partition(" ")[0]
    journal.unfollowed(f"it starts a process ({program})")


def _connected(connection: Any, address: Any) -> None:
    """What the Hugging Face hub sends is read from its cache on disk, and followed there."""
    if isinstance(address, str) and OWN_PROCESSES.search(address):
        return
    modules = " ".join(callers.module_of(frame) for _, frame in callers.stack())
    is_hub = re.search(r"huggingface_hub|transformers\.safetensors_conversion", modules)
    if not is_hub or re.search(r"hf_file_system|huggingface_hub\.inference", modules):
        journal.doubt("it uses the network")


OF_USER_CODE: dict[str, Callable[..., None]] = {
    "exec": paths.executed,
    "os.listdir": paths.listed,
    "os.scandir": paths.listed,
    "os.mkdir": paths.made,
    "os.rename": paths.moved,
    "os.link": paths.moved,
    "os.symlink": paths.linked,
    "_winapi.CopyFile2": paths.moved,
    "sqlite3.connect": paths.database,
    "socket.connect": _connected,
    "socket.sendto": _connected,
    "os.system": _started,
    "subprocess.Popen": lambda program, words, *_: _started(words),
    "os.exec": lambda program, words, *_: _started(words),
    "os.posix_spawn": lambda program, words, *_: _started(words),
    "os.spawn": lambda mode, program, words, *_: _started(words),
    "_winapi.CreateProcess": lambda program, *_: _started(program),
}
