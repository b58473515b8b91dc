"""What a source writes down while it runs: its ops in order, and the tensors between them."""

from __future__ import annotations

import itertools
from typing import Sequence

from .protocol import OpSource, Recorded, RecordedOp, RecordedRead, RecordedTensor, Ref

_keys = itertools.count()


class Recording:
    def __init__(self) -> None:
        self.key = next(_keys)
        self.clear()

    def clear(self) -> None:
        self.tensors: list[RecordedTensor] = []
        self.ops: list[RecordedOp] = []
        self.inputs: dict[str, int] = {}
        self.outputs: list[int] = []
        self.reads: list[RecordedRead] = []
        self.notes: list[str] = []

    def tensor(self, value: Ref, hint: str | None = None) -> int:
        """`hint` is the name that the export probably gives it. A `value` of None is one that is not known."""
        self.tensors.append({"value": value, "hint": hint})
        return len(self.tensors) - 1

    def op(
        self,
        source: OpSource,
        inputs: Sequence[int],
        outputs: Sequence[int],
        *,
        random: bool = False,
        unordered: bool = False,
        view: bool = False,
        reads_sizes: bool = False,
        picks_first: bool = False,
        opaque: bool = False,
    ) -> int:
        """See `RecordedOp`."""
        self.ops.append(
            {
                "source": source,
                "inputs": list(inputs),
                "outputs": list(outputs),
                "random": random,
                "unordered": unordered,
                "view": view,
                "reads_sizes": reads_sizes,
                "picks_first": picks_first,
                "opaque": opaque,
            }
        )
        return len(self.ops) - 1

    def as_message(self) -> Recorded:
        return {
            "key": self.key,
            "tensors": self.tensors,
            "ops": self.ops,
            "inputs": self.inputs,
            "outputs": self.outputs,
            "reads": self.reads,
            "notes": self.notes,
        }
