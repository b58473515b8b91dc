"""What a config asks for, after defaults and matrices are resolved. Paths are relative to `Plan.folder`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gate.model.patterns import any_matches

Budget = Literal["fp16", "int8"]
Search = Literal["quick", "thorough", "off"]


@dataclass(frozen=True)
class Input:
    shape: tuple[int | str, ...]
    dtype: str = "float32"
    range: tuple[float | int, ...] | None = None
    values: tuple[Any, ...] | None = None
    value: Any = None
    padding: Literal["right", "left", "both"] | None = None
    unsaid: tuple[str, ...] = ()  # of `shape` and `dtype`, those that a command's own export gives


@dataclass(frozen=True)
class Export:
    exporter: str | None = None
    opset: int | None = None
    options: dict[str, Any] = field(default_factory=dict)
    call: str | None = None


@dataclass(frozen=True)
class Bound:
    rtol: float = 0.0
    atol: float = 0.0


@dataclass(frozen=True)
class Metric:
    min: float
    name: str | None = None  # a built-in one; otherwise `call`
    output: str | None = None  # None is each of them
    call: str | None = None


@dataclass(frozen=True)
class Tolerance:
    every_output: Bound | None = None
    outputs: dict[str, Bound] = field(default_factory=dict)
    ops: dict[str, Bound] = field(default_factory=dict)
    budget: Budget | None = None
    masks: dict[str, str] = field(default_factory=dict)  # an output's name to an input's
    metrics: tuple[Metric, ...] = ()


@dataclass(frozen=True)
class Step:
    name: str
    id: str
    opset: int | None = None
    call: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    tolerance: Tolerance = Tolerance()


@dataclass(frozen=True)
class Runtime:
    name: str = "onnxruntime"
    id: str = "onnxruntime"
    environment: str | None = None
    provider: str | None = None
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    libraries: tuple[str, ...] = ()


@dataclass(frozen=True)
class App:
    original: str
    shipped: str
    cases: str  # a glob, or a callable


@dataclass(frozen=True)
class KnownFailure:
    op: str
    reason: str
    runtime: str | None = None
    when: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    max_error: float | None = None
    at: str | None = None  # FILE or FILE:LINE
    code: str | None = None  # the text of that line
    is_recorded: bool = False  # by `accept`. It then holds only in `step`, and need not match anything
    step: str | None = None


@dataclass(frozen=True)
class Policy:
    allow_ops: tuple[str, ...] | None = None
    deny_ops: tuple[str, ...] = ()
    max_opset: int | None = None
    max_size: int | None = None
    min_coverage: float | None = None
    stable_interface: bool = False


@dataclass(frozen=True)
class Live:
    """Where the process that has called `onnx_gate.check` waits with its model."""

    port: int  # on the loopback address
    key: str
    model_type: str


@dataclass(frozen=True)
class Model:
    name: str
    source: str = ""  # may be empty where there is a `command`
    command: tuple[str, ...] = ()
    base: str | None = None  # the name in the config, for a variant of a matrix
    adapter: str | None = None
    args: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Input] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    dims: dict[str, tuple[int, ...]] = field(default_factory=dict)
    samples: str | None = None
    app: App | None = None
    outputs: tuple[str | None, ...] | None = None
    export: Export = Export()
    exported: str | None = None
    steps: tuple[Step, ...] = ()
    runtimes: tuple[Runtime, ...] = (Runtime(),)
    environment: str | None = None
    tolerance: Tolerance = Tolerance()
    known_failures: tuple[KnownFailure, ...] = ()
    policy: Policy = Policy()
    watch: tuple[str, ...] = ()
    cache: bool = True
    seed: int = 0
    timeout: float = 900.0
    search: Search = "quick"
    files: "tuple[FileEntry, ...]" = ()  # of a command
    skip: str | None = None  # why a file of a command is not judged
    live: Live | None = None  # in place of a source that is built

    @property
    def with_entries(self) -> "list[Model]":
        """Itself, and what each entry under `files` makes of it."""
        return [self, *(entry.model for entry in self.files)]

    def entries_for(self, names: Sequence[str]) -> "list[FileEntry]":
        """Those under `files` that match a file of these names. One that spells it out comes last, and wins."""
        matching = [entry for entry in self.files if any_matches([entry.pattern], names)]
        return sorted(matching, key=lambda entry: entry.pattern in names)

    def for_file(self, names: Sequence[str]) -> "Model":
        model = replace(self, files=())
        for entry in self.entries_for(names):
            model = replace(model, **{key: getattr(entry.model, key) for key in entry.keys})
        return model

    @property
    def callables(self) -> list[str]:
        """Every `where:name` of the user's code that runs in the source's interpreter."""
        named = [self.source, self.adapter, self.samples, self.export.call]
        if self.app:
            named += [self.app.original, self.app.shipped, self.app.cases]
        return [text for text in named if text and is_callable(text)]

    @property
    def data(self) -> list[str]:
        """The globs and callables that give the user's own data."""
        return [text for text in (self.samples, self.app and self.app.cases) if text]

    @property
    def metric_calls(self) -> list[str]:
        tolerances = [self.tolerance, *(step.tolerance for step in self.steps)]
        return [metric.call for tolerance in tolerances for metric in tolerance.metrics if metric.call]


@dataclass(frozen=True)
class FileEntry:
    pattern: str
    keys: tuple[str, ...]  # those that it sets
    model: Model  # the command's, with these keys merged in


@dataclass(frozen=True)
class Environment:
    python: str | None = None
    requirements: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Plan:
    folder: str
    models: tuple[Model, ...]
    python: str | None = None
    environments: dict[str, Environment] = field(default_factory=dict)


def is_callable(text: str) -> bool:
    where, _, name = text.rpartition(":")
    return bool(where) and all(part.isidentifier() for part in name.split("."))
