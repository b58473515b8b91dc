"""One module for each consumer of ONNX. To add one, meet `RuntimeAdapter` and add a record to ../registry.py."""

from __future__ import annotations

from typing import Any, Callable, Dict, List, Protocol

from ..protocol import RuntimeDescription

Session = Callable[[Dict[str, Any]], List[Any]]  # read-only inputs by name, to the graph's outputs in order


class RuntimeAdapter(Protocol):
    """What a module's `open_runtime(provider, threads)` returns."""

    def describe(self) -> RuntimeDescription:
        """Its version and provider, and whether nodes that are alike can share a session."""

    def load(self, model: str | bytes, optimize: bool) -> Session:
        """`model` is a path or a serialized ModelProto. With `optimize`, it runs as it would be deployed."""
