"""Native code opens files without Python's audit hook. The usual readers are wrapped; others raise a doubt."""

from __future__ import annotations

import ast
import functools
import os
import warnings
from types import ModuleType
from typing import Any, Callable, Iterator

from .. import registry
from . import callers, journal, mentions, paths, states, unseen

# A module, and its callables whose arguments may name files. Each is wrapped before other modules import it by name.
# The registry has those of the frameworks and runtimes.
COMMON_READERS: dict[str, tuple[str, ...]] = {
    "safetensors": ("safe_open", "_safe_open_handle"),
    "tokenizers": ("Tokenizer.from_file", "Tokenizer.train"),
    "tokenizers.models": tuple(
        f"{model}.{reader}" for model in ("BPE", "WordPiece", "WordLevel") for reader in ("from_file", "read_file")
    ),
    "pandas": ("read_parquet", "read_orc"),
}
READERS = {
    **dict.fromkeys(unseen.OBSERVERS, ()),
    **COMMON_READERS,
    **{module: names for package in registry.packages().values() for module, names in package.readers.items()},
}
TAKE_A_MODEL = {name for package in registry.packages().values() for name in package.model_readers}
# Packages with native code that opens no file of its own accord.
HARMLESS = {
    *("yaml", "_yaml", "ruamel", "_ruamel_yaml", "tomli", "orjson", "ujson", "msgspec", "msgpack", "google", "PIL"),
    *("regex", "markupsafe", "pydantic", "pydantic_core", "rpds", "ml_dtypes", "psutil", "charset_normalizer"),
    *("wrapt", "gmpy2", "optree", "xxhash", "zstandard", "coverage", "kiwisolver", "matplotlib", "contourpy"),
}

_loaded: set[str] = set()  # packages with unknown native code that a framework brought in
_named: set[str] = set()  # packages that the user's code imports


def wrap_readers(module: ModuleType) -> None:
    doubtful = unseen.OBSERVERS.get(module.__name__, {})
    for name in (*READERS.get(module.__name__, ()), *doubtful):
        *parents, last = name.split(".")
        try:
            holder = functools.reduce(getattr, parents, module)
            reader = getattr(holder, last)
        except AttributeError:  # not in this version
            continue
        observer: Callable[[list[Any]], None] = doubtful.get(name) or functools.partial(_arguments, name)
        if last == "load_external_data_for_tensor":  # it takes a tensor that names the file
            observer = _external_data
        wrapped = _wrapped(reader, observer)
        if isinstance(holder, type) and last in ("from_file", "read_file"):
            wrapped = staticmethod(wrapped)
        try:
            setattr(holder, last, wrapped)
        except (TypeError, AttributeError):  # an immutable native type
            _loaded.add(module.__name__.partition(".")[0])
            _check()


def _wrapped(reader: Any, observer: Callable[[list[Any]], None]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        journal.observe(observer, [*args, *kwargs.values()])
        return reader(*args, **kwargs)

    if not isinstance(reader, type):
        return functools.wraps(reader)(call)

    class StandIn(type):
        """A native class cannot be subclassed, and its name must still serve in isinstance and in annotations."""

        __call__ = staticmethod(call)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, reader)

        def __getattr__(cls, name: str) -> Any:
            return getattr(reader, name)

    return StandIn(reader.__name__, (), {"__doc__": reader.__doc__, "__module__": reader.__module__})


def _arguments(reader: str, values: list[Any]) -> None:
    for position, path in enumerate(_possible_paths(values)):
        kind = states.kind(states.status(path))
        if (position or "\n" in path) and kind != states.FILE:  # a device, a format, a model's text or the like
            continue
        if kind == states.FOLDER or "://" in path:
            journal.unfollowed(f"native code reads from {path}")
        paths.read(path)
        if reader in TAKE_A_MODEL and not position:
            journal.note("model", os.path.join(os.getcwd(), path))


def _possible_paths(values: list[Any]) -> Iterator[str]:
    """The texts and paths among the arguments, and in lists among them."""
    for value in values:
        items = value if isinstance(value, (list, tuple)) else [value]
        yield from (os.fsdecode(item) for item in items if isinstance(item, (str, os.PathLike)))


def _external_data(values: list[Any]) -> None:
    tensor = next(value for value in values if hasattr(value, "external_data"))
    folder = next(value for value in values if value is not tensor)
    for entry in tensor.external_data:
        if entry.key == "location":
            paths.read(os.path.join(folder, entry.value))


def extension_loaded(name: str, path: str) -> None:
    package = name.partition(".")[0]
    is_standard = path.startswith(callers.STDLIB) and not path.startswith(callers.SITES)
    if is_standard or package in callers.FRAMEWORKS or package in HARMLESS or package.endswith("__mypyc"):
        return
    _loaded.add(package)
    if not callers.in_framework():
        _named.add(package)
    _check()


def library_loaded(path: Any) -> None:
    """Through ctypes."""
    if callers.direct() not in (callers.GATE, callers.STANDARD) and not callers.in_framework():
        journal.unfollowed(f"it loads native code with ctypes ({path or 'the C library'})")


def source_loaded(text: bytes) -> None:
    """A module of the user's. Importing what a framework has already loaded leaves no other trace."""
    mentions.look_at(text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # compiling the module has already given them
        tree = ast.parse(text)
    _named.update(module.partition(".")[0] for module in _absolute_imports(tree))
    _check()


def _absolute_imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
        yield node.module
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):  # most nodes are expressions, which hold no import
            yield from _absolute_imports(child)


def _check() -> None:
    """Unknown native code counts only where the user's own code imports its package."""
    for package in _loaded & _named:
        journal.unfollowed(f"it uses {package}, whose native code can open files unseen")
