"""What the judge, the launcher and the command's processes tell each other."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from ..protocol import Call, DeclaredInput, Description, Error, Json, OpSource, Ref, WithFeed

SETTINGS = "settings.json"  # beside the copy of sitecustomize.py
MODEL_SUFFIXES = (".onnx", ".ort")
FileEvent = Literal[
    "read",
    "wrote",
    "exported",
    "calibrated",  # the file holds one batch
    "named",  # in the arguments of a program that the command started
    "claimed",  # by the judge, for a file that another program wrote
    "ended",  # the job will claim no more
]


class Settings(TypedDict):
    worker: str  # the folder of this package's parent
    prefix: str  # of the project's interpreter
    folder: str
    root: str
    scratch: str
    seed: int
    address: Any  # the judge's: the name of a Unix socket, or a host and a port
    key: str  # only who can read the scratch folder may call there
    events: str  # a file of JSON lines: a FileEvent, a path, and the id of the running test
    journal: str | None
    stack_file: str


class Start(TypedDict):
    words: list[str]
    timeout: float
    settings: Settings


class AxisBound(TypedDict, total=False):
    """The sizes that an exporter's call allows an axis."""

    least: int
    most: int
    step: int


class Leaf(TypedDict):
    """A tensor or a number among the arguments of an exporter's call, in the order in which it flattens them."""

    place: str  # in the model's arguments
    name: str | None  # in the file, where the call says so
    value: Ref
    tensor: int  # the same for two leaves that are one tensor
    is_number: bool
    may_be_dropped: bool  # by the exporter
    axes: dict[str, str]  # those that the call makes dynamic, by position


class Caught(TypedDict, total=False):
    """The first line of a visit. It has `error` where the exporter raised, and nothing follows then."""

    key: str
    python: str
    model: str  # the same for all exports of one object
    model_type: str
    test: str | None  # the id of the running test
    target: str | None  # the path that the call was given
    called_at: OpSource  # the innermost line of the repository that led to the call
    exporter: str | None  # where the framework has several
    replaces: str  # the `path` of an earlier visit, whose program has now been given other weights
    path: str  # holds what the exporter made
    is_in_memory: bool  # `path` is our own copy of it
    comparable: str  # the same without the outputs that the original has no counterpart for
    leaves: list[Leaf]
    parameters: list[str]  # of the model's `forward`
    options: Json  # the exporter's, where they change what the file computes
    inputs: dict[str, DeclaredInput]  # where the call has only their types, and the file does not tell all
    bounds: list[dict[str, AxisBound]]  # for each leaf that is a tensor, by the position of an axis
    frozen: list[OpSource]
    optimized: bool
    has_own_order: bool  # the exporter names and orders the outputs as it likes
    error: Error


class Bind(TypedDict):
    names: list[str | None]  # for each leaf, its name in a feed; None keeps the example's value
    scratch: str  # the folder for the model's answers


class MissedWeight(TypedDict):
    """A weight that a lenient load has missed, and that nothing has changed since."""

    name: str
    unused: str  # the key of a tensor of its shape, which that load left unused
    source: OpSource  # the line of the load


RUN_COMMAND: Call[Start, int] = Call("command.run")  # the reply is its exit status, negative for a signal
BIND: Call[Bind, Description] = Call("source.bind")
MISSED_WEIGHTS: Call[WithFeed, list[MissedWeight]] = Call("source.missed_weights")
