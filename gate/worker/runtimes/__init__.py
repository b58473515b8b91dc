"""One module for each consumer of ONNX. To add one, meet `Runtime` and add a line to `ADAPTERS`."""

from __future__ import annotations

from typing import Any, Callable, Dict, List, Protocol

from ..frames import Json

Session = Callable[[Dict[str, Any]], List[Any]]  # read-only inputs by name, to the graph's outputs in order

# The runtime's name in the config, and the module whose `open_runtime(provider, threads)` gives a Runtime.
ADAPTERS = {
    "onnxruntime": "ort",
    "mxnet": "mx",
    "tvm": "relax",
}


class Runtime(Protocol):
    def describe(self) -> Json:
        """`version`, `provider`, and `generic`: whether it takes weights as inputs and inputs without shapes.

        The judge then reuses one session for all nodes that are alike.
        """

    def load(self, model: str | bytes, optimize: bool) -> Session:
        """`model` is a path or a serialized ModelProto. With `optimize`, it runs as it would be deployed."""
