"""Every message between the gate's processes. Each is one line of JSON; large tensors are files that it names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Dict, Generic, List, Literal, Optional, TypedDict, TypeVar

Json = Dict[str, Any]  # only for what is the user's own, such as options, or a dumped dataclass
Request = TypeVar("Request")
Reply = TypeVar("Reply")


@dataclass(frozen=True)
class Call(Generic[Request, Reply]):
    """`name` is `service.method`. The method takes the request as its one argument, and returns the reply."""

    name: str


class Empty(TypedDict):
    pass


# Values


class Stored(TypedDict, total=False):
    """A tensor has `dtype`, `shape`, and one of `data`, `items` and `path`. A sequence has only `sequence`."""

    dtype: str
    shape: list[int]
    data: str  # base64
    items: list[str]
    path: str
    offset: int
    sequence: list[Stored | None]


Ref = Optional[Stored]  # None is an empty optional, or a value that is not known
Feed = Dict[str, Ref]
Axes = Dict[str, List[Optional[str]]]  # for each input and axis, the name of a dynamic one


# Places in the user's code, and errors


class Place(TypedDict, total=False):
    file: str | None  # from the config's folder; in a library, from `site-packages/`
    line: int | None
    code: str | None


class OpSource(Place, total=False):
    op: str
    name: str | None  # a module path, a symbol or a pipeline step


# Whose fault an error is. Only `model` leaves a verdict.
Fault = Literal["model", "config", "environment", "disk", "gate"]
ExportLayer = Literal["capture", "translation"]


class Error(TypedDict):
    kind: Fault
    message: str
    frames: list[Place]  # innermost first
    sources: list[OpSource]  # the ops that an exporter's error is about
    layer: ExportLayer | None


class Progress(TypedDict):
    stage: str
    text: str


class Deadline(TypedDict):
    """Sent before any call: dump the stack to that file once the time is up."""

    timeout: float
    stack_file: str


class Envelope(TypedDict):
    call: str
    request: Any


class Answer(TypedDict, total=False):
    """Any number of `event` lines, then one with `result` or `error`."""

    event: Progress
    result: Any
    error: Error


# A recording of one run of the original


class RecordedTensor(TypedDict):
    value: Ref
    hint: str | None  # the name that the export probably gives it


class RecordedOp(TypedDict):
    source: OpSource
    inputs: list[int]  # weights are not among them
    outputs: list[int]
    random: bool
    unordered: bool  # the order of its results is undefined
    view: bool  # it computes nothing
    reads_sizes: bool  # of its inputs, and none of their values
    picks_first: bool  # among tied scores, its choice is defined
    opaque: bool  # it stands for any number of ops that could not be recorded one by one


# What Python took from a tensor: a truth value, numbers, the whole array for another library, or only its length.
ReadKind = Literal["branch", "number", "array", "length"]


class RecordedRead(TypedDict):
    """Tracing freezes what Python reads from a tensor."""

    source: OpSource
    kind: ReadKind
    ops: int  # how many came before


class StateWrite(TypedDict):
    """The run changed something in the model that a later run's result depends on."""

    source: OpSource
    state: str  # its path, such as `encoder.queue`


class Recorded(TypedDict):
    key: int  # names it in a `Replay`
    tensors: list[RecordedTensor]
    ops: list[RecordedOp]
    inputs: dict[str, int]
    outputs: list[int]
    reads: list[RecordedRead]
    notes: list[str]  # why an op is opaque


class PathEvent(OpSource):
    """A line of the model that was run, or an op, which also has `op`."""

    ops: int  # how many came before


# The source

# References to what `onnx_gate.check` was given. Its functions have such references too.
LIVE = "onnx_gate"
LIVE_MODEL, LIVE_EXAMPLE = f"{LIVE}:model", f"{LIVE}:args"


class SourceStart(TypedDict):
    folder: str
    root: str
    scratch: str
    seed: int


class Build(TypedDict):
    reference: str
    is_file: bool
    adapter: str | None  # the user's own
    args: Json
    options: Json  # the exporter's
    constants: Json


class DeclaredInput(TypedDict, total=False):
    shape: list[int | str]
    dtype: str
    range: list[int]


class Column(TypedDict, total=False):
    """What a fitted model tells of one column of its table."""

    position: int  # among the columns of all inputs, in their order
    name: str
    values: list[Any]  # its categories
    rare: list[Any]  # other values that the model takes: an unseen category, or a marker for a gap
    words: list[str]  # the vocabulary of a text
    takes_nan: bool
    center: float
    spread: float


class Remedies(TypedDict, total=False):
    """Next steps in the framework's own words. The judge has general ones for those that are left out."""

    branch: str  # the export holds only one of the paths that Python takes
    read: str  # it froze a value that Python took from a tensor
    size: str  # it froze a size
    optimizer: str  # it is right with the exporter's optimizer off


class Description(TypedDict, total=False):
    framework: str
    inputs: dict[str, DeclaredInput]
    fitted_on: list[Column]
    columns: list[str]  # of the table that it was fitted on
    takes_matrix: bool  # its exporter wants those as one input
    outputs: list[str]
    notes: list[str]
    lenient: bool  # floats compare at the export's precision, and [N] equals [N, 1]
    parameters: list[str]  # of a module's `forward`
    weight_bytes: int
    image_size: list[int]  # the height and width that it was made for
    path: str  # the file of an ONNX source
    remedies: Remedies
    exporter: str  # the default, where the framework has several


class Samples(TypedDict):
    reference: str  # file.py:callable
    stored: Feed | str | None  # in its place, one file: as the judge has read it, or its name
    names: list[str]  # of the inputs, where the config gives them
    declared: list[str]  # the same, as the source or its file has them


class Sampled(TypedDict):
    feeds: list[Feed]
    notes: list[str]


class WithFeed(TypedDict):
    feed: Feed


class Draw(WithFeed):
    draw: int  # random ops draw anew for each number


class MeasureRounding(WithFeed):
    ops: list[int] | None  # None is the whole model
    tensors: list[int]
    rounds: int


class Replay(TypedDict):
    """Call these ops of a recording again, with `values` in place of the tensors `given`."""

    recording: int
    ops: list[int]
    given: list[int]
    values: list[Ref]
    wanted: list[int]
    draw: int  # random ops draw anew for each number


class OfRecording(TypedDict):
    recording: int


class WeightSums(TypedDict):
    op: int
    shape: list[int]
    rows: Ref  # a checksum of each


class Attempt(TypedDict):
    """Samples of the search, which the original may well reject."""

    feeds: list[Feed]
    most_ops: int  # in one run
    watched: Feed | None  # on which to collect `Uses`, with all numbers


class InputUse(TypedDict, total=False):
    """How a model uses one input."""

    rows: int  # of the smallest table that it indexes
    rows_by_column: list[list[int]]  # where its columns index tables of their own: a column, and those rows
    is_of_weights: bool  # that table is a parameter, so its size is fixed
    must_differ: bool  # it says where to write, so no index may repeat
    offsets_into: int  # it cuts a tensor of this size into bags
    has_last_offset: bool
    lengths_of: int  # it holds lengths along an axis of this size
    mask_keeps: int  # it is used as a mask would be, and this value lets data through
    masks_scores: bool  # in an attention
    takes_nan: bool
    compared: list[float]  # the numbers that its values are compared with, bounded by or wrapped at


class Uses(TypedDict):
    inputs: dict[str, InputUse]
    limits: list[list[int]]  # a size, or 0 for any, and a number that it is compared with, divided by or cut at
    bounds: list[list[float]]  # of a tensor inside the model: a bound, and the largest magnitude below it


class Attempted(TypedDict):
    outputs: list[list[Ref] | None]
    uses: Uses | None


class TreeRow(TypedDict):
    """One row of what a recorded op was given."""

    recording: int
    op: int
    row: int


class Split(TypedDict):
    feature: int
    threshold: float | None  # None for one on categories
    rule: str  # in words, such as `x[2] <= 0.5, with 0 as missing`


class TreePath(TypedDict):
    """The way of a row through one tree."""

    splits: list[Split]
    leaf: int
    value: float | None  # None for a leaf that holds several
    is_linear: bool  # the leaf holds a linear model, for which `value` is a stand-in


class Export(TypedDict):
    path: str
    feed: Feed
    axes: Axes
    outputs: list[str | None]  # None drops that output
    exporter: str | None
    opset: int | None
    options: Json
    call: str | None  # the user's own export code
    unoptimized: bool  # turn the exporter's optimizer off


ORDERINGS = ("gt", "ge", "lt", "le", "greater", "greater_equal", "less", "less_equal")  # as torch calls them
FROZEN_CONDITION = "Tensor.bool"  # the op of a frozen value that only chose a path, as in an `assert`


class Exported(TypedDict):
    path: str
    frozen: list[OpSource]  # the lines at which the tracer warns that it froze a value
    opset: int | None  # the one that was asked for, in `opset` or among the options
    optimized: bool  # an export with `unoptimized` would be another


class Score(TypedDict):
    """For a metric of the user's own. The outputs go by their names in the report."""

    call: str
    got: Feed
    want: Feed
    sample: Feed


class UserStep(TypedDict):
    call: str
    source: str
    target: str
    options: Json


class Threshold(TypedDict):
    """A number that a line of the model compares a tensor with, and the one to take its place."""

    source: OpSource
    old: float
    new: float


class AsExporting(TypedDict):
    """A run in which the model is told that it is being exported, whenever it asks."""

    outputs: list[Ref]
    asked: list[OpSource]  # where it did; the `op` is the function that it called


AS_EXPORTING: Call[WithFeed, AsExporting | None] = Call("source.run_as_exporting")
MOVE_THRESHOLDS: Call[list[Threshold], bool | None] = Call("source.move_thresholds")  # the reply is whether it can
SOURCE_START: Call[SourceStart, None] = Call("source.start")
BUILD: Call[Build, Description] = Call("source.build")
SAMPLES: Call[Samples, Sampled] = Call("source.samples")
RUN_SOURCE: Call[WithFeed, list[Ref]] = Call("source.run")
RECORD: Call[WithFeed, Recorded] = Call("source.record")
EXPORT: Call[Export, Exported] = Call("source.export")
VERSIONS: Call[Empty, dict[str, str]] = Call("source.versions")
USER_STEP: Call[UserStep, list[Feed]] = Call("source.convert")  # the reply is what it has calibrated on
START_ATTEMPT: Call[Attempt, None] = Call("source.start_attempt")
ATTEMPT: Call[Attempt, Attempted] = Call("source.attempt")
WEIGHTS: Call[OfRecording, list[WeightSums] | None] = Call("source.weights")
SCORE: Call[Score, float | None] = Call("source.score")
# A source need not answer these, and the reply is then None.
OUTPUT_KEYS: Call[Empty, list[str | None] | None] = Call("source.output_keys")
USES: Call[WithFeed, Uses | None] = Call("source.uses")
ROUNDING: Call[MeasureRounding, list[Ref] | None] = Call("source.rounding")
PATH: Call[WithFeed, list[PathEvent] | None] = Call("source.path")
REPLAY: Call[Replay, list[Ref] | None] = Call("source.replay")
DRAW: Call[Draw, list[Ref] | None] = Call("source.draw")
STATE_WRITES: Call[WithFeed, list[StateWrite] | None] = Call("source.state_writes")
TREE_PATHS: Call[TreeRow, list[TreePath] | None] = Call("source.tree_paths")
RUN_CAPTURED: Call[WithFeed, list[Ref] | None] = Call("source.run_captured")


# An app


class AppStart(SourceStart):
    original: str
    shipped: str
    cases: str | list[str]  # a callable, or the cases themselves


class FileUnderTest(TypedDict):
    path: str
    twins: list[str]  # other files that count as it
    data: list[str]  # the names of its external data


class AppStarted(TypedDict):
    cases: int
    takes_path: bool  # `shipped` has the parameter `model`


class RunShipped(TypedDict):
    case: int
    file: FileUnderTest
    pins: list[Feed]  # for each call in turn, outputs to hand to the app in place of the session's


class ModelCall(TypedDict):
    model: int  # equal for the calls of one object
    inputs: Feed
    outputs: Feed  # empty where it raised


class AppRun(TypedDict):
    """Of one function on one case."""

    case: Feed  # its values, to keep them out of messages
    result: Feed  # by their places in what it returned
    error: Error | None
    calls: list[ModelCall]
    has_used: bool  # this process has run the file under test, or onnxruntime has refused it
    others: list[str]  # the other files that have been run


APP_START: Call[AppStart, AppStarted] = Call("app.start")
RUN_ORIGINAL: Call[int, AppRun] = Call("app.run_original")
RUN_SHIPPED: Call[RunShipped, AppRun] = Call("app.run_shipped")


# A runtime


class RuntimeStart(TypedDict):
    name: str
    provider: str | None
    threads: int
    scratch: str
    options: Json
    libraries: list[str]
    folder: str  # the config's
    seed: int


class Kernel(TypedDict):
    """A node as a session ran it. A provider that fuses nodes gives them a name of its own."""

    name: str
    provider: str


class RuntimeDescription(TypedDict):
    version: str
    provider: str
    options: Json  # as given, with those that the gate sets
    falls_back: bool  # what the provider does not take runs in another, so its sessions answer `KERNELS`
    generic: bool  # it takes weights as inputs, and inputs without shapes, so nodes that are alike share a session


class SessionKey(TypedDict):
    key: int


class Load(SessionKey):
    path: str | None
    data: str  # without a path, the model in base64
    optimize: bool


class RunSession(SessionKey):
    feed: Feed


class Unpack(TypedDict):
    path: str  # of an .ort file
    target: str


RUNTIME_START: Call[RuntimeStart, RuntimeDescription] = Call("runtime.start")
LOAD: Call[Load, None] = Call("runtime.load")
UNPACK: Call[Unpack, None] = Call("runtime.unpack")
RUN_SESSION: Call[RunSession, list[Ref]] = Call("runtime.run")
KERNELS: Call[SessionKey, list[Kernel] | None] = Call("runtime.kernels")
DROP: Call[SessionKey, None] = Call("runtime.drop")


# Built-in steps, the journal of reads, and the judge


class BuiltInStep(TypedDict):
    name: str
    source: str
    target: str
    options: Json
    samples: list[Feed]  # to calibrate on


class Follow(TypedDict):
    path: str | None  # None where the verdict is not to be cached


class Judge(TypedDict):
    job: Json  # a dumped Job; the reply has a dumped ModelResult, or for a command one for each file


STEP: Call[BuiltInStep, None] = Call("step.convert")
FOLLOW: Call[Follow, None] = Call("journal.follow")
SETTLE: Call[Empty, None] = Call("journal.settle")
JUDGE: Call[Judge, list[Json]] = Call("judge.judge")
