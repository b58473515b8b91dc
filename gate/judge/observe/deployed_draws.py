"""The outputs of a random model over many runs: the file as it is deployed against the original as it is.

This needs no pairing of draws, and sees what no single op shows: a draw that the runtime's optimizer removes, one
that is used twice, and a path that Python chose at random and the export froze.
"""

from dataclasses import replace

from gate.judge.align.regions import Region
from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Fault, Observation
from gate.judge.execute.trace import Trace
from gate.judge.numerics.draws import FEWEST_DRAWS, Draws
from gate.judge.numerics.scale import largest_scale
from gate.judge.observe import draws, widening
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import Diagnosis, ObservedOp
from gate.judge.observe.outputs import Outcome
from gate.judge.observe.stage import PairedOutput
from gate.worker.protocol import Ref

TO_SEE_A_CHANGE = 3  # draws, of a model that is too large for more
EAGER_CALLS_IN_A_REPLAYED_ONE = 4
MOST_SUSPECTS = 16


def observe(aligned: Aligned, ops: list[ObservedOp], pinned: Outcome) -> list[ObservedOp]:
    """The ops, of which the likeliest has one more observation if the outputs' draws differ.

    `pinned` is the outcome on that sample with the original's draws. It is right.
    """
    stage, trace = aligned.stage, aligned.alignment.trace
    drawn = _drawn_tensors(trace)
    outputs = [each for each in stage.outputs if trace.outputs[each.in_original] in drawn]
    outputs = [each for each in outputs if stage.graph.outputs[each.in_file] in stage.graph.producer]
    if not outputs or not aligned.runner.backend.generic:
        return ops
    count = _count(aligned, pinned)
    with stage.original.drawing(aligned.sample.feed) as draw:
        theirs = draws.collect(lambda: _picked(draw(), outputs), count)
    difference = _compared(aligned, outputs, theirs, count, optimize=True)
    if difference is None or difference.ok:
        return ops
    unoptimized = _compared(aligned, outputs, theirs, count, optimize=False)
    fault: Fault = "fusion" if unoptimized is not None and unoptimized.ok else "distribution"
    reason = f"as the file is deployed, its output {difference.reason}"
    found = Observation(fault, replace(difference, reason=reason, ratio=None), origin=aligned.sample.origin)
    suspects = [op for op in ops if op.is_random or any(trace.ops[each].random for each in op.region.ops)]
    if not suspects:
        return [*ops, _frozen_choice(aligned, found)]
    culprit = _likeliest(aligned, suspects, optimize=fault == "fusion")
    return [op.plus(found) if op is culprit else op for op in ops]


def _frozen_choice(aligned: Aligned, found: Observation) -> ObservedOp:
    """For a draw that no node stands for: Python read it, and the export holds what it was then."""
    trace, graph = aligned.alignment.trace, aligned.alignment.graph
    first = next(number for number, op in enumerate(trace.ops) if op.random)
    read = next((read for read in trace.reads if read.ops > first), None)
    op = ObservedOp.of(aligned, Region([], graph.cone(graph.outputs), [first]), found)
    diagnosis = Diagnosis("branch" if read and read.kind == "branch" else "read")
    return replace(op, blamed=(read.source,) if read else None, diagnosis=diagnosis)


def _drawn_tensors(trace: Trace) -> set[int]:
    """Those that depend on a draw. Any output may, if Python has read a tensor since the first."""
    first = next((number for number, op in enumerate(trace.ops) if op.random), len(trace.ops))
    is_steered = any(read.ops > first for read in trace.reads)
    return trace.drawn() | set(trace.outputs if is_steered else ())


def _count(aligned: Aligned, pinned: Outcome) -> int:
    """A file that may err, by a budget or a loose tolerance, has another distribution by right."""
    stage, trace = aligned.stage, aligned.alignment.trace
    for got, difference in zip(pinned.got, pinned.differences, strict=True):
        slack = thresholds.DRAW_SLACK * stage.rules.automatic([got]).rtol * largest_scale([got])
        if stage.rules.budget or (difference.max_abs_error or 0) > slack:
            return TO_SEE_A_CHANGE
    count = draws.affordable(len(trace.ops) // EAGER_CALLS_IN_A_REPLAYED_ONE, trace.elements, draws.MOST_DRAWS)
    return count if count >= FEWEST_DRAWS else TO_SEE_A_CHANGE


def _picked(results: list[Ref] | None, outputs: list[PairedOutput]) -> list[Ref] | None:
    if results is None or any(each.in_original >= len(results) for each in outputs):
        return None
    return [results[each.in_original] for each in outputs]


def _compared(
    aligned: Aligned, outputs: list[PairedOutput], theirs: Draws | None, count: int, *, optimize: bool
) -> Difference | None:
    stage, trace = aligned.stage, aligned.alignment.trace
    graph = stage.graph
    names = [graph.outputs[each.in_file] for each in outputs]
    rule = stage.rules.automatic([trace.values[trace.outputs[each.in_original]] for each in outputs])
    with aligned.runner.drawing(graph, graph.cone(names), stage.feed(aligned.sample), names, optimize=optimize) as draw:
        return draws.compare_with(theirs, draw, count, rule)


def _likeliest(aligned: Aligned, suspects: list[ObservedOp], *, optimize: bool) -> ObservedOp:
    """The one whose own draws differ most, seen through the ops that read them."""

    def distance(op: ObservedOp) -> tuple[bool, float]:
        region = next(widening.forwards(aligned, op.region, 1), op.region)
        found = draws.in_region(aligned, region, draws.USUAL_DRAWS, optimize=optimize)
        return found.difference.severity if found else (False, 0.0)

    return suspects[0] if len(suspects) == 1 else max(suspects[:MOST_SUSPECTS], key=distance)
