"""One module for each framework. To add one, meet `SourceAdapter` and add a record to gate/worker/registry.py."""

from __future__ import annotations

import functools
import sys
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from .. import registry
from ..failures import ExportError, Misconfigured
from ..importing import after_import
from ..protocol import Axes, Description, Feed, Json, MeasureRounding, PathEvent, Ref, Replay, TreePath, TreeRow
from ..recording import Recording
from ..values import Store


@dataclass(frozen=True)
class Context:
    folder: str
    store: Store
    seed: int


@dataclass(frozen=True)
class ExportRequest:
    path: str
    feed: Feed
    axes: Axes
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


class SourceAdapter(Protocol):
    """One live model. It may also meet any of the protocols below."""

    model: Any

    def describe(self) -> Description:
        """What the judge can know without running it."""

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


@runtime_checkable
class NamesOutputs(Protocol):
    def output_keys(self) -> list[str | None]:
        """For each output of the last run, its key where the model returns a dict."""


@runtime_checkable
class MeasuresRounding(Protocol):
    def rounding(self, request: MeasureRounding) -> list[Ref]:
        """How far rounding alone moves these recorded tensors, within those ops."""


@runtime_checkable
class TracesPath(Protocol):
    def path(self, feed: Feed) -> list[PathEvent]:
        """The lines and ops that this sample goes through, in order."""


@runtime_checkable
class Replays(Protocol):
    def replay(self, request: Replay) -> list[list[Ref]] | None:
        """Call a few recorded ops again on other values. None where these cannot be."""


@runtime_checkable
class RunsCapturedGraph(Protocol):
    def run_captured(self, feed: Feed) -> list[Ref] | None:
        """The outputs of the graph that the exporter captured, before any translation to ONNX."""


@runtime_checkable
class ConformsSamples(Protocol):
    def conform(self, sample: Any) -> Any:
        """One of the user's samples, in the form that the export takes."""


@runtime_checkable
class HasTrees(Protocol):
    def tree_paths(self, request: TreeRow) -> list[TreePath] | None:
        """The row's way through each tree. None where that op is no ensemble of trees."""


def watch_builders() -> None:
    """Call before the user's code is imported."""
    for framework in registry.FRAMEWORKS:
        if framework.watcher:
            after_import(framework.module, functools.partial(_watch, framework.watcher))


def _watch(watcher: str) -> None:
    registry.load(watcher).watch()


def adopt(built: Any, context: Context) -> SourceAdapter:
    for framework in registry.FRAMEWORKS:
        if framework.module not in sys.modules:
            continue
        source: SourceAdapter | None = registry.load(framework.adapter).adopt(built, context)
        if source is not None:
            return source
    plain: SourceAdapter | None = registry.load(".sources.plain").adopt(built, context)
    if plain is not None:
        return plain
    known = ", ".join(framework.name for framework in registry.FRAMEWORKS)
    kind = f"the class {built.__name__}" if isinstance(built, type) else f"a {type(built).__name__}"
    raise Misconfigured(
        f"it returned {kind}, which is no model of: {known}. Return a callable, to have its outputs compared with "
        "'exported' or 'export.call'; or name an 'adapter' for its framework, to have each op judged"
    )


def open_file(path: str, context: Context) -> SourceAdapter:
    framework = registry.framework_of_file(path)
    if framework is None:
        endings = ", ".join(saved.ending for saved in registry.saved_formats())
        raise Misconfigured(f"{path} is no saved model: its name ends in none of {endings}")
    source: SourceAdapter = registry.load(framework.adapter).open_file(path, context)
    return source


def versions() -> dict[str, str]:
    """Of the packages that this process has imported."""
    found = {}
    for name in registry.reported_packages():
        if version := getattr(sys.modules.get(name), "__version__", None):
            found[name] = str(version)
    return found


def dynamic_axis_name(input_name: str, axis: int) -> str:
    """For an axis whose size a model leaves open. Only the first is taken to be shared between inputs."""
    if axis == 0:
        return "batch"
    return f"{input_name}_{axis}"
