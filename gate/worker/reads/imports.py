"""Where each module was looked for, so that a new file that would be imported instead is noticed."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import Any, Iterable

from . import callers, journal, native, paths


class Onlooker:
    """First in sys.meta_path. It finds nothing that the other finders would not."""

    def __init__(self, wraps_readers: bool) -> None:
        self.wraps_readers = wraps_readers
        self._asking: set[str] = set()  # another finder may hand the question back

    def find_spec(self, name: str, path: Iterable[str] | None = None, target: Any = None) -> Any:
        journal.observe(searched, name, path)
        if not self.wraps_readers or name not in native.READERS or name in self._asking:
            return None
        finders: list[Any] = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
        self._asking.add(name)
        try:
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._asking.discard(name)
        if spec and spec.loader:
            journal.observe(_wrap_when_loaded, spec.loader)
        return spec

    def invalidate_caches(self) -> None:
        pass


def _wrap_when_loaded(loader: Any) -> None:
    execute = loader.exec_module

    def exec_module(module: ModuleType) -> None:
        execute(module)
        journal.observe(native.wrap_readers, module)

    loader.exec_module = exec_module


def searched(name: str, folders: Iterable[str] | None) -> None:
    if folders is None:
        folders = sys.path
    for folder in folders:
        if isinstance(folder, str) and not (folder + os.sep).startswith(callers.SETTLED):
            journal.note("import", os.path.join(os.path.abspath(folder), name.rpartition(".")[2]))


def catch_up() -> None:
    """Note what was imported before anyone was looking, by a .pth file or a sitecustomize."""
    for name in ("sitecustomize", "usercustomize"):
        searched(name, None)
    for name, module in list(sys.modules.items()):
        searched(name.partition(".")[0], None)
        path = getattr(module, "__file__", None)
        if isinstance(path, str) and not name.startswith("__editable__"):  # those hold this clone's path
            paths.read(path)
        if name in native.READERS:
            native.wrap_readers(module)
