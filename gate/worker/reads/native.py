"""Native code opens files without Python's audit hook. The usual readers are wrapped; others raise a doubt."""

from __future__ import annotations

import functools
import os
import re
from types import ModuleType
from typing import Any, Callable

from . import askers, journal, paths, states

# A module, and its callables whose arguments may name files. Each is wrapped before other modules import it by name.
READERS = {
    "safetensors": ("safe_open", "_safe_open_handle"),
    "torch": (
        *("_C.import_ir_module", "_C._load_for_lite_interpreter", "_C._load_jit_module_from_file"),
        *("_C.PyTorchFileReader.__init__", "from_file", "UntypedStorage.from_file"),
    ),
    "torchvision.io.image": ("read_file", "decode_image"),
    "tokenizers": ("Tokenizer.from_file", "Tokenizer.train"),
    "tokenizers.models": tuple(
        f"{model}.{reader}" for model in ("BPE", "WordPiece", "WordLevel") for reader in ("from_file", "read_file")
    ),
    "pandas": ("read_parquet", "read_orc"),
    "onnx.checker": ("check_model",),
    "onnx.shape_inference": ("infer_shapes_path",),
    "onnx.external_data_helper": ("load_external_data_for_tensor",),
    "onnxruntime": ("InferenceSession.__init__", "SessionOptions.register_custom_ops_library"),
    "mxnet.ndarray.utils": ("load",),
    "mxnet.numpy_extension.utils": ("load",),
    "mxnet.symbol.symbol": ("load",),
    "mxnet.image.image": ("imread",),
    "mxnet.recordio": ("MXRecordIO.__init__",),
    "mxnet.io.io": ("CSVIter", "LibSVMIter", "MNISTIter", "ImageRecordIter"),
    "tvm.runtime.module": ("load_module",),
    "tvm.runtime.params": ("load_param_dict_from_file",),
}
TAKE_A_MODEL = {"check_model", "infer_shapes_path", "InferenceSession.__init__"}  # with its external data
# Packages with native code that opens no file of its own accord.
HARMLESS = {
    *("yaml", "_yaml", "ruamel", "_ruamel_yaml", "tomli", "orjson", "ujson", "msgspec", "msgpack", "google", "PIL"),
    *("regex", "markupsafe", "pydantic", "pydantic_core", "rpds", "ml_dtypes", "psutil", "charset_normalizer"),
    *("wrapt", "gmpy2", "optree", "xxhash", "zstandard", "coverage", "kiwisolver", "matplotlib", "contourpy"),
}
IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)

_loaded: set[str] = set()  # packages with unknown native code that a framework brought in
_named: set[str] = set()  # packages that the user's code imports


def wrap_readers(module: ModuleType) -> None:
    for name in READERS.get(module.__name__, ()):
        *parents, last = name.split(".")
        try:
            holder = functools.reduce(getattr, parents, module)
            reader = getattr(holder, last)
        except AttributeError:  # not in this version
            continue
        observer = _external_data if last == "load_external_data_for_tensor" else functools.partial(_arguments, name)
        wrapped = _wrapped(reader, observer)
        is_static = isinstance(holder, type) and last in ("from_file", "read_file")
        try:
            setattr(holder, last, staticmethod(wrapped) if is_static else wrapped)
        except (TypeError, AttributeError):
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
    values = [item for value in values for item in (value if isinstance(value, (list, tuple)) else [value])]
    for position, path in enumerate(os.fsdecode(value) for value in values if isinstance(value, (str, os.PathLike))):
        kind = states.kind(states.status(path))
        if position and kind != states.FILE:  # a device, a format or the like
            continue
        if kind == states.FOLDER or "://" in path:
            journal.unfollowed(f"native code reads from {path}")
        paths.read(path)
        if reader in TAKE_A_MODEL and not position:
            journal.note("model", os.path.join(os.getcwd(), path))


def _external_data(values: list[Any]) -> None:
    tensor = next(value for value in values if hasattr(value, "external_data"))
    folder = next(value for value in values if value is not tensor)
    for entry in tensor.external_data:
        if entry.key == "location":
            paths.read(os.path.join(folder, entry.value))


def extension_loaded(name: str, path: str) -> None:
    package = name.partition(".")[0]
    is_standard = path.startswith(askers.STDLIB) and not path.startswith(askers.SITES)
    if is_standard or package in askers.FRAMEWORKS or package in HARMLESS or package.endswith("__mypyc"):
        return
    _loaded.add(package)
    if not askers.in_framework():
        _named.add(package)
    _check()


def library_loaded(path: Any) -> None:
    """Through ctypes."""
    if askers.direct() not in (askers.GATE, askers.STANDARD) and not askers.in_framework():
        journal.unfollowed(f"it loads native code with ctypes ({path or 'the C library'})")


def source_loaded(text: bytes) -> None:
    """A module of the user's. Importing what a framework has already loaded leaves no other trace."""
    for parent, plain in IMPORT.findall(text):
        _named.update(re.findall(r"(?:^|,)\s*(\w+)", (parent or plain).decode()))
    _check()


def _check() -> None:
    for package in _loaded & _named:
        journal.unfollowed(f"it uses {package}, whose native code can open files unseen")
