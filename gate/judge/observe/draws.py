"""A random op has no value to compare, but many of its draws have a distribution.

Draws can fail an op. They never pass it, as they would not show a small fault.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gate.judge.align.regions import Region
from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Observation
from gate.judge.execute.runner import Draw, RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import size_of
from gate.judge.numerics.compare import Rule
from gate.judge.numerics.draws import FEWEST_DRAWS, Draws, compare_draws
from gate.judge.observe import comparison, replay, widening
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import ObservedOp
from gate.judge.observe.replay import Replay
from gate.worker import values

USUAL_DRAWS, MOST_DRAWS = 256, 1024
OP_CALLS, ELEMENTS_MADE = 20_000, 1 << 27  # for the draws of one side: each is about a second
STEPS_AHEAD = 16  # ops after a draw, among which a sure pair is looked for


class Compared(NamedTuple):
    difference: Difference
    draws: int  # of each side


class DrawPairing:
    """What an alignment can tell behind random ops.

    A draw matches nothing, so it is paired by its place, and that may be wrong. So may all that follows it, until a
    tensor with enough values has matched.
    """

    def __init__(self, aligned: Aligned) -> None:
        self._aligned = aligned
        self._alignment = alignment = aligned.alignment
        graph = alignment.graph
        self._drawn_in_original = alignment.trace.drawn()
        self._drawing: set[int] = set()
        if self._drawn_in_original:
            self._drawing = {index for index in range(len(graph.nodes)) if op_kinds.draws(graph, index, alignment.fed)}
        self._drawn_in_file = graph.made_from(name for index in self._drawing for name in graph.writes[index])

    def is_drawn_anew(self, region: Region) -> bool:
        """Whether its nodes draw, and give results of the form of the original's, which are random too."""
        alignment = self._alignment
        if self._drawing.isdisjoint(region.nodes) or not all(map(alignment.fits, region.results)):
            return False
        is_random = not self._drawn_in_original.isdisjoint(alignment.pairs[name].tensor for name in region.results)
        return self._original_draws(region) or (is_random and self._aligned.runner.backend.generic)

    def may_explain(self, region: Region) -> bool:
        """For a region that differs: whether it may have got another draw than the original's op did."""
        alignment = self._alignment
        tensors = [alignment.pairs[name].tensor for name in region.results]
        if self._drawn_in_file.isdisjoint(region.results) or self._drawn_in_original.isdisjoint(tensors):
            return False
        if not self._aligned.runner.backend.generic:  # a new session may repeat its first draw, so none can be compared
            return False
        draws = self._original_draws(region) or not self._drawing.isdisjoint(region.nodes)
        return draws or any(map(self.is_guessed, alignment.graph.needs(region.nodes)))

    def observe(self, op: ObservedOp) -> ObservedOp:
        """The random op with an observation of its draws, if they can be made."""
        aligned = self._aligned
        narrow = widening.backwards(aligned, op.region, self.is_guessed)
        found = in_region(aligned, narrow, USUAL_DRAWS)
        if found is None:
            return op
        counted = found
        if not found.difference.ok and (wide := self._between_sure_pairs(narrow)) != narrow:
            confirmed = in_region(aligned, wide, MOST_DRAWS) if wide else None
            if confirmed is None and len(self._drawing) > 1:  # the outputs' draws must tell
                return op
            counted = confirmed or found
        if counted.difference.ok:
            return op.plus(Observation("distribution", doubt="draws alike", detail=f"{counted.draws:,}"))
        return op.plus(Observation("distribution", replace(found.difference, ratio=None), origin=aligned.sample.origin))

    def _between_sure_pairs(self, region: Region) -> Region | None:
        """The region with the ops around it, as far as tensors whose pairs are no guess. None if those are far."""
        outputs = self._alignment.graph.outputs
        wider = list(widening.forwards(self._aligned, region, STEPS_AHEAD))
        for wide in wider or [region]:
            if all(name in outputs or not self.is_guessed(name) for name in wide.results):
                return widening.backwards(self._aligned, wide, self.is_guessed)
        return None

    def is_guessed(self, name: str) -> bool:
        """Whether it follows a draw, and may be paired with the wrong tensor."""
        pair = self._alignment.pairs.get(name)
        if pair is None or name not in self._drawn_in_file or pair.basis == "name":
            return False
        is_telling = pair.informative and size_of(self._alignment.made.get(name)) >= thresholds.FEW_VALUES
        return pair.basis == "mismatch" or not is_telling

    def _original_draws(self, region: Region) -> bool:
        return any(self._alignment.trace.ops[op].random for op in region.ops)


def in_region(aligned: Aligned, region: Region, most: int, *, optimize: bool = False) -> Compared | None:
    """The comparison of both sides' draws, and their number. None where they cannot be made."""
    alignment = aligned.alignment
    again = replay.prepare(aligned, region, most_elements=math.inf)
    if again is None or not aligned.runner.backend.generic or _is_steered_by_draws(again):
        return None
    trace = alignment.trace
    elements = sum(size_of(trace.values[tensor]) for op in again.ops for tensor in trace.ops[op].outputs)
    count = affordable(len(again.ops), elements, most)
    if count < FEWEST_DRAWS:
        return None
    rule = comparison.rule_for(alignment, region, [alignment.made.get(name) for name in region.results])
    numbers = iter(range(1, count + 1))
    theirs = collect(lambda: again.in_original({}, next(numbers)), count, again.makes)
    with aligned.runner.drawing(
        alignment.graph, region.nodes, alignment.fed, region.results, optimize=optimize
    ) as draw:
        difference = compare_with(theirs, draw, count, rule)
    return None if difference is None else Compared(difference, count)


def _is_steered_by_draws(again: Replay) -> bool:
    """Whether Python read a tensor after the first of these draws: a replay would keep the path that it chose."""
    trace = again.aligned.alignment.trace
    first = next((op for op in again.ops if trace.ops[op].random), None)
    return first is not None and any(first < read.ops <= again.ops[-1] for read in trace.reads if read.kind != "length")


def affordable(ops: int, elements: int, most: int) -> int:
    """How many draws to make of so many ops. Where a few times the usual effort buys enough of them, it is spent."""
    count = min(most, OP_CALLS // max(ops, 1), ELEMENTS_MADE // max(elements, 1))
    return max(count, FEWEST_DRAWS) if 4 * count >= FEWEST_DRAWS else count


def collect(draw: Draw, count: int, is_own: Callable[[int], bool] = lambda position: True) -> Draws | None:
    """None where a draw cannot be made. The file of each result is freed, unless `is_own` says that it is shared."""
    draws = Draws(count)
    for _ in range(count):
        try:
            results = draw()
        except RunFailure:
            return None
        if results is None:
            return None
        draws.add([values.load(ref) for ref in results])
        for position, ref in enumerate(results):
            if is_own(position):
                values.discard(ref)
    return draws


def compare_with(theirs: Draws | None, draw: Draw, count: int, rule: Rule) -> Difference | None:
    """As many draws of the file against the original's."""
    ours = collect(draw, count) if theirs else None
    return compare_draws(ours, theirs, rule) if ours and theirs else None
