"""Measure what rounding alone does to an op's results, and compare them again with room for that.

Three things round. The cheapest is measured first, and the next only while the op still differs:

- the original's own ops;
- the file's nodes, as where SiLU multiplies Sigmoid's absolute error by its input;
- a threshold or a pole inside the op, at which the last bits of an input decide.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gate.judge.align.regions import Region
from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference, worst
from gate.judge.decide.observation import Pardon, Retry
from gate.judge.execute import nudging
from gate.judge.execute.original import Given
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, is_float
from gate.judge.numerics.rounding import Rounding, recompare
from gate.judge.numerics.scale import largest_scale, scale
from gate.judge.observe import comparison, replay
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.comparison import Comparison
from gate.judge.observe.replay import Replayed
from gate.worker import values
from gate.worker.protocol import Feed

MOST_NUDGES = 4  # each in both directions
MOST_FAILURES = 8  # on one sample; the file has failed by then, and later ops get only the first measurement
FAR_PAST_THE_FILES = 100  # times what the file's rounding may count for: such an error is not worth measuring it
Measured = dict[str, Rounding]  # by result


class RoundingMeter:
    """For the ops of one sample."""

    def __init__(self, aligned: Aligned, differing: Sequence[Region] = ()) -> None:
        """One run of the original measures all the `differing` regions."""
        self._aligned = aligned
        self._failures = 0
        alignment = aligned.alignment
        differing = [
            region for region in differing if self._may_round(region) and all(map(alignment.fits, region.results))
        ]
        names = [name for region in differing for name in region.results]
        self._in_original: dict[str, np.ndarray | None] = {}
        if names:
            ops = sorted({op for region in differing for op in region.ops})
            tensors = [alignment.pairs[name].tensor for name in names]
            noise = aligned.stage.original.rounding(aligned.sample.feed, alignment.trace, ops, tensors)
            self._in_original = dict(zip(names, noise, strict=True))

    def on_the_sample(self, region: Region, found: Difference) -> Retry | None:
        """None where rounding does not explain what was `found`."""
        alignment = self._aligned.alignment
        pairs = {name: alignment.pairs[name] for name in region.results if alignment.pairs[name].basis != "tie"}
        comparisons = {
            name: comparison.of_result(alignment, region, name, alignment.made[name], pair.tensor)
            for name, pair in pairs.items()
        }
        return self._retry(_Op(self._aligned, region, comparisons, {}, {}), found, self._in_original)

    def on_made_up(self, region: Region, given: Given, replayed: Replayed) -> Retry | None:
        op = _Op(self._aligned, region, replayed.comparisons, given, replayed.proof.given)
        return self._retry(op, replayed.difference, {})

    def _may_round(self, region: Region) -> bool:
        """Never in a tree, where a flipped split is a fault."""
        return not any(op_kinds.is_tree(self._aligned.alignment.graph.nodes[index]) for index in region.nodes)

    def _retry(self, op: "_Op", found: Difference, in_original: Mapping[str, np.ndarray | None]) -> Retry | None:
        if found.max_abs_error is None or not op.is_measurable or not self._may_round(op.region):
            return None
        for pardon, measured in op.measurements(in_original, found.max_abs_error):
            if passed := op.recompared(measured):
                return Retry(pardon, passed)
            if self._failures >= MOST_FAILURES:
                break
        self._failures += 1
        return None


class _Op:
    """One op on one set of values. `given` and `replaced` hold those that are not the sample's, for either side."""

    def __init__(
        self, aligned: Aligned, region: Region, comparisons: Mapping[str, Comparison], given: Given, replaced: Feed
    ) -> None:
        self.aligned, self.region, self.comparisons = aligned, region, comparisons
        self.given, self.replaced = given, replaced
        self.alignment = aligned.alignment

    @property
    def is_measurable(self) -> bool:
        """Only numbers of one size round, and a quantized op has a measurement of its own."""
        for got, want, rule in self.comparisons.values():
            are_numbers = all(isinstance(each, np.ndarray) and each.dtype.kind not in "Oc" for each in (got, want))
            if not are_numbers or got.size != want.size or rule.typical:
                return False
        return True

    def recompared(self, measured: Measured) -> Difference | None:
        """The passing comparison, if every result passes."""
        found = []
        for name, each in self.comparisons.items():
            plain = each.difference()
            passed = plain if plain.ok else recompare(*each, measured[name])
            if passed is None or (not plain.ok and plain.max_abs_error is None):
                return None
            found.append(passed)
        return worst([each for each in found if each.kind == "rounding"] or found)

    def measurements(
        self, in_original: Mapping[str, np.ndarray | None], error: float
    ) -> Iterator[tuple[Pardon, Measured]]:
        """Each includes those before it."""
        alignment = self.alignment
        known = alignment.with_values(self.replaced)
        inputs = [known.get(name) for name in alignment.graph.needs(self.region.nodes)]
        rtol = alignment.matcher.rules.automatic(inputs).rtol
        input_scale = largest_scale(inputs)
        own = {name: self._own_atol_at_this_scale(name) for name in self.comparisons}
        measured = {name: Rounding(in_original.get(name), rtol * input_scale, in_file=own[name]) for name in own}
        yield "rounding", measured
        in_file = self._in_file(rtol, input_scale, error)
        measured = {name: replace(each, in_file=max(in_file[name], own[name])) for name, each in measured.items()}
        yield "rounding", measured
        for unstable in self._unstable():
            yield "flip", {name: replace(each, unstable=unstable.get(name)) for name, each in measured.items()}

    def _own_atol_at_this_scale(self, name: str) -> float:
        """An `atol` that the user sets is for the plain samples. On extremes it grows as the automatic one does."""
        _, want, rule = self.comparisons[name]
        is_extreme = self.aligned.sample.origin == "search" or bool(self.given)
        ordinary = largest_scale([self.aligned.ordinary.fed.get(name)])
        if rule.kind != "configured" or not is_extreme or not ordinary:
            return 0.0
        return thresholds.EXTREMES_FACTOR * rule.atol * max(1.0, scale(want) / ordinary)

    def _in_file(self, rtol: float, input_scale: float, error: float) -> dict[str, float]:
        """The error that the file's own nodes may add to each result.

        It counts up to what would be small on an ordinary sample, or beside the op's inputs. Past that, the export
        has chosen an unstable formula, which is a fault.
        """
        ceilings = {}
        for name, (_, want, _) in self.comparisons.items():
            ordinary = largest_scale([self.aligned.ordinary.fed.get(name)])
            ceiling = max(rtol * max(ordinary, scale(want)), thresholds.APPROXIMATION * input_scale)
            ceilings[name] = ceiling if is_float(want.dtype.name) else 0.0
        is_near = error <= FAR_PAST_THE_FILES * max(ceilings.values())
        moved = self._moved_by_inner_nodes() if is_near else {}
        return {name: min(most, thresholds.ROUNDING_FACTOR * moved.get(name, 0.0)) for name, most in ceilings.items()}

    def _moved_by_inner_nodes(self) -> dict[str, float]:
        """How far each result moves when every tensor inside the op errs by as much as its node may."""
        graph = self.alignment.graph
        nudge = nudging.nudge(graph.store, 0, 1, spares_exact=False)
        generator = np.random.default_rng(0)

        def nudged(index: int, given: Feed) -> Feed:
            changed = {}
            for name, ref in given.items():
                maker = graph.producer.get(name)
                if maker not in self.region.nodes or name not in self.aligned.variation.in_export:
                    continue
                changed[name] = nudge(ref)
                if graph.nodes[maker].op_type in op_kinds.APPROXIMATED and is_float(dtype_of(ref)):
                    array = values.load(changed[name])
                    errors = generator.choice([-1, 1], array.shape) * thresholds.APPROXIMATION / 2
                    changed[name] = graph.store.save((array + errors).astype(array.dtype))
            return changed

        try:
            made = self.alignment.rerun(self.region.nodes, self.replaced, nudged)
        except RunFailure:
            return {}
        before = [graph.store.save(each.got) for each in self.comparisons.values()]
        responses = nudging.responses(before, [made.get(name) for name in self.comparisons])
        pairs = zip(self.comparisons, responses, strict=True)
        return {name: float(moved.max(initial=0)) for name, moved in pairs if moved is not None}

    def _unstable(self) -> Iterator[dict[str, np.ndarray | None]]:
        """How far the original's results move with the last bits of its inputs. Each measurement adds to the last."""
        trace, store = self.alignment.trace, self.alignment.graph.store
        again = replay.prepare(self.aligned, self.region, most_elements=math.inf)
        if again is None:
            return
        start = {tensor: self.given.get(tensor, trace.values[tensor]) for tensor in again.given.values()}
        rounded = {tensor for name, tensor in again.given.items() if self._is_rounded_inside(name)}
        before = again.in_original(start) if rounded else None
        if before is None:
            return
        unstable: nudging.Noise = [None] * len(before)
        for seed in range(MOST_NUDGES):
            for direction in (1, -1):
                nudge = nudging.nudge(store, seed, direction * thresholds.INNER_STEPS)
                after = again.in_original(start | {tensor: nudge(start[tensor]) for tensor in sorted(rounded)})
                unstable = nudging.largest(unstable, nudging.responses(before, after or ()))
            yield dict(zip(self.region.results, unstable, strict=True))
            if not self._has_few_large_errors():  # one more nudge can hit only a few more thresholds
                return

    def _is_rounded_inside(self, name: str) -> bool:
        """Not where a single op only compares or rounds that input: both sides then see the very same bits."""
        graph, variation = self.alignment.graph, self.aligned.variation
        if dtype_of(self.alignment.fed[name]) not in nudging.NUDGED_TYPES:
            return False
        if len(variation.computing_ops(self.region.ops)) > 1:
            return True
        untouched = {name}
        for index in self.region.nodes:
            op_type = graph.nodes[index].op_type
            if untouched.isdisjoint(graph.reads[index]) or op_type in op_kinds.STEPWISE | op_kinds.IGNORE_VALUES:
                continue
            if op_type not in op_kinds.MOVING:
                return True
            untouched.update(graph.writes[index])
        return False

    def _has_few_large_errors(self) -> bool:
        for got, want, _ in self.comparisons.values():
            with np.errstate(all="ignore"):
                errors = np.nan_to_num(np.abs(got.reshape(want.shape).astype(np.float64) - want))
            large = np.count_nonzero(errors > errors.max(initial=0) / 2)
            if large > max(thresholds.FEW_FLIPS, thresholds.FLIPPED_SHARE["exact"] * want.size):
                return False
        return True
