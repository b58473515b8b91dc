"""Every way in which a value past its tolerance may still pass. docs/tolerances.md lists them for users."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from gate.judge.execute.rounding import Noise
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import MASK_FILL_FROM, dtype_of, is_float
from gate.judge.numerics.compare import Difference, compare, within_noise, worst
from gate.judge.numerics.scale import scale
from gate.judge.numerics.tolerance import APPROXIMATION
from gate.judge.verdict import alone, outputs, quantized
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Cause, Verdict
from gate.judge.verdict.outputs import Outcome
from gate.worker import values
from gate.worker.protocol import Feed, Ref

Pardon = Literal["rounding", "tie", "random", "flip", "known", "approximation"]
NOTES: dict[Pardon, str] = {
    "rounding": "the outputs differ by no more than rounding moves the original's own",
    "tie": "the outputs differ only in the choice among tied scores, or in an order that is undefined",
    "random": "the model draws random numbers; given the original's, its outputs are right",
    "flip": "rounding tips a few values over a threshold; given the original's, the outputs are right",
    "known": "the outputs are right only with the original's values in place of the known failures",
    "approximation": "the outputs differ only as the runtime computes Sigmoid and its kin to an absolute accuracy",
}
OP_NOTES: dict[Cause | None, str] = {
    "rounding": "differs by no more than rounding moves the original's own result",
    "tie": "differs only among tied scores, or in an order that is undefined",
    "outliers": quantized.OUTLIERS,
}
MOST_GAIN = 1000  # by which what follows may multiply the error of an approximated op, as a score scaled to pixels
SHORTER_RUNS = 12
# Flips by rounding touch few of a tensor's elements: this share, or this many.
RARE, RARE_WHEN_LOSSY, FEW = 0.01, 0.2, 2
FLIPPED_BY = 1e-3  # relative; a smaller change of an element is its own rounding


# Ops


def for_ops(aligned: Aligned, verdicts: list[Verdict]) -> list[Verdict]:
    """Ops that differ by no more than rounding moves the original's. One run of it measures them all."""
    alignment = aligned.alignment
    doubtful = [verdict for verdict in verdicts if _may_be_rounding(aligned, verdict)]
    tensors = [alignment.pairs[name].tensor for verdict in doubtful for name in verdict.region.results]
    if not tensors:
        return verdicts
    ops = sorted({op for verdict in doubtful for op in verdict.region.ops})
    noise = dict(zip(tensors, _rounding(aligned, ops, tensors), strict=True))

    def again(verdict: Verdict, name: str) -> Difference:
        tensor = alignment.pairs[name].tensor
        difference = alone.compare_result(alignment, verdict.region, name, alignment.made[name])
        moved = noise[tensor]
        if difference.ok or moved is None:
            return difference
        given = _largest_scale(alignment.fed.get(each) for each in alignment.graph.needs(verdict.region.nodes))
        return within_noise(values.load(alignment.made[name]), alignment.trace.load(tensor), moved, difference, given)

    pardoned = {}
    for verdict in doubtful:
        names = alone.untied_results(alignment, verdict.region)
        found = worst([again(verdict, name) for name in names], verdict.difference)
        if found.ok:
            pardoned[verdict] = replace(verdict, status="pass", cause="rounding", difference=found)
    return [pardoned.get(verdict, verdict) for verdict in verdicts]


def _largest_scale(refs: Iterable[Ref]) -> float:
    """Of the floats among them, without the fill values of masks."""
    scales = [scale(values.load(ref)) for ref in refs if is_float(dtype_of(ref))]
    return max((each for each in scales if each < -MASK_FILL_FROM), default=0.0)


def _may_be_rounding(aligned: Aligned, verdict: Verdict) -> bool:
    """Never in a tree, where a flipped split is a fault."""
    if verdict.cause != "values" or not _is_past_automatic(verdict.difference):
        return False
    return not any(op_kinds.is_tree(aligned.alignment.graph.nodes[index]) for index in verdict.region.nodes)


def _is_past_automatic(difference: Difference) -> bool:
    """Only magnitudes differ, and the user has set no tolerance."""
    return difference.would_pass is not None and difference.kind == "automatic"


def _rounding(aligned: Aligned, ops: list[int] | None, tensors: list[int]) -> Noise:
    return aligned.candidate.baseline.original.rounding(aligned.sample.feed, aligned.alignment.trace, ops, tensors)


# Outputs


class Pardoned(NamedTuple):
    outcome: Outcome  # as it should count
    pardon: Pardon


def must_be_pinned(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """The ops that differ from the original's without failing."""
    return [verdict for verdict in verdicts if verdict.status == "known" or verdict.cause in ("random", "tie")]


class OutputPardons:
    """For a sample whose outputs fail, and none of whose ops does."""

    def __init__(self, aligned: Aligned) -> None:
        self.aligned = aligned
        self._tensors = [aligned.alignment.trace.outputs[each.in_original] for each in aligned.candidate.outputs]

    def grant(self, outcome: Outcome, verdicts: Sequence[Verdict]) -> Pardoned | None:
        differing = must_be_pinned(verdicts)
        if differing:
            pinned = self.after_rounding(outputs.pinned(self.aligned, differing))
            if pinned.ok:
                return Pardoned(pinned, _gravest(differing))
        rounded = self.after_rounding(outcome)
        if rounded.ok:
            return Pardoned(rounded, "rounding")
        if outcome.does_not_load or any(difference.kind == "configured" for difference in outcome.failed):
            return None
        jumping = [verdict for verdict in verdicts if verdict.agrees and self._jumps(verdict)]
        if jumping and self._flips_by_rounding(jumping, differing):
            pinned = self.after_rounding(outputs.pinned(self.aligned, [*differing, *jumping]))
            if pinned.ok:
                return Pardoned(pinned, "flip")
        approximated = [verdict for verdict in verdicts if verdict.agrees and self._is_approximated(verdict)]
        if approximated and self._is_within_approximation(rounded, approximated):
            pinned = self.after_rounding(outputs.pinned(self.aligned, [*differing, *approximated]))
            if pinned.ok:
                return Pardoned(pinned, "approximation")
        return None

    def is_right_by_default(self, outcome: Outcome) -> bool:
        """Whether only a configured tolerance fails it."""
        if outcome.failure:
            return False
        want = outputs.recorded_outputs(self.aligned)
        by_default = outputs.compared(self.aligned.candidate, outcome.sample, outcome.got, want, configured=False)
        return self.after_rounding(by_default).ok

    def after_rounding(self, outcome: Outcome) -> Outcome:
        """The outcome with those outputs passing that differ by no more than rounding moves the original's."""
        if not outcome.failed or not all(map(_is_past_automatic, outcome.failed)) or self.aligned.candidate.has_trees:
            return outcome
        trace = self.aligned.alignment.trace
        differences = list(outcome.differences)
        given = _largest_scale(outcome.sample.feed.values())
        for position, moved in enumerate(self._noise):
            if not differences[position].ok and moved is not None:
                got, want = values.load(outcome.got[position]), trace.load(self._tensors[position])
                differences[position] = within_noise(got, want, moved, differences[position], given)
        return replace(outcome, differences=differences)

    @functools.cached_property
    def _noise(self) -> Noise:
        return _rounding(self.aligned, None, self._tensors)

    def _jumps(self, verdict: Verdict) -> bool:
        alignment = self.aligned.alignment
        graph = alignment.graph
        for index in verdict.nodes:
            result = alignment.made.get(next(iter(graph.writes[index]), ""))
            for name in graph.reads[index][:2]:
                if alignment.frontier.get(name) and op_kinds.jumps(graph.nodes[index], alignment.fed.get(name), result):
                    return True
        return False

    def _flips_by_rounding(self, jumping: Sequence[Verdict], differing: Sequence[Verdict]) -> bool:
        """Of the first such op that differs where only `differing` are pinned. If none does, no flip is the cause."""
        alignment, rules = self.aligned.alignment, self.aligned.candidate.rules
        names = [name for verdict in jumping for name in verdict.region.results]
        got = self._as_far_as_it_runs(names, outputs.results_of(differing))
        for name, ref in got.items():
            ours, theirs = values.load(ref), values.load(alignment.fed[name])
            if compare(ours, theirs, rules.for_output(None, [ref])).ok:
                continue
            if op_kinds.is_chooser(alignment.graph.nodes[alignment.graph.producer[name]]):
                return True  # any number of scores may be tied, and pinning checks that they are right
            return _differs_rarely(ours, theirs, RARE_WHEN_LOSSY if rules.budget else RARE)
        return False

    def _as_far_as_it_runs(self, names: list[str], pins: set[str]) -> Feed:
        """After a flip that sets a length, a pinned draw of the original's length no longer fits."""
        for count in range(len(names), max(0, len(names) - SHORTER_RUNS), -1):
            with contextlib.suppress(RunFailure):
                got = outputs.tensors(self.aligned, self.aligned.runner, names[:count], pins, optimize=True)
                return {name: got[name] for name in names[:count]}
        return {}

    def _is_approximated(self, verdict: Verdict) -> bool:
        nodes = self.aligned.alignment.graph.nodes
        return any(nodes[index].op_type in op_kinds.APPROXIMATED for index in verdict.region.nodes)

    def _is_within_approximation(self, outcome: Outcome, approximated: Sequence[Verdict]) -> bool:
        """Their error may grow as their values do on the way to the output. A logarithm makes far more of it."""
        fed = self.aligned.alignment.fed
        least = min(_largest_scale([fed[name]]) for name in outputs.results_of(approximated))
        for difference, got in zip(outcome.differences, outcome.got, strict=True):
            gain = min(MOST_GAIN, max(1.0, _largest_scale([got]) / (least or 1.0)))
            is_small = difference.would_pass and (difference.max_abs_error or 0) <= gain * APPROXIMATION
            if not (difference.ok or is_small):
                return False
        return not outcome.failure


def _differs_rarely(ours: np.ndarray, theirs: np.ndarray, share: float) -> bool:
    if np.shape(ours) != np.shape(theirs):  # a selection that kept one element more or less
        return abs(np.size(ours) - np.size(theirs)) <= max(FEW * np.ndim(ours), RARE * np.size(theirs))
    kept = np.isclose(ours.astype(float), theirs.astype(float), FLIPPED_BY, 0, equal_nan=True)
    return bool(np.count_nonzero(~kept) <= max(FEW, share * ours.size))


def _gravest(differing: Sequence[Verdict]) -> Pardon:
    if any(verdict.status == "known" for verdict in differing):
        return "known"
    if any(verdict.cause == "random" for verdict in differing):
        return "random"
    return "tie"
