"""A bound that inputs seldom reach, as ReLU6's deep in a network: call the op on a ramp of values."""

from dataclasses import replace

import numpy as np

from gate.judge.align import idle
from gate.judge.align.guesses import IDLE_OPS_AHEAD
from gate.judge.execute.trace import Trace
from gate.judge.graph.refs import dtype_of, is_float, is_scalar, shape_of
from gate.judge.verdict import replay
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict
from gate.judge.verdict.replay import Replay
from gate.judge.verdict.variation import Variation
from gate.worker import values
from gate.worker.protocol import Ref

BOUNDING = {"Relu", "Clip", "Min", "Max", "HardSigmoid"}
# Both signs, from 0.001 to just under the bounds that only guard against an overflow.
RAMP = np.concatenate([-np.geomspace(9000, 1e-3, 64), np.geomspace(1e-3, 9000, 64)])


def judge(aligned: Aligned, variation: Variation, verdicts: list[Verdict]) -> list[Verdict]:
    """Only for a domain that is open. Ops that are written alike on both sides are called once."""
    right: set[tuple[object, ...]] = set()
    judged = []
    for verdict in verdicts:
        form = _form(aligned, verdict)
        if form and form not in right:
            failed = _with_another_bound(aligned, variation, verdict)
            verdict = failed or verdict
            right.update([] if failed else [form])
        judged.append(verdict)
    return judged


def _form(aligned: Aligned, verdict: Verdict) -> tuple[object, ...]:
    """Empty unless it is one op of the original that ends in a bound."""
    alignment, region = aligned.alignment, verdict.region
    graph = alignment.graph
    if not verdict.agrees or len(region.results) != 1 or graph.nodes[region.nodes[-1]].op_type not in BOUNDING:
        return ()
    constants = [alignment.fed.get(name) for index in region.nodes for name in graph.reads[index]]
    numbers = tuple(values.load(ref).item() for ref in constants if is_scalar(ref))
    nodes = tuple((graph.nodes[index].op_type, str(graph.nodes[index].attribute)) for index in region.nodes)
    return nodes, numbers, tuple((source.op, source.file, source.line) for source in verdict.sources)


def _with_another_bound(aligned: Aligned, variation: Variation, verdict: Verdict) -> Verdict | None:
    alignment = aligned.alignment
    again = replay.prepare(aligned, variation, verdict.region)
    if again is None or len(again.given) != 1 or not again.ops:
        return None
    (tensor,) = again.given.values()
    if _has_an_idle_neighbour(alignment.trace, tensor, again.wanted[0]):
        return None
    recorded = alignment.trace.values[tensor]
    shape = shape_of(recorded)
    if not is_float(dtype_of(recorded)) or shape != shape_of(alignment.made[verdict.region.results[0]]):
        return None
    ramp = RAMP.reshape([1] * (len(shape or ()) - 1) + [-1]).astype(values.numpy_dtype(dtype_of(recorded)))
    given = alignment.graph.store.save(ramp)
    replayed = again.on({tensor: given})
    if replayed is None or replayed.difference.would_pass is None:
        return None
    if _is_right_with_idle_nodes(again, variation, given):
        return None
    name = verdict.region.results[0]
    ours, theirs = _span(replayed.known[name]), _span(replayed.values.expected[name])
    spans = f"spans {ours}, where the original's spans {theirs}"
    reason = f"it has other bounds: on inputs from {RAMP[0]:g} to {RAMP[-1]:g} its result {spans}"
    difference = replace(replayed.difference, reason=reason, would_pass=None)
    return replace(verdict, status="fail", cause="bound", difference=difference, shown_on=replayed.values)


def _is_right_with_idle_nodes(again: Replay, variation: Variation, ramp: Ref) -> bool:
    """The file may have nodes of their own for a bound that the samples do not reach."""
    (given,) = again.given
    for region in idle.around(again.aligned.alignment, again.region, given):
        wider = replay.prepare(again.aligned, variation, region)
        if wider is None or len(wider.given) != 1:
            continue
        replayed = wider.on(dict.fromkeys(wider.given.values(), ramp))
        if replayed is not None and replayed.difference.ok:
            return True
    return False


def _has_an_idle_neighbour(trace: Trace, given: int, result: int) -> bool:
    """Ops that change nothing have equal results, so a bound may be paired with the wrong one, or stand for two."""
    maker = trace.maker(given)
    while maker and maker.view and maker.inputs:
        given = maker.inputs[0]
        maker = trace.maker(given)
    if maker and any(trace.same(given, each) for each in maker.inputs):
        return True
    later = trace.downstream([result], lambda each: _is_as_before(trace, each), IDLE_OPS_AHEAD)
    return any(not trace.ops[trace.producer[each]].view for each in later)


def _is_as_before(trace: Trace, tensor: int) -> bool:
    maker = trace.ops[trace.producer[tensor]]
    return maker.view or any(trace.same(tensor, each) for each in maker.inputs)


def _span(ref: Ref) -> str:
    array = values.load(ref).astype(float)
    return f"{array.min():.4g} to {array.max():.4g}"
