"""Regions overlap where nodes are shared; in a report each node is in exactly one op."""

from collections.abc import Iterator
from dataclasses import replace

from gate.judge.align.regions import Region, joined
from gate.judge.decide.observation import Observation
from gate.judge.observe import comparison, visibility
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import ObservedOp


def share_out(aligned: Aligned, ops: list[ObservedOp]) -> list[ObservedOp]:
    """Give each node to one op, and make an op for each node that leads to no pair."""
    holders: dict[int, list[ObservedOp]] = {}
    for op in ops:
        for index in op.region.nodes if op.fault != "dropped" else ():
            holders.setdefault(index, []).append(op)
    owned: dict[ObservedOp, list[int]] = {op: [] for op in ops}
    for index in sorted(holders):
        owned[max(holders[index], key=lambda op: _claim(op, index))].append(index)
    shared = [part for op, nodes in owned.items() for part in _apart_from_hidden(replace(op, nodes=nodes))]
    strays = [_stray(aligned, index) for index in range(len(aligned.alignment.graph.nodes)) if index not in holders]
    return _one_for_each_fault(shared) + strays


def _claim(op: ObservedOp, index: int) -> tuple[bool, ...]:
    """A node that also serves a passing op is not blamed, and goes to an op whose result shows it."""
    is_last = index == op.region.nodes[-1]
    shows_it = op.verdict.status == "pass" and index not in op.verdict.basis.hidden
    return is_last and not op.agrees, shows_it, is_last, op.agrees


def _apart_from_hidden(op: ObservedOp) -> Iterator[ObservedOp]:
    """The nodes that an agreeing op's results do not show are an op of their own."""
    basis = op.verdict.basis
    hidden = [index for index in op.nodes if index in basis.hidden]
    if hidden:
        is_unmatched = visibility.has_unmatched_data(op.aligned.variation, hidden)
        seen = replace(
            op.observations[0], doubt="hidden", detail=basis.detail, hidden=frozenset(), is_unmatched=is_unmatched
        )
        yield replace(op, observations=(seen,), nodes=hidden)
    if not hidden or len(hidden) < len(op.nodes):
        yield replace(op, nodes=[index for index in op.nodes if index not in basis.hidden])


def _one_for_each_fault(ops: list[ObservedOp]) -> list[ObservedOp]:
    kept: list[ObservedOp] = []
    positions: dict[tuple[object, ...], int] = {}
    for op in ops:
        key = _fault_key(op)
        if key in positions:
            first = kept[positions[key]]
            both = replace(first, region=joined([first.region, op.region]), nodes=sorted(first.nodes + op.nodes))
            kept[positions[key]] = replace(both, blamed=first.sources).plus(*op.observations)
            continue
        if key:
            positions[key] = len(kept)
        kept.append(op)
    return kept


def _fault_key(op: ObservedOp) -> tuple[object, ...]:
    """Equal for the failures of one op of the original, or of one node that cannot run, that has several results."""
    if not op.verdict.is_failure:
        return ()
    if op.fault == "dropped":
        return op.sources
    if broken := [index for index in op.region.nodes if index in op.aligned.alignment.errors]:
        return ("nodes", *broken)
    return tuple(op.region.ops)


def _stray(aligned: Aligned, index: int) -> ObservedOp:
    alignment, trace = aligned.alignment, aligned.alignment.trace
    written = alignment.graph.writes[index]
    ops = [trace.producer[trace.hints[name]] for name in written if name in trace.hints][:1]
    if failure := alignment.errors.get(index):
        seen = Observation(failure.phase, comparison.does_not_run(failure), origin=aligned.sample.origin)
    else:
        seen = Observation(doubt="unpaired" if all(name in alignment.made for name in written) else "blocked")
    return replace(ObservedOp.of(aligned, Region([], [index], ops), seen), nodes=[index])
