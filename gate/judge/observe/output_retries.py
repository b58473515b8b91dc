"""Compare a sample's outputs again, where they differ and no op does: with room for rounding, or with ops pinned."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.decide.observation import Pardon
from gate.judge.execute.nudging import Noise
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import size_of
from gate.judge.numerics.compare import compare
from gate.judge.numerics.rounding import Rounding, recompare
from gate.judge.numerics.scale import largest_scale
from gate.judge.observe import outputs, pinning
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import ObservedOp
from gate.judge.observe.outputs import Outcome
from gate.worker import values
from gate.worker.protocol import Feed

SHORTER_RUNS = 12


class Retried(NamedTuple):
    pardon: Pardon
    outcome: Outcome  # which is right


class OutputRetries:
    def __init__(self, aligned: Aligned) -> None:
        self.aligned = aligned
        self._tensors = [aligned.alignment.trace.outputs[each.in_original] for each in aligned.stage.outputs]

    def first_right(self, outcome: Outcome, ops: Sequence[ObservedOp]) -> Retried | None:
        return next((each for each in self._retries(outcome, ops) if each.outcome.ok), None)

    def _retries(self, outcome: Outcome, ops: Sequence[ObservedOp]) -> Iterator[Retried]:
        differing = [op for op in ops if op.must_be_pinned]
        if differing:
            yield Retried(_gravest(differing), self._pinned(differing))
        rounded = self.after_rounding(outcome)
        yield Retried("rounding", rounded)
        if outcome.does_not_load or any(difference.kind == "configured" for difference in outcome.failed):
            return
        jumping = [op for op in ops if op.agrees and self._jumps(op)]
        if jumping and self._flips_by_rounding(jumping, differing):
            yield Retried("flip", self._pinned([*differing, *jumping]))
        approximated = [op for op in ops if op.agrees and self._is_approximated(op)]
        if approximated and self._is_within_approximation(rounded, approximated):
            yield Retried("approximation", self._pinned([*differing, *approximated]))

    def is_right_by_default(self, outcome: Outcome) -> bool:
        """Whether only a configured tolerance fails it."""
        if outcome.failure:
            return False
        want = pinning.recorded_outputs(self.aligned.alignment.trace)
        by_default = outputs.compared(self.aligned.stage, outcome.sample, outcome.got, want, configured=False)
        return self.after_rounding(by_default).ok

    def after_rounding(self, outcome: Outcome) -> Outcome:
        """The outcome with those outputs passing that differ by no more than rounding moves the original's.

        A bound that the user sets on an output is a requirement of its own, and gets no such room.
        """
        stage, trace = self.aligned.stage, self.aligned.alignment.trace
        may_be_rounding = all(each.would_pass and each.kind == "automatic" for each in outcome.failed)
        if not outcome.failed or not may_be_rounding or stage.has_trees:
            return outcome
        differences = list(outcome.differences)
        input_scale = largest_scale(outcome.sample.feed.values())
        for position, (output, moved) in enumerate(zip(stage.outputs, self._noise, strict=True)):
            want = trace.values[self._tensors[position]]
            if differences[position].ok or moved is None:
                continue
            got, recorded, rule = outputs.comparison_of(stage, outcome.sample, output, outcome.got[position], want)
            if isinstance(got, np.ndarray):
                moved = moved.reshape(values.load(want).shape)
                moved, _ = outputs.unmasked(stage, outcome.sample, output.name, moved, moved)
                passed = recompare(got, recorded, rule, Rounding(moved, rule.rtol * input_scale))
                differences[position] = passed or differences[position]
        return replace(outcome, differences=differences)

    @functools.cached_property
    def _noise(self) -> Noise:
        aligned = self.aligned
        noise = aligned.stage.original.rounding(aligned.sample.feed, aligned.alignment.trace, None, self._tensors)
        sizes = [size_of(aligned.alignment.trace.values[tensor]) for tensor in self._tensors]
        return [
            moved if moved is not None and moved.size == size else None
            for moved, size in zip(noise, sizes, strict=True)
        ]

    def _pinned(self, ops: Sequence[ObservedOp]) -> Outcome:
        return self.after_rounding(pinning.as_deployed(self.aligned, ops))

    def _jumps(self, op: ObservedOp) -> bool:
        alignment = self.aligned.alignment
        graph = alignment.graph
        for index in op.nodes:
            result = alignment.made.get(next(iter(graph.writes[index]), ""))
            for name in graph.reads[index][:2]:
                if alignment.frontier.get(name) and op_kinds.jumps(graph.nodes[index], alignment.fed.get(name), result):
                    return True
        return False

    def _flips_by_rounding(self, jumping: Sequence[ObservedOp], differing: Sequence[ObservedOp]) -> bool:
        """Of the first such op that differs where only `differing` are pinned. If none does, no flip is the cause."""
        alignment, rules = self.aligned.alignment, self.aligned.stage.rules
        names = [name for op in jumping for name in op.region.results]
        got = self._as_far_as_it_runs(names, pinning.results_of(differing))
        for name, ref in got.items():
            ours, theirs = values.load(ref), values.load(alignment.fed[name])
            if compare(ours, theirs, rules.for_output(None, [ref])).ok:
                continue
            if any(op_kinds.ranks(alignment.graph.nodes[index]) for index in self.aligned.region_making[name].nodes):
                return True  # any number of scores may be tied, and pinning checks that they are right
            return _differs_rarely(ours, theirs, thresholds.FLIPPED_SHARE["lossy" if rules.budget else "exact"])
        return False

    def _as_far_as_it_runs(self, names: list[str], pins: set[str]) -> Feed:
        """After a flip that sets a length, a pinned draw of the original's length no longer fits."""
        for count in range(len(names), max(0, len(names) - SHORTER_RUNS), -1):
            with contextlib.suppress(RunFailure):
                got = pinning.tensors(self.aligned, self.aligned.runner, names[:count], pins, optimize=True)
                return {name: got[name] for name in names[:count]}
        return {}

    def _is_approximated(self, op: ObservedOp) -> bool:
        nodes = self.aligned.alignment.graph.nodes
        return any(nodes[index].op_type in op_kinds.APPROXIMATED for index in op.region.nodes)

    def _is_within_approximation(self, outcome: Outcome, approximated: Sequence[ObservedOp]) -> bool:
        """Their error may grow as their values do on the way to the output. A logarithm makes far more of it."""
        fed = self.aligned.alignment.fed
        least = min(largest_scale([fed[name]]) for name in pinning.results_of(approximated))
        rounded = [op.verdict.difference for op in approximated if op.verdict.pardon == "rounding"]
        own = max((difference.max_abs_error or 0.0 for difference in rounded), default=0.0)
        for difference, got in zip(outcome.differences, outcome.got, strict=True):
            gain = min(thresholds.MOST_GAIN, max(1.0, largest_scale([got]) / (least or 1.0)))
            is_small = difference.would_pass and (difference.max_abs_error or 0) <= gain * max(
                own, thresholds.APPROXIMATION
            )
            if not (difference.ok or is_small):
                return False
        return not outcome.failure


def _differs_rarely(ours: np.ndarray, theirs: np.ndarray, share: float) -> bool:
    if np.shape(ours) != np.shape(theirs):  # a selection that kept one element more or less
        most = max(thresholds.FEW_FLIPS * np.ndim(ours), thresholds.FLIPPED_SHARE["exact"] * np.size(theirs))
        return abs(np.size(ours) - np.size(theirs)) <= most
    kept = np.isclose(ours.astype(float), theirs.astype(float), thresholds.FLIPPED_BY, 0, equal_nan=True)
    return bool(np.count_nonzero(~kept) <= max(thresholds.FEW_FLIPS, share * ours.size))


def _gravest(differing: Sequence[ObservedOp]) -> Pardon:
    if any(op.verdict.status == "known" for op in differing):
        return "known"
    if any(op.is_random for op in differing):
        return "random"
    return "flip" if any(op.verdict.pardon == "flip" for op in differing) else "tie"
