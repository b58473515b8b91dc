"""Act on a package as soon as the user's code has imported it, and no sooner."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any, Callable


def after_import(package: str, act: Callable[[], None]) -> None:
    if package in sys.modules:
        act()
    else:
        sys.meta_path.insert(0, _Finder(package, act))


class _Finder:
    def __init__(self, package: str, act: Callable[[], None]) -> None:
        self.package, self.act, self.searching = package, act, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self.package or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is None or spec.origin is None or not hasattr(spec.loader, "exec_module"):
            return spec
        execute = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            if module.__name__ == self.package and self in sys.meta_path:
                sys.meta_path.remove(self)
                self.act()

        spec.loader.exec_module = exec_module
        return spec
