"""A bound that inputs seldom reach, as ReLU6's deep in a network: call the op on a ramp of values."""

from dataclasses import replace

from gate.judge.decide.observation import Observation
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, is_float, is_scalar, shape_of
from gate.judge.inputs import made_up
from gate.judge.observe import leads, replay
from gate.judge.observe.op import ObservedOp
from gate.worker import values
from gate.worker.protocol import Ref


def observe(ops: list[ObservedOp]) -> list[ObservedOp]:
    """Ops that are written alike on both sides, and agree, are called once."""
    right: set[tuple[object, ...]] = set()
    observed = []
    for op in ops:
        form = _form(op)
        if form and form not in right:
            found = _on_a_ramp(op)
            op = op.plus(*found)
            if not any(each.differs for each in found):
                right.add(form)
        observed.append(op)
    return observed


def _form(op: ObservedOp) -> tuple[object, ...]:
    """Empty unless the op agrees, and ends in a bound."""
    alignment, region = op.aligned.alignment, op.region
    graph = alignment.graph
    if not op.agrees or len(region.results) != 1 or graph.nodes[region.nodes[-1]].op_type not in op_kinds.BOUNDING:
        return ()
    constants = [alignment.fed.get(name) for index in region.nodes for name in graph.reads[index]]
    numbers = tuple(values.load(ref).item() for ref in constants if is_scalar(ref))
    nodes = tuple((graph.nodes[index].op_type, str(graph.nodes[index].attribute)) for index in region.nodes)
    return nodes, numbers, tuple((source.op, source.file, source.line) for source in op.sources)


def _on_a_ramp(op: ObservedOp) -> list[Observation]:
    """Only the observations that differ: the ramp has another shape than the op ever gets."""
    alignment = op.aligned.alignment
    again = replay.prepare(op.aligned, op.region)
    if again is None or len(again.given) != 1:
        return []
    (tensor,) = again.given.values()
    recorded = alignment.trace.values[tensor]
    if not is_float(dtype_of(recorded)) or shape_of(recorded) != shape_of(alignment.made[op.region.results[0]]):
        return []
    ramp = alignment.graph.store.save(made_up.ramp(alignment.trace.load(tensor)))
    found = leads.on_values(again, {tensor: ramp})
    return [_about_bounds(op, each) for each in found if each.differs and each.difference.would_pass]


def _about_bounds(op: ObservedOp, draft: Observation) -> Observation:
    assert draft.proof and draft.proof.expected
    (name,), (given,) = op.region.results, draft.proof.given.values()
    made = op.aligned.alignment.rerun(op.region.nodes, draft.proof.given)
    spans = f"spans {_span(made[name])}, where the original's spans {_span(draft.proof.expected[name])}"
    reason = f"it has other bounds: on inputs from {_span(given)} its result {spans}"
    return replace(draft, about="bounds", difference=replace(draft.difference, reason=reason, would_pass=None))


def _span(ref: Ref) -> str:
    array = values.load(ref).astype(float)
    return f"{array.min():.4g} to {array.max():.4g}"
