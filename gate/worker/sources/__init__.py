"""One module for each framework. To add one, meet `Source` and add a line to `ADAPTERS`."""

from __future__ import annotations

import functools
import importlib
import sys
from dataclasses import dataclass
from typing import Any, Dict, Protocol

from ..failures import ExportError, Misconfigured
from ..frames import Json
from ..recording import Recording
from ..values import Ref, Store
from .hooks import after_import

Feed = Dict[str, Ref]

# The framework's package, and the module whose `adopt(built, context)` gives a Source, or None if it is not its own.
ADAPTERS = {
    "onnx": "onnx_model",
    "torch": "pytorch",
    "sklearn": "scikit",
    "mxnet": "mx",
    "tvm.relay": "relay",
}
# How a saved model's name ends, and the module whose `open_file(path, context)` gives a Source.
FILES = {
    ".onnx": "onnx_model",
    "-symbol.json": "mx",
}
# Frameworks whose graphs forget where they were written, and the module whose `watch()` notes it while they are built.
WATCHERS = {
    "mxnet": "mx.watcher",
    "tvm.relay": "relay.watcher",
}
REPORTED_VERSIONS = ("torch", "onnxscript", "transformers", "sklearn", "skl2onnx", "mxnet", "tvm", "onnx", "numpy")


@dataclass(frozen=True)
class Context:
    folder: str
    store: Store
    seed: int


@dataclass(frozen=True)
class ExportRequest:
    path: str
    feed: Feed
    axes: dict[str, list[str | None]]  # for each input and axis, the name of a dynamic one
    outputs: list[str | None]  # None drops that output
    exporter: str | None
    opset: int | None
    options: Json
    unoptimized: bool  # turn the exporter's optimizer off


@dataclass(frozen=True)
class ExportFacts:
    """What only the adapter can tell from a request's options."""

    opset: int | None  # the one that was asked for
    optimized: bool  # whether an `unoptimized` export would be another


class Source(Protocol):
    """A source may also have the methods `rounding`, `path` and `run_captured`, as the torch one does."""

    model: Any

    def describe(self) -> Json:
        """`framework`, and where they apply: `inputs` (name to shape and dtype), `outputs` (names), `notes`,
        `lenient` (floats compare at the export's precision, and [N] equals [N, 1]), `path` (an ONNX source's file).
        """

    def run(self, feed: Feed) -> list[Ref]:
        """The original's outputs, flattened."""

    def record(self, feed: Feed, recording: Recording) -> None:
        """Run once more, writing down each op and tensor."""

    def export(self, request: ExportRequest) -> ExportFacts | None:
        """Write `request.path` with the framework's own exporter."""

    def blame(self, error: Exception) -> ExportError:
        """Which ops an exception of the exporter is about."""

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        """The model and the framework's own tensors, for export code that may change them."""


def watch_builders() -> None:
    """Call before the user's code is imported."""
    for package, module in WATCHERS.items():
        after_import(package, functools.partial(_watch, module))


def _watch(module: str) -> None:
    importlib.import_module(f".{module}", __name__).watch()


def adopt(built: Any, context: Context) -> Source:
    for package, module in ADAPTERS.items():
        if package in sys.modules:
            source: Source | None = importlib.import_module(f".{module}", __name__).adopt(built, context)
            if source is not None:
                return source
    frameworks = ", ".join(ADAPTERS)
    raise TypeError(f"the source returned a {type(built).__name__}, which is no model of: {frameworks}")


def open_file(path: str, context: Context) -> Source:
    for ending, module in FILES.items():
        if path.lower().endswith(ending):
            source: Source = importlib.import_module(f".{module}", __name__).open_file(path, context)
            return source
    raise Misconfigured(f"{path} is no saved model: its name ends in none of {', '.join(FILES)}")


def versions() -> dict[str, str]:
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in REPORTED_VERSIONS}
    return {name: str(version) for name, version in found.items() if version}
