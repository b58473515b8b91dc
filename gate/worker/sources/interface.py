"""What a framework's adapter must do, and what else it may."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from ..failures import ExportError
from ..protocol import (
    AsExporting,
    Axes,
    Description,
    Feed,
    Json,
    MeasureRounding,
    PathEvent,
    Ref,
    Replay,
    StateWrite,
    Threshold,
    TreePath,
    TreeRow,
)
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
    def replay(self, request: Replay) -> list[Ref] | None:
        """Call a few recorded ops again on other values. None where these cannot be."""


@runtime_checkable
class DrawsAnew(Protocol):
    def draw(self, feed: Feed, number: int) -> list[Ref]:
        """The outputs, with other random numbers for each `number`."""


@runtime_checkable
class KeepsState(Protocol):
    def state_writes(self, feed: Feed) -> list[StateWrite]:
        """What a run leaves in the model that changes the next run's result. The model itself is left as it is."""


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


@runtime_checkable
class FollowsOptions(Protocol):
    def follow_options(self, options: Json) -> None:
        """Answer from now on as a file does that was exported with these options."""


@runtime_checkable
class MovesThresholds(Protocol):
    def move_thresholds(self, thresholds: list[Threshold]) -> None:
        """For every run from now on, in place of those that were moved before."""


@runtime_checkable
class KnowsWhenExported(Protocol):
    def run_as_exporting(self, feed: Feed) -> AsExporting: ...
