"""One module for each framework. To add one, meet `SourceAdapter` and add a record to gate/worker/registry.py."""

from .adopting import adopt, dynamic_axis_name, open_file, versions, watch_builders
from .interface import (
    ConformsSamples,
    Context,
    DrawsAnew,
    ExportFacts,
    ExportRequest,
    FollowsOptions,
    HasTrees,
    KeepsState,
    MeasuresRounding,
    MovesThresholds,
    NamesOutputs,
    Replays,
    RunsCapturedGraph,
    SourceAdapter,
    TracesPath,
)

__all__ = [
    "ConformsSamples",
    "Context",
    "DrawsAnew",
    "ExportFacts",
    "ExportRequest",
    "FollowsOptions",
    "HasTrees",
    "KeepsState",
    "MeasuresRounding",
    "MovesThresholds",
    "NamesOutputs",
    "Replays",
    "RunsCapturedGraph",
    "SourceAdapter",
    "TracesPath",
    "adopt",
    "dynamic_axis_name",
    "open_file",
    "versions",
    "watch_builders",
]
