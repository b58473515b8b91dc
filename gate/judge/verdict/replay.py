"""Run one op again on both sides, apart from the model: on made-up values, or for many random draws."""

import math
from collections import ChainMap
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gate.judge.align.regions import Region
from gate.judge.execute.original import Draws, Given
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import files, op_kinds
from gate.judge.graph.refs import cast, dtype_of, is_scalar, shape_of, size_of
from gate.judge.numerics.compare import Difference, compare, worst
from gate.judge.verdict import alone, made_up
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import MadeUp
from gate.judge.verdict.variation import Variation
from gate.worker import values
from gate.worker.protocol import Feed, Ref

MOST_NODES = MOST_OPS = 96
MOST_ELEMENTS = 1 << 22  # of one tensor


class Replayed(NamedTuple):
    known: Mapping[str, Ref]  # what the nodes read and made
    difference: Difference
    values: MadeUp


@dataclass(frozen=True)
class Replay:
    aligned: Aligned
    region: Region
    ops: list[int]
    given: dict[str, int]  # the paired tensors that the nodes read, and that vary
    aliases: dict[int, int]  # what the ops read, to the one of `given` that has its value

    @property
    def wanted(self) -> list[int]:
        return [self.aligned.alignment.pairs[name].tensor for name in self.region.results]

    def in_original(self, given: Given, draws: int = 1) -> Draws | None:
        given = {**given, **{alias: given[tensor] for alias, tensor in self.aliases.items() if tensor in given}}
        trace = self.aligned.alignment.trace
        if not self.ops:  # the nodes only hand a value on
            return [[given.get(tensor, trace.values[tensor]) for tensor in self.wanted]]
        return self.aligned.candidate.baseline.original.replay(trace, self.ops, given, self.wanted, draws)

    def in_export(self, given: Given) -> Mapping[str, Ref]:
        """Raises RunFailure."""
        alignment = self.aligned.alignment
        known: ChainMap[str, Ref] = ChainMap(self._changed(given), alignment.fed)  # type: ignore[arg-type]
        return known.new_child(self.aligned.runner.run_each(alignment.graph, self.region.nodes, known))

    def _changed(self, given: Given) -> Feed:
        return {name: self._as_fed(name, given[tensor]) for name, tensor in self.given.items() if tensor in given}

    def _as_fed(self, name: str, ref: Ref) -> Ref:
        alignment = self.aligned.alignment
        fed, store = alignment.fed[name], alignment.graph.store
        if dtype_of(fed) != dtype_of(ref):
            ref = cast(ref, dtype_of(fed), store)
        if size_of(fed) == size_of(ref) and shape_of(fed) != shape_of(ref):
            ref = store.save(values.load(ref).reshape(shape_of(fed)))
        return ref

    def on_made_up(self, style: made_up.Style, generator: np.random.Generator) -> Replayed | None:
        """None where the original refuses the values."""
        alignment = self.aligned.alignment
        marks = self._marks()
        given = {}
        for tensor in dict.fromkeys(self.given.values()):
            made = made_up.like(alignment.trace.load(tensor), style, marks, generator)
            given[tensor] = alignment.graph.store.save(made)
        return self.on(given)

    def on(self, given: Given) -> Replayed | None:
        """None where the original refuses the values."""
        answers = self.in_original(given)
        if answers is None:
            return None
        used = MadeUp(self._changed(given), dict(zip(self.region.results, answers[0], strict=True)))
        try:
            known = self.in_export(given)
        except RunFailure as failure:
            return Replayed({}, alone.does_not_run(failure), used)
        results = [known[name] for name in self.region.results]
        differences = [self._compare(ours, theirs) for ours, theirs in zip(results, answers[0], strict=True)]
        return Replayed(known, worst(differences, Difference(True)), used)

    def _compare(self, ours: Ref, theirs: Ref) -> Difference:
        rule = alone.rule_for(self.aligned.alignment, self.region, [ours, theirs])
        return compare(values.load(ours), values.load(theirs), rule)

    def _marks(self) -> list[float]:
        """The constants that the nodes compare with."""
        alignment = self.aligned.alignment
        graph = alignment.graph
        marks: list[float] = []
        for index in self.region.nodes:
            marks += op_kinds.clip_bounds(graph.nodes[index], alignment.fed)
            if graph.nodes[index].op_type in op_kinds.COMPARISONS:
                constants = [alignment.fed.get(name) for name in graph.reads[index] if name not in self.given]
                marks += [float(values.load(ref).item()) for ref in constants if is_scalar(ref)]
        return [mark for mark in marks if math.isfinite(mark)]


def prepare(
    aligned: Aligned,
    variation: Variation,
    region: Region,
    *,
    also: Container[str] = (),
    most_elements: float = MOST_ELEMENTS,
) -> Replay | None:
    """None for an op that is too large, or that may loop for ever on other values. `also` vary though fixed."""
    alignment = aligned.alignment
    graph, trace = alignment.graph, alignment.trace
    needed = graph.needs(region.nodes)
    if len(region.nodes) > MOST_NODES or not all(name in alignment.fed for name in needed):
        return None
    if any(any(files.subgraphs(graph.nodes[index])) for index in region.nodes):
        return None
    paired = {name: alignment.pairs[name].tensor for name in needed if name in alignment.pairs}
    given = {name: tensor for name, tensor in paired.items() if name in also or _can_vary(variation, tensor)}
    aliases: dict[int, int] = {}

    def is_at_hand(tensor: int) -> bool:
        if tensor in paired.values() or (tensor not in variation.in_original and not also):
            return True
        if twin := [each for each in given.values() if trace.same(tensor, each)]:
            aliases[tensor] = twin[0]
        return bool(twin) or shape_of(trace.values[tensor]) is None

    results = [alignment.pairs[name].tensor for name in region.results]
    ops = trace.upstream([tensor for tensor in results if tensor not in paired.values()], is_at_hand)
    is_large = any(size_of(trace.values[tensor]) > most_elements for tensor in (*given.values(), *results))
    if is_large or len(ops) > MOST_OPS or any(trace.ops[op].opaque for op in ops):
        return None
    return Replay(aligned, region, ops, given, aliases)


def _can_vary(variation: Variation, tensor: int) -> bool:
    ref = variation.alignment.trace.values[tensor]
    return tensor in variation.in_original and shape_of(ref) is not None and "complex" not in dtype_of(ref)
