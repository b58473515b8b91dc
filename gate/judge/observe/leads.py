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
from gate.judge.graph.refs import dtype_of, is_scalar, shape_of, size_of
from gate.judge.inputs import made_up
from gate.judge.observe import replay, visibility, widening
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.draws import DrawPairing
from gate.judge.observe.op import ObservedOp
from gate.judge.observe.reach import OpDomain
from gate.judge.observe.replay import Replay, Replayed
from gate.judge.observe.rounding import RoundingMeter
from gate.worker import values

ROUNDS = 3 * len(made_up.STYLES)  # for one op; a single truth value needs about a dozen
ROUNDS_IN_ALL = 1500  # on one sample
NOT_ABOUT_VALUES = ("cut short", "other shape", "overflow on entry")  # doubts that other values cannot settle
TESTED_FOR = {"IsNaN": math.nan, "IsInf": math.inf}
STEPS_BACK, STEPS_AHEAD = 3, 4  # ops around a lead that may make up for it, as where ReLU6 is spelled with two Relu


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
    draft = _with_rounding(again, given, replayed)
    if draft.differs:
        return draft
    return visibility.with_doubts(again.aligned.variation, again.region, replayed.known, draft)


def _with_rounding(again: Replay, given: Given, replayed: Replayed) -> Observation:
    retry = None
    if not replayed.difference.ok:
        retry = RoundingMeter(again.aligned).on_made_up(again.region, given, replayed)
    return Observation(difference=replayed.difference, retry=retry, origin="made up", proof=replayed.proof)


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
    for starts, earlier in _from_earlier_tensors(again):
        for region in (earlier, *widening.forwards(again.aligned, earlier, STEPS_AHEAD)):
            wider = replay.prepare(again.aligned, region, with_idle_ops=True)
            if wider is not None and _agrees_on(wider, arrays, starts):
                return True
    return False


def _from_earlier_tensors(again: Replay) -> Iterator[tuple[dict[str, str], Region]]:
    """The op alone, and then with more and more ops before it. For each of its inputs, the tensor to start from."""
    aligned, region = again.aligned, again.region
    starts = {name: name for name in again.given}
    yield starts, region
    if len(starts) != 1:
        return
    (name,) = starts
    start, taken_in = name, set()
    for _ in range(STEPS_BACK):
        maker = aligned.region_making.get(start)
        needed = aligned.alignment.graph.needs(maker.nodes) if maker else []
        inputs = [each for each in needed if each in aligned.variation.in_export]
        if len(inputs) != 1:
            return
        taken_in.add(start)
        (start,) = inputs
        yield {name: start}, widening.backwards(aligned, region, taken_in.__contains__)


def _agrees_on(wider: Replay, arrays: Mapping[str, np.ndarray], starts: Mapping[str, str]) -> bool:
    """The neighbours need the recorded shapes, so the values are repeated to fill those, or given piece by piece."""
    trace, store = wider.aligned.alignment.trace, wider.aligned.alignment.graph.store
    tensors = {name: wider.given[start] for name, start in starts.items() if start in wider.given}
    sizes = {name: size_of(trace.values[tensor]) for name, tensor in tensors.items()}
    if len(tensors) < len(starts) or not all(sizes.values()):
        return False
    if any(dtype_of(trace.values[tensor]) != arrays[name].dtype.name for name, tensor in tensors.items()):
        return False
    arrived: dict[str, list[np.ndarray]] = {name: [] for name in arrays}
    for piece in range(max(math.ceil(array.size / sizes[name]) for name, array in arrays.items())):
        given = {}
        for name, tensor in tensors.items():
            rolled = np.roll(arrays[name].reshape(-1), -piece * sizes[name])
            given[tensor] = store.save(np.resize(rolled, shape_of(trace.values[tensor]) or ()))
        replayed = wider.on(given)
        if replayed is None or _with_rounding(wider, given, replayed).differs:
            return False
        for name in arrays:
            arrived[name].append(values.load(replayed.known[name]).reshape(-1))
    # An earlier op may keep the values from the place where this one differs.
    moved = [name for name, start in starts.items() if start != name]
    return all(np.isin(arrays[name], np.concatenate(arrived[name])).all() for name in moved)


def _marks(again: Replay) -> list[float]:
    """The constants that the nodes compare with."""
    alignment = again.aligned.alignment
    graph = alignment.graph
    computing = [graph.nodes[index].op_type for index in again.aligned.variation.computing_nodes(again.region.nodes)]
    if tested := TESTED_FOR.get("+".join(computing)):  # no finite value shows such an op
        return [tested]
    marks: list[float] = []
    for index in again.region.nodes:
        marks += op_kinds.clip_bounds(graph.nodes[index], alignment.fed)
        if graph.nodes[index].op_type in op_kinds.COMPARISONS:
            constants = [alignment.fed.get(name) for name in graph.reads[index] if name not in again.given]
            marks += [float(values.load(ref).item()) for ref in constants if is_scalar(ref)]
    return [mark for mark in marks if math.isfinite(mark)]
