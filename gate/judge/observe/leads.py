"""Call an op on made-up values, where the samples show too little of it.

Agreement counts as evidence. A difference is a lead: it fails the op only if the domain can reach such values.
"""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gate.judge.align.regions import Region
from gate.judge.decide.observation import Observation
from gate.judge.execute.original import Given
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import is_scalar, shape_of, size_of
from gate.judge.inputs import made_up
from gate.judge.observe import replay, visibility, widening
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.draws import DrawPairing
from gate.judge.observe.op import ObservedOp
from gate.judge.observe.reach import OpDomain
from gate.judge.observe.replay import Replay
from gate.judge.observe.rounding import RoundingMeter
from gate.worker import values

ROUNDS = 3 * len(made_up.STYLES)  # for one op; a single truth value needs about a dozen
ROUNDS_IN_ALL = 1500  # on one sample
NOT_ABOUT_VALUES = ("cut short", "other shape", "overflow on entry")  # doubts that other values cannot settle
STEPS_AHEAD = 4  # ops after a lead that may make up for it, as where ReLU6 is spelled with two Relu


class MadeUpTrials:
    """For the ops of one sample that agree and show nothing."""

    def __init__(self, aligned: Aligned) -> None:
        self._aligned = aligned
        self._generator = np.random.default_rng(zlib.crc32(aligned.sample.label.encode()))
        self._rounds_left = ROUNDS_IN_ALL

    def observe(self, op: ObservedOp) -> ObservedOp:
        """The op with an observation for each round, until one has shown it or has differed."""
        if op.verdict.doubt in NOT_ABOUT_VALUES:
            return op
        again = replay.prepare(self._aligned, op.region)
        if again is None or not again.given:
            return op
        was_taken = False
        for turn in range(min(ROUNDS, self._rounds_left)):
            self._rounds_left -= 1
            found = on_values(again, self._values_for(again, made_up.STYLES[turn % len(made_up.STYLES)]))
            was_taken |= bool(found)
            op = op.plus(*found)
            is_settled = op.verdict.status != "unchecked" or (bool(found) and found[-1].differs)
            if is_settled or (turn + 1 == len(made_up.STYLES) and not was_taken):
                break
        return op

    def _values_for(self, again: Replay, style: made_up.Style) -> Given:
        alignment = self._aligned.alignment
        marks = _marks(again)
        given = {}
        for tensor in dict.fromkeys(again.given.values()):
            made = made_up.like(alignment.trace.load(tensor), style, marks, self._generator)
            given[tensor] = alignment.graph.store.save(made)
        return given


def on_values(again: Replay, given: Given) -> list[Observation]:
    """What these made-up values show of the op. Nothing where the original refuses them."""
    found = _compared(again, given)
    if found is None or not found.differs:
        return [found] if found else []
    if again.aligned.stage.rules.budget:  # a lossy file is made for data like the samples, and may clip any other
        return [replace(found, reach="unreachable")]
    domain = OpDomain(again)
    within = domain.clipped(given)
    if within == given:
        return [_as_lead(again, domain, given, found)]
    outside = replace(found, reach="unreachable")
    inside = _compared(again, within)
    if inside is None:
        return [outside]
    if inside.differs:
        return [outside, _as_lead(again, domain, within, inside)]
    if inside.doubt == "bound not reached":  # nor can it be
        inside = replace(inside, doubt=None)
    return [outside, inside]


def _compared(again: Replay, given: Given) -> Observation | None:
    replayed = again.on(given)
    if replayed is None:
        return None
    draft = Observation(difference=replayed.difference, origin="made up", proof=replayed.proof)
    if draft.differs:
        draft = replace(draft, retry=RoundingMeter(again.aligned).on_made_up(again.region, given, replayed))
    if draft.differs:
        return draft
    return visibility.with_doubts(again.aligned.variation, again.region, replayed.known, draft)


def _as_lead(again: Replay, domain: OpDomain, given: Given, draft: Observation) -> Observation:
    if _is_another_spelling(again, given):
        return replace(draft, reach="unreachable")
    if any(map(DrawPairing(again.aligned).is_guessed, (*again.given, *again.region.results))):
        return replace(draft, reach="unknown", doubt="random")
    if not _is_surely_paired(again):
        is_unmatched = visibility.has_unmatched_data(again.aligned.variation, again.region.nodes)
        is_unmatched &= again.aligned.sample.origin == "sample"
        return replace(draft, reach="unknown", doubt="paired by chance", is_unmatched=is_unmatched)
    return replace(draft, reach=domain.reach)


def _is_surely_paired(again: Replay) -> bool:
    """Zeros and the like equal many tensors, so such an op may be compared with another op of the original."""
    alignment = again.aligned.alignment
    for name in (*again.given, *again.region.results):
        pair = alignment.pairs[name]
        is_by_position = name in alignment.outputs or alignment.trace.hints.get(name) == pair.tensor
        if not (pair.informative or is_by_position):
            return False
    return True


def _is_another_spelling(again: Replay, given: Given) -> bool:
    """Whether the op agrees on the same values once its neighbours are taken in."""
    arrays = {name: values.load(given[tensor]) for name, tensor in again.given.items()}
    for region in _wider(again.aligned, again.region):
        wider = replay.prepare(again.aligned, region, with_idle_ops=True)
        if wider is not None and _agrees_on(wider, arrays):
            return True
    return False


def _agrees_on(wider: Replay, arrays: Mapping[str, np.ndarray]) -> bool:
    """The neighbours need the recorded shapes, so the values are repeated to fill those, or given piece by piece."""
    aligned = wider.aligned
    trace, store = aligned.alignment.trace, aligned.alignment.graph.store
    starts = {name: wider.given.get(_before_idle_nodes(aligned, name)) for name in arrays}
    by_tensor = {tensor: arrays[name] for name, tensor in starts.items() if tensor is not None}
    sizes = {tensor: size_of(trace.values[tensor]) for tensor in by_tensor}
    if None in starts.values() or not all(sizes.values()):
        return False
    for piece in range(max(math.ceil(array.size / sizes[tensor]) for tensor, array in by_tensor.items())):
        given = {}
        for tensor, array in by_tensor.items():
            rolled = np.roll(array.reshape(-1), -piece * sizes[tensor])
            given[tensor] = store.save(np.resize(rolled, shape_of(trace.values[tensor]) or ()))
        compared = _compared(wider, given)
        if compared is None or compared.differs:
            return False
    return True


def _wider(aligned: Aligned, region: Region) -> Iterator[Region]:
    earlier = widening.backwards(aligned, region, lambda name: _handed_on(aligned, name) is not None)
    yield earlier
    yield from widening.forwards(aligned, earlier, STEPS_AHEAD)


def _handed_on(aligned: Aligned, name: str) -> str | None:
    """The tensor that this one was made from, if its op has left the values as they were."""
    alignment, variation = aligned.alignment, aligned.variation
    region = aligned.region_making.get(name)
    if region is None or name not in variation.in_export:
        return None
    inputs = [each for each in alignment.graph.needs(region.nodes) if each in variation.in_export]
    if len(inputs) != 1 or inputs[0] not in alignment.pairs:
        return None
    is_view = not variation.computing_nodes(region.nodes)
    is_idle = alignment.trace.same(alignment.pairs[name].tensor, alignment.pairs[inputs[0]].tensor)
    return inputs[0] if is_view or is_idle else None


def _before_idle_nodes(aligned: Aligned, name: str) -> str:
    while earlier := _handed_on(aligned, name):
        name = earlier
    return name


def _marks(again: Replay) -> list[float]:
    """The constants that the nodes compare with."""
    alignment = again.aligned.alignment
    graph = alignment.graph
    marks: list[float] = []
    for index in again.region.nodes:
        marks += op_kinds.clip_bounds(graph.nodes[index], alignment.fed)
        if graph.nodes[index].op_type in op_kinds.COMPARISONS:
            constants = [alignment.fed.get(name) for name in graph.reads[index] if name not in again.given]
            marks += [float(values.load(ref).item()) for ref in constants if is_scalar(ref)]
    return [mark for mark in marks if math.isfinite(mark)]
