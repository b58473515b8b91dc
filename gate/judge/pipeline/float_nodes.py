"""When a lossy step fails, look for a few nodes to leave in float. Only options that have passed are advised."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gate.judge.check import RuntimeCheck
from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph
from gate.judge.observe import quantized
from gate.judge.observe.op import FileOp
from gate.judge.stop import Stop
from gate.model.plan import Step

OPTIONS = {"int8": "nodes_to_exclude", "int8-static": "nodes_to_exclude", "fp16": "node_block_list"}
MOST_CONVERSIONS = 6  # each costs about as much as judging the step did
SHARE_OF_TIMEOUT = 0.5  # by then the search must have ended, so that advice never costs the verdict
MOST_NODES = 32  # a longer list is no remedy: the model wants another conversion


class Attempt(NamedTuple):
    checks: Sequence[RuntimeCheck]
    has_passed: bool


@dataclass
class Finder:
    step: Step
    before: Graph
    attempt: Callable[[Step], Attempt]  # converts and judges; raises Stop
    seconds_each: float  # that a conversion may be expected to take, with its judging
    deadline: float  # by time.monotonic
    conversions: int = 0

    @property
    def _may_go_on(self) -> bool:
        return self.conversions < MOST_CONVERSIONS and time.monotonic() + self.seconds_each < self.deadline

    def advice(self, checks: Sequence[RuntimeCheck]) -> str | None:
        """`checks` are those of the step as it is configured."""
        try:
            names = self._grow(checks)
        except Stop:
            return None
        if not names:
            return None
        options = json.dumps(self._leaving_out(self._shrink(names)).options)
        return f"{self.step.id} was converted again, and passes with options: {options}"

    def _grow(self, checks: Sequence[RuntimeCheck]) -> list[str]:
        names: list[str] = []
        computing = [node for node in self.before.nodes if node.op_type != "Constant"]
        while self._may_go_on:
            more = self._suspects(checks, names)
            names = names + more
            if not more or len(names) > MOST_NODES or len(names) >= len(computing):
                break
            checks, has_passed = self._try(names)
            if has_passed:
                return names
        return []

    def _shrink(self, names: list[str]) -> list[str]:
        """With the conversions that are left. The last to be added was needed, or the search would have ended."""
        for name in names[:-1]:
            if not self._may_go_on:
                break
            fewer = [each for each in names if each != name]
            try:
                if self._try(fewer).has_passed:
                    names = fewer
            except Stop:
                continue
        return names

    def _try(self, names: list[str]) -> Attempt:
        self.conversions += 1
        return self.attempt(self._leaving_out(names))

    def _leaving_out(self, names: list[str]) -> Step:
        key = OPTIONS[self.step.name]
        options: dict[str, Any] = {**self.step.options, key: [*(self.step.options.get(key) or ()), *names]}
        return replace(self.step, options=options)

    def _suspects(self, checks: Sequence[RuntimeCheck], tried: list[str]) -> list[str]:
        """The failed ops, then their neighbours. Where only outputs fail, twice as many of the ops that lose most."""
        taken = {*tried, *(self.step.options.get(OPTIONS[self.step.name]) or ())}

        def new(indices: list[int]) -> list[str]:
            names = (self.before.label(index).name for index in indices)
            return [name for name in dict.fromkeys(names) if name not in taken]

        ops = [each for check in checks for each in check.ops]
        failed = [each for each in ops if each.verdict.status == "fail"]
        if failed:
            return list(dict.fromkeys(name for each in failed for name in new(_own(each)) or new(self._readers(each))))
        lossy = sorted((each for each in ops if _loss(each)), key=_loss, reverse=True)
        return new([index for each in lossy for index in _own(each)])[: max(1, len(tried))]

    def _readers(self, judged: FileOp) -> list[int]:
        """A tensor is rounded for the nodes that read it too."""
        alignment = judged.aligned.alignment
        tensors = {alignment.pairs[name].tensor for name in judged.op.region.results if name in alignment.pairs}
        named = {**alignment.trace.hints, **alignment.trace.inputs}
        names = [name for name, tensor in named.items() if tensor in tensors]
        readers = [index for name in names for index in self.before.consumers.get(name, ())]
        return [index for index in readers if self.before.nodes[index].op_type not in op_kinds.SHAPE_ONLY]


def _own(judged: FileOp) -> list[int]:
    return quantized.original_nodes(judged.aligned, judged.op.region)


def _loss(judged: FileOp) -> float:
    found = judged.verdict.difference
    if found.kind == "fp16":
        return found.ratio or 0.0
    return found.loss or 0.0
