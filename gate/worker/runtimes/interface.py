"""What a runtime's adapter must do, and what it is told."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Dict, List, Protocol, runtime_checkable

from ..failures import Misconfigured
from ..protocol import Json, Kernel, RuntimeDescription

Session = Callable[[Dict[str, Any]], List[Any]]  # read-only inputs by name, to the graph's outputs in order


@dataclass(frozen=True)
class Settings:
    provider: str | None = None
    threads: int = 1
    options: Json = field(default_factory=dict)  # the provider's or device's
    libraries: tuple[str, ...] = ()  # the paths of custom ops
    seed: int = 0  # for random ops that have none of their own
    folder: str = "."  # the config's

    def refuse_extras(self, runtime: str) -> None:
        """For a runtime that has no use for them."""
        if self.options or self.libraries:
            raise Misconfigured(f"the {runtime} runtime takes no 'options' and no 'libraries'")


class RuntimeAdapter(Protocol):
    """What a module's `open_runtime(settings)` returns."""

    def describe(self) -> RuntimeDescription:
        """Its version and provider, and whether nodes that are alike can share a session."""

    def load(self, model: str | bytes, optimize: bool) -> Session:
        """`model` is a path or a serialized ModelProto. With `optimize`, it runs as it would be deployed."""


@runtime_checkable
class MayFallBack(Protocol):
    """A session in which another provider runs what the chosen one does not take."""

    def kernels(self) -> list[Kernel] | None:
        """What it ran, and where. None before a run has succeeded."""
