"""`onnx-gate.accepted.yaml`: the failed ops that `onnx-gate accept` has recorded."""

import os
import tokenize
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import yaml

from gate.config import document, kinds, limits
from gate.config.document import Invalid
from gate.config.keys import PATH, TEXT
from gate.config.load import listed
from gate.errors import GateError
from gate.model.plan import KnownFailure, Model

NAME = "onnx-gate.accepted.yaml"
LONGEST_CODE = 200  # a report has only so much of a line
HEADER = "# Written by `onnx-gate accept`. Delete an entry to have its op fail again.\n"


@dataclass(frozen=True)
class Accepted:
    model: str
    op: str
    reason: str
    file: str | None = None
    code: str | None = None  # the text of its line
    occurrence: int = 1  # among the lines of that file with that text
    step: str | None = None
    runtime: str | None = None
    max_error: float | None = None


ENTRY = kinds.record(
    {
        **dict.fromkeys(("model", "op", "reason", "code", "step", "runtime"), (TEXT, "")),
        "file": (PATH, ""),
        "occurrence": (kinds.number(1, whole=True), ""),
        "max_error": (kinds.number(0), ""),
    },
    Accepted,
    ["model", "op", "reason"],
)
FILE = kinds.record({"accepted": (kinds.list_of(ENTRY), "")}, dict)


def read(folder: str) -> list[Accepted]:
    """Raises GateError."""
    path = os.path.join(folder, NAME)
    try:
        with open(path, "rb") as file:
            data = file.read(limits.CONFIG_BYTES + 1)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise GateError(f"cannot read {path}: {error.strerror}.") from None
    try:
        if len(data) > limits.CONFIG_BYTES:
            raise Invalid((1, f"it is larger than the limit of {limits.CONFIG_BYTES:,} bytes."))
        if not any(line.strip() and not line.lstrip().startswith(b"#") for line in data.splitlines()):
            return []
        root, problems = document.read(data)
        if problems:
            raise Invalid(*problems)
        return list(FILE.parse(root, "").get("accepted", ()))
    except Invalid as invalid:
        raise GateError(listed(list(invalid.problems), path)) from None


def render(entries: Sequence[Accepted]) -> str:
    defaults = asdict(Accepted("", "", ""))
    plain = [
        {key: value for key, value in asdict(entry).items() if value != defaults[key]} for entry in _in_order(entries)
    ]
    return HEADER + yaml.safe_dump({"accepted": plain}, sort_keys=False, allow_unicode=True, width=1000)


def lines_with(code: str, file: str, folder: str) -> list[int]:
    """Nothing for a file that the repository does not hold."""
    try:
        with tokenize.open(os.path.join(folder, file)) as source:
            return [number for number, line in enumerate(source, 1) if line.strip()[:LONGEST_CODE].strip() == code]
    except (OSError, SyntaxError, UnicodeError):
        return []


def as_known_failure(entry: Accepted, folder: str) -> KnownFailure:
    """At the line where its code is now."""
    at = entry.file
    lines = lines_with(entry.code, entry.file, folder) if entry.file and entry.code else []
    if len(lines) > 1:
        at = f"{entry.file}:{lines[min(entry.occurrence, len(lines)) - 1]}"
    return KnownFailure(entry.op, entry.reason, entry.runtime, {}, entry.max_error, at, entry.code, True, entry.step)


def applied(model: Model, entries: Sequence[Accepted], folder: str) -> Model:
    """The model with its own entries among its known failures."""
    own = tuple(as_known_failure(entry, folder) for entry in _in_order(entries) if entry.model == model.name)
    if not own:
        return model

    def with_own(each: Model) -> Model:
        return replace(each, known_failures=(*each.known_failures, *own))

    return replace(with_own(model), files=tuple(replace(each, model=with_own(each.model)) for each in model.files))


def _in_order(entries: Sequence[Accepted]) -> list[Accepted]:
    """One that keeps the diff of a pull request small, and the cache's key steady."""
    return sorted(entries, key=lambda entry: (entry.model, entry.file or "", entry.code or "", repr(entry)))
