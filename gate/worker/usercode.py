"""Import and call the user's code, the way their own scripts would see it."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import importlib.util
import operator
import os
import random
import re
import sys
from types import ModuleType
from typing import Any

from . import frames, importing, registry
from .failures import Misconfigured
from .reads import journal, native


def make_importable(paths: list[str]) -> None:
    sys.path[:0] = paths
    loader: Any = importlib.machinery.SourceFileLoader
    from_bytecode = loader.get_code

    # Bytecode would litter the repository, and goes stale when an edit keeps a file's size and time.
    def get_code(self: Any, name: str) -> Any:
        if frames.is_library(self.path):
            return from_bytecode(self, name)
        text = self.get_data(self.path)
        code = self.source_to_code(text, self.path)  # first, so that a syntax error is raised as the user's own
        journal.observe(native.source_loaded, text)
        return code

    loader.get_code = get_code


def seed_everything(seed: int) -> None:
    random.seed(seed)
    importlib.import_module("numpy").random.seed(seed)
    for framework in registry.FRAMEWORKS:
        if framework.seeder and framework.module in sys.modules:
            operator.attrgetter(framework.seeder)(sys.modules[framework.module])(seed)


def seed_on_import(seed: int) -> None:
    """A builder may import its framework by itself, after everything else was seeded."""
    for framework in registry.FRAMEWORKS:
        if framework.seeder and framework.module not in sys.modules:
            seed_it = functools.partial(_seed_only, framework.module, framework.seeder, seed)
            importing.after_import(framework.module, seed_it)


def _seed_only(module: str, seeder: str, seed: int) -> None:
    """Keras's seeder resets Python's and numpy's generators too, which the builder may have seeded by now."""
    numpy_random = importlib.import_module("numpy").random
    states = random.getstate(), numpy_random.get_state()
    operator.attrgetter(seeder)(sys.modules[module])(seed)
    random.setstate(states[0])
    numpy_random.set_state(states[1])


def find(reference: str, folder: str) -> Any:
    """The callable that `file.py:name` or `package.module:name` stands for."""
    where, _, name = reference.rpartition(":")
    if where.endswith(".py"):
        module = _import_file(os.path.join(folder, where))
    else:
        module = importlib.import_module(where)
    try:
        found = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [key for key, it in vars(module).items() if callable(it) and it.__module__ == module.__name__]
        raise Misconfigured(f"{where} has no '{name}'. It defines: {', '.join(own[:20]) or 'no callable'}") from None
    if not callable(found):
        raise Misconfigured(f"{reference} is a {type(found).__name__}. Name a function that returns it")
    return found


def _import_file(path: str) -> ModuleType:
    path = os.path.abspath(path)
    root, parts = os.path.dirname(path), [os.path.basename(path)[:-3]]
    while os.path.isfile(os.path.join(root, "__init__.py")) and root != os.path.dirname(root):
        root, package = os.path.split(root)
        parts.insert(0, package)
    if root not in sys.path:
        sys.path.insert(0, root)
    name = ".".join(part for part in parts if part != "__init__")
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec and spec.origin and os.path.realpath(spec.origin) == os.path.realpath(path):
        return importlib.import_module(name)
    # Another module has that name (a `code.py`, or two `model.py`).
    name = "_onnx_gate_user_" + re.sub(r"\W", "_", path)
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
