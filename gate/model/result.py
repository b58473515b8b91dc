"""The verdict. Its fields are the JSON report's, described in docs/report.md."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["pass", "fail", "error"]  # of a model or a run; `error` is no verdict
OpStatus = Literal["pass", "fail", "known", "unchecked"]
OutputStatus = Literal["pass", "fail"]
Phase = Literal[
    "environment",
    "build",
    "export",
    "step",
    "checker",
    "load",
    "run",
    "outputs",
    "ops",
    "optimizer",
    "app",
    "known_failures",
    "policy",
]
Layer = Literal["capture", "translation", "exporter-optimizer", "step", "runtime-optimizer", "runtime"]
# How an op was judged: by itself or together with others, on values that would have shown a fault;
# only on values that show nothing; or never.
Evidence = Literal["alone", "merged", "weak", "none"]
Where = Literal["input", "model", "output"]
ToleranceKind = Literal["automatic", "configured", "exact", "rounding", "fp16", "int8", "int4", "metrics"]

SCHEMA = 1
EXIT_CODES: dict[Status, int] = {"pass": 0, "fail": 1, "error": 2}


@dataclass(frozen=True)
class Applied:
    """A value passes when |got - want| <= atol + rtol * |want|."""

    kind: ToleranceKind
    rtol: float | None = 0.0
    atol: float | None = 0.0


@dataclass(frozen=True)
class Mismatch:
    """The value that is furthest past its tolerance. The two numbers are None where one is the user's sample data."""

    position: tuple[int, ...]
    expected: float | None = None
    actual: float | None = None


@dataclass(frozen=True)
class Finding:
    stage: Phase
    message: str
    runtime: str | None = None
    step: str | None = None
    sample: str | None = None


@dataclass(frozen=True)
class Output:
    name: str
    status: OutputStatus
    max_abs_error: float | None = None
    error_ratio: float | None = None  # the worst error as a multiple of the tolerance
    tolerance: Applied | None = None
    would_pass: Applied | None = None
    reason: str | None = None
    runtime: str | None = None
    step: str | None = None
    sample: str | None = None
    mismatch: Mismatch | None = None


@dataclass(frozen=True)
class Measured:
    """A task metric, as its mean over the samples."""

    name: str
    value: float | None
    min: float
    status: OutputStatus
    step: str | None = None
    output: str | None = None  # None for the user's own function
    runtime: str | None = None


@dataclass(frozen=True)
class Node:
    name: str
    op_type: str
    provider: str | None = None  # where it ran, in a runtime whose provider may leave nodes to another


@dataclass(frozen=True)
class Source:
    op: str
    name: str | None = None
    file: str | None = None  # relative to the config's folder, or "site-packages/…" in an installed library
    line: int | None = None
    code: str | None = None


@dataclass(frozen=True)
class Op:
    status: OpStatus
    nodes: tuple[Node, ...] = ()
    sources: tuple[Source, ...] = ()  # the one most likely at fault first
    max_abs_error: float | None = None
    error_ratio: float | None = None
    tolerance: Applied | None = None
    would_pass: Applied | None = None
    reason: str | None = None
    layer: Layer | None = None
    next_step: str | None = None
    repro: str | None = None
    runtime: str | None = None
    step: str | None = None
    sample: str | None = None
    evidence: Evidence | None = None  # None only in a report of version 1.0
    within: str | None = None  # for the nodes of a body: "NODE/then_branch", after those that hold NODE in turn
    opset: int | None = None  # the lowest at which a failed op is known to export rightly
    mismatch: Mismatch | None = None
    before: tuple[Node, ...] = ()  # the nodes that feed a failed op
    after: tuple[Node, ...] = ()  # those that read it


@dataclass(frozen=True)
class RuntimeUsed:
    id: str
    name: str
    version: str | None = None
    provider: str | None = None
    options: dict[str, Any] = field(default_factory=dict, hash=False)  # as given, with those that the gate sets


@dataclass(frozen=True)
class Tried:
    """What one file was compared on."""

    samples: int = 0
    sizes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # by axis
    values: tuple[str, ...] = ()  # kinds of them
    left_out: tuple[str, ...] = ()  # for its cost
    step: str | None = None  # whose file it is about


@dataclass(frozen=True)
class Port:
    """An input or an output of a file."""

    name: str
    type: str
    shape: tuple[int | str | None, ...] | None = None  # None where the file does not give the rank
    has_default: bool = False


@dataclass(frozen=True)
class File:
    """The file that ships: the export, or the result of the last step."""

    bytes: int  # with its external data
    opsets: dict[str, int]  # by domain
    ir_version: int
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    metadata: dict[str, str] = field(default_factory=dict)
    op_types: dict[str, int] = field(default_factory=dict)
    multiply_adds: int | None = None  # at the first sample; None where the file did not run on it


@dataclass(frozen=True)
class AppResult:
    """The app's two paths on its cases."""

    cases: int
    differing: int
    where: Where | None = None  # they start to differ
    call: int | None = None  # of the model in a case, from 1


@dataclass(frozen=True)
class Change:
    message: str
    breaking: bool = False


@dataclass(frozen=True)
class ModelResult:
    name: str
    status: Status
    cached: bool = False
    base: str | None = None  # the name in the config, for a variant of a matrix
    python: str | None = None
    seconds: float | None = None
    versions: dict[str, str] = field(default_factory=dict)
    runtimes: tuple[RuntimeUsed, ...] = ()
    coverage: float = 0.0  # the share of nodes, those in bodies too, whose evidence is `alone` or `merged`
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()  # what a user can act on
    background: tuple[str, ...] = ()  # how the verdict came about; only the JSON report has it
    outputs: tuple[Output, ...] = ()
    ops: tuple[Op, ...] = ()
    log: str | None = None  # the file that holds what a failing model printed
    isolation: float | None = None  # the share whose evidence is `alone`; None in a report of version 1.0
    tried: Tried | None = None  # of the last file. None where no sample ran, and in a report of version 1.0
    tried_earlier: tuple[Tried, ...] = ()  # of each file before it
    metrics: tuple[Measured, ...] = ()
    app: AppResult | None = None
    compared_with: str | None = None  # what the file was judged against; None where it was not, and before 1.1
    exporter: str | None = None  # where the framework has several
    exported_at: Source | None = None  # the user's own call of the exporter
    file: File | None = None  # None where none was made, and in a report of version 1.0
    stable_interface: bool = False  # its policy, which `merge` has no config to read from
    unenforced: str | None = None  # why that policy was not enforced
    changes: tuple[Change, ...] = ()  # against the baseline, the breaking ones first


@dataclass(frozen=True)
class Shard:
    index: int  # from 1
    count: int
    config: str  # a digest of what all shards together were asked to check
    selected: tuple[str, ...] = ()  # the models of all shards, in the config's order


@dataclass(frozen=True)
class Baseline:
    """The earlier report that the models' `changes` are against."""

    commit: str | None = None
    compared: int = 0  # the models whose files both reports describe
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    models: tuple[ModelResult, ...]
    findings: tuple[Finding, ...] = ()  # why the run as a whole has no verdict, such as a bad config
    folder: str = "."  # the config's folder, from the root of the repository
    version: str | None = None  # the gate's
    shard: Shard | None = None  # set where this is one part of a verdict, for `merge`
    commit: str | None = None  # the one that was judged, where a CI system names it
    baseline: Baseline | None = None
    selection: tuple[str, ...] = ()  # the patterns of --model
    base_commit: str | None = None  # in the action, for a pull request: the commit that it was applied to
    fix: str | None = None  # in the action: the diff that `onnx-gate fix` has verified

    @property
    def status(self) -> Status:
        statuses = {model.status for model in self.models}
        if self.findings or statuses - {"pass", "fail"}:
            return "error"
        return "fail" if "fail" in statuses else "pass"


def results_of(name: str, results: Sequence[ModelResult]) -> list[ModelResult]:
    """Of the config's model of that name. A command has one for each file."""
    return [each for each in results if each.name == name or (each.base and each.name.rpartition("/")[0] == name)]
