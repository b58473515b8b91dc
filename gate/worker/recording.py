"""What a source writes down while it runs: its ops in order, and the tensors between them."""

from __future__ import annotations

from typing import Any, Sequence

from .frames import Json
from .values import Ref


class Recording:
    def __init__(self) -> None:
        self.tensors: list[Json] = []
        self.ops: list[Json] = []
        self.inputs: dict[str, int] = {}
        self.outputs: list[int] = []
        # Where Python took a tensor's `contents` or length, which tracing freezes; each with the `ops` before it.
        self.reads: list[Json] = []

    def tensor(self, value: Ref, hint: str | None = None) -> int:
        """`hint` is the name that the export probably gives it. A `value` of None is one that is not known."""
        self.tensors.append({"value": value, "hint": hint})
        return len(self.tensors) - 1

    def op(self, source: Json, inputs: Sequence[int], outputs: Sequence[int], **traits: Any) -> int:
        """`source` has `op`, and `name`, `file`, `line` and `code` where known. Weights are not among `inputs`.

        Traits: `random`, `unordered` (the order of its results is undefined), `view` (it computes nothing).
        """
        self.ops.append({"source": source, "inputs": list(inputs), "outputs": list(outputs), **traits})
        return len(self.ops) - 1

    def as_json(self) -> Json:
        return dict(vars(self))
