"""A random op has no value to compare, but many of its draws have a distribution."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gate.judge.align import idle
from gate.judge.execute.runner import RunFailure
from gate.judge.graph.refs import dtype_of, shape_of, size_of
from gate.judge.numerics import distribution
from gate.judge.numerics.compare import Difference
from gate.judge.verdict import alone, replay
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict, sources_of
from gate.judge.verdict.replay import Replay
from gate.judge.verdict.variation import Variation
from gate.worker import values
from gate.worker.protocol import Ref

MOST_DRAWS, FEWEST_DRAWS = 256, 48  # with fewer, not even draws that never overlap are significant
ELEMENTS_DRAWN = 1 << 25  # in all draws of one side, which the original writes at once
ELEMENTS_COMPARED = 4096  # of each draw
# onnxruntime seeds each run of a Dropout with the next number, so some elements hardly ever get another draw.
STUCK_IN_DROPOUT = 0.05  # their share at most,
FEWEST_FOR_DROPOUT = 64  # of this many elements or more
SLACK = 10  # times the op's rtol


def judge(aligned: Aligned, variation: Variation, verdict: Verdict) -> Verdict:
    """It fails or stays unchecked: draws would not show a small fault."""
    if verdict.cause != "random" or not aligned.runner.backend.generic:  # a new session may repeat its first draw
        return verdict
    alignment, region = aligned.alignment, verdict.region
    largest = max(size_of(alignment.made[name]) for name in region.results)
    count = min(MOST_DRAWS, ELEMENTS_DRAWN // max(largest, 1))
    again = replay.prepare(aligned, variation, region)
    if again is None or count < FEWEST_DRAWS or not largest:
        return verdict
    is_dropout = any(alignment.graph.nodes[index].op_type == "Dropout" for index in region.nodes)
    if is_dropout and largest < FEWEST_FOR_DROPOUT:
        return verdict
    theirs = _matrix(first for first, *_ in again.in_original({}, count) or ())
    ours = _drawn_by_export(again, [], count)
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return verdict
    rule = alone.rule_for(alignment, region, [alignment.made[name] for name in region.results])
    stuck_share = STUCK_IN_DROPOUT if is_dropout else 0

    def differs(drawn: np.ndarray) -> bool:
        return distribution.differ(drawn, theirs, SLACK * rule.rtol, stuck_share=stuck_share)

    is_wrong = differs(ours)
    if is_wrong and (finishing := idle.after(alignment, region.results[0])):
        finished = _drawn_by_export(again, finishing, count)
        if finished is not None:  # nodes that cannot take the draw do not mend it
            ours, is_wrong = finished, differs(finished)
    if not is_wrong:
        reason = f"it is random, and {count} draws have the original's distribution. A small fault would not show"
        return replace(verdict, difference=Difference(True, reason), shows_data=True)
    reason = f"draws from another distribution: {_summary(ours)}, where the original has {_summary(theirs)}"
    sources = sources_of(alignment.trace, region.ops, failed=True)
    return replace(verdict, status="fail", cause="distribution", sources=sources, difference=Difference(False, reason))


def _drawn_by_export(again: Replay, finishing: list[int], count: int) -> np.ndarray | None:
    graph, runner = again.aligned.alignment.graph, again.aligned.runner

    def draw() -> Ref:
        known = again.in_export({})
        if not finishing:
            return known[again.region.results[0]]
        return runner.run_each(graph, finishing, known)[graph.writes[finishing[-1]][0]]

    try:
        return _matrix(draw() for _ in range(count))
    except RunFailure:
        return None


def _matrix(draws: Iterable[Ref]) -> np.ndarray | None:
    """A row for each draw. None where its size is random too."""
    rows = []
    shapes = set()
    for ref in draws:
        if dtype_of(ref) in ("", "string"):
            return None
        shapes.add(shape_of(ref))
        flat = values.load(ref).reshape(-1)
        rows.append(flat[:: 1 + flat.size // ELEMENTS_COMPARED].astype(np.float64))
        values.discard(ref)
    return np.array(rows) if len(shapes) == 1 else None


def _summary(draws: np.ndarray) -> str:
    with np.errstate(all="ignore"):
        return f"mean {draws.mean():.3g} and spread {draws.std(axis=0).mean():.3g}"
