"""Hold each quantized op to what its own scales and bit width should lose."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import Region
from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Observation, Retry
from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.graph.refs import dtype_of, is_float, shape_of
from gate.judge.lossy import nodes, noise, weights
from gate.judge.lossy.excess import Excess, percent, rms, share
from gate.judge.lossy.statistics import Noise
from gate.judge.numerics.compare import allowing
from gate.judge.numerics.scale import scale
from gate.judge.observe import calibration, comparison, other_samples
from gate.judge.observe.aligned import Aligned
from gate.model.result import Applied, ToleranceKind
from gate.worker import values

DRAWS = 16  # of the noise, for an op that does not pass on the first
# Where the original's op has one of these, a converter may have folded it into the weights.
FOLDED = {"BatchNormalization", "Mul", "Div"}


def is_quantized(alignment: Alignment, region: Region) -> bool:
    """Whether the op is held to a budget of int8, and not to a tolerance."""
    return alignment.matcher.rules.budget == "int8" and comparison.rule_for(alignment, region, []).kind == "int8"


def observe(aligned: Aligned, region: Region) -> Observation:
    """Of its worst result. The flat budget applies where the op's rounding cannot be measured."""
    found = [_Result(aligned, region, name).observe() for name in region.results]
    return max(found, key=lambda each: (each.differs, each.difference.severity))


class _Result:
    """One result of a quantized op."""

    def __init__(self, aligned: Aligned, region: Region, name: str) -> None:
        self.aligned = aligned
        self.alignment = alignment = aligned.alignment
        self.region = region
        self.name = name
        self.tensor = alignment.pairs[name].tensor
        self.flat = comparison.compare_result(alignment, self.region, name, alignment.made[name])
        self.is_mirrored = alignment.matcher.rules.is_mirrored
        self.generator = np.random.default_rng(0)

    def observe(self) -> Observation:
        flat, made = self.flat, self.alignment.made[self.name]
        if not flat.ok and flat.max_abs_error == 1 and dtype_of(made) in nodes.LEVELS and self._is_rarely_tipped():
            return Observation(difference=Difference(True, None, 1.0, None, Applied("int8", 0.0, 1.0)))
        has_errors = flat.kind == "int8" and flat.ratio is not None and bool(flat.max_abs_error)
        if has_errors and shape_of(made) is not None and noise.is_measurable(self.alignment, self.region.nodes):
            with np.errstate(all="ignore"):
                if found := self._by_its_rounding():
                    return found
        return Observation(difference=flat)

    def _is_rarely_tipped(self) -> bool:
        got, want = values.load(self.alignment.made[self.name]), self.alignment.trace.load(self.tensor)
        return bool(np.count_nonzero(got != want) <= max(1, thresholds.TIPPED_SHARE * want.size))

    def _by_its_rounding(self) -> Observation | None:
        alignment = self.alignment
        want = alignment.trace.load(self.tensor)
        self.got = values.load(alignment.made[self.name]).reshape(want.shape).astype(np.float64)
        self.counts = np.isfinite(want) & comparison.unmasked(alignment, self.name, want.shape)
        self.grid = calibration.grid_of(alignment, self.name)
        self.noise = Noise(np.where(self.counts, want, 0).astype(np.float64), self._float_error(want))
        arithmetic = self._arithmetic(want)
        if arithmetic is None:
            return None
        bits = nodes.fewest_bits(alignment.graph, self.region.nodes, alignment.fed)
        ceiling, has_outliers = self._ceiling(
            want, thresholds.OP_BUDGET["int8"] if bits >= 8 else thresholds.NARROW_BUDGET
        )
        tests = [arithmetic, ceiling]
        if not self.is_mirrored:
            tests = [*self._weights(), *self._calibration(), *tests]
        failed = next((each for each in tests if each.ratio > 1), None)  # causes come before their symptoms
        kind: ToleranceKind = "int8" if bits >= 8 else "int4"
        loss = share(self._lost(want), scale(want))
        applied = Applied(kind, 0.0, self.noise.allowed)
        passed = Difference(True, None, self.flat.max_abs_error, max(arithmetic, ceiling).ratio, applied, loss=loss)
        if failed:
            would_pass = allowing(0.0, self.flat.max_abs_error or 0.0)
            applied = Applied(kind, 0.0, rms(np.where(self.counts, self.got - want, 0)) / failed.ratio)
            found = Difference(False, failed.reason, passed.max_abs_error, failed.ratio, applied, would_pass, loss=loss)
            return Observation(failed.fault, found)
        if has_outliers:
            return Observation("coarse", replace(passed, ok=False), Retry("outliers", passed))
        return Observation(difference=passed)

    def _float_error(self, want: np.ndarray) -> float:
        involved = [self.alignment.made.get(name) for i in self.region.nodes for name in self.alignment.graph.writes[i]]
        return self.alignment.matcher.rules.automatic(involved).rtol * scale(want)

    def _error(self, want: np.ndarray) -> np.ndarray:
        """Apart from the last rounding and clipping, which the calibration answers for."""
        if self.grid and not self.is_mirrored:
            want = self.grid.rounded(want)
        return np.where(self.counts, self.got - want, 0)

    def _lost(self, want: np.ndarray) -> float:
        """With the last rounding. Clipping may be harmless, and has a test of its own."""
        if self.grid and not self.is_mirrored:
            want = self.grid.clipped(want)
        return rms(np.where(self.counts, self.got - want, 0))

    def _arithmetic(self, want: np.ndarray) -> Excess | None:
        exact = self._exact(want)
        error = self._error(want)
        found = None
        for count in (1, DRAWS):
            while len(self.noise) < count:
                draw = noise.draw(self.alignment, self.region.nodes, self.name, exact, self.generator)
                if draw is None:
                    return None
                self.noise.add(np.where(self.counts, draw.reshape(want.shape), 0))
            found = self.noise.test(error)
            # An input that is clipped, or the same all over, is not rounded at random.
            if found.ratio > 1 and (again := self._on_rounded_inputs) is not None:
                found = min(found, self.noise.test(self._error(again)))
            if found.ratio <= 1:
                break
        return found

    def _exact(self, want: np.ndarray) -> set[str]:
        """An original that rounds this result as the file does has the file's integer weights too."""
        if not (self.is_mirrored and self.grid and np.allclose(self.grid.rounded(want), want, 1e-5, 0)):
            return set()
        graph = self.alignment.graph
        reads = {name for index in self.region.nodes for name in graph.reads[index]}
        return {name for name in reads if not self.alignment.frontier.get(name)}

    @functools.cached_property
    def _on_rounded_inputs(self) -> np.ndarray | None:
        """What the original's op gives for its inputs as the file rounds them."""
        alignment, graph = self.alignment, self.alignment.graph
        given = {}
        for node in (graph.nodes[index] for index in self.region.nodes):
            if node.op_type not in (nodes.QUANTIZE, nodes.DYNAMIC) or node.input[0] not in alignment.pairs:
                continue
            names = node.output if node.op_type == nodes.DYNAMIC else [node.output[0], *node.input[1:], ""]
            integers, step, zero = (alignment.fed.get(name) for name in names[:3])
            tensor = alignment.pairs[node.input[0]].tensor
            if grid := nodes.grid_of(integers, step, zero):
                recorded = alignment.trace.load(tensor)
                rounded = grid.floats(values.load(integers)).astype(recorded.dtype)
                given[tensor] = graph.store.save(rounded.reshape(recorded.shape))
        if self.is_mirrored or not given or not self.region.ops or self.tensor in given:
            return None
        replayed = self.aligned.stage.original.replay(alignment.trace, self.region.ops, given, [self.tensor])
        if not replayed or shape_of(replayed[0]) != self.got.shape:
            return None
        return np.asarray(values.load(replayed[0]))

    def _ceiling(self, want: np.ndarray, most: float) -> tuple[Excess, bool]:
        """However coarse the file's scales are. Also says whether it took outliers in the input to pass."""
        lost = self._lost(want)
        size = scale(want)
        if lost > most * size:  # this sample's values may be small by chance
            others = other_samples.recorded(self.aligned, is_in_doubt=True)
            size = max([size, *(scale(trace.load(self.tensor)) for _, trace in others if trace.values[self.tensor])])
        reason = f"errs by {percent(share(lost, size))} of its own scale, past the budget of {most:.0%}"
        found = Excess(share(lost, most * size), "coarse", reason)
        if found.ratio <= 1 or found.ratio > thresholds.OUTLIERS_FACTOR or (again := self._on_rounded_inputs) is None:
            return found, False
        if rms(self._error(again)) > most * size:
            return found, False
        return found._replace(ratio=found.ratio / thresholds.OUTLIERS_FACTOR), True

    def _calibration(self) -> list[Excess]:
        grids = calibration.at_entries(self.aligned, self.region.nodes)
        if self.grid:
            grids[self.name] = self.grid
        return [calibration.test(self.aligned, name, grid) for name, grid in grids.items()]

    def _weights(self) -> Iterator[Excess]:
        originals = self._original_weights()
        for weight in weights.of(self.alignment, self.region.nodes):
            yield weights.against(weight, originals)
            yield weights.use_of_levels(weight)

    def _original_weights(self) -> list[np.ndarray]:
        """Only an ONNX original shows them."""
        original = self.aligned.stage.original
        if not isinstance(original, OnnxOriginal):
            return []
        graph = original.graph
        members = original_nodes(self.aligned, self.region)
        if any(graph.nodes[index].op_type in FOLDED for index in members) and len(members) > 1:
            return []
        refs = [graph.weights.get(name) for name in graph.needs(members)]
        refs += [graph.constant(graph.producer[name]) for name in graph.needs(members) if name in graph.producer]
        return [values.load(ref) for ref in refs if is_float(dtype_of(ref))]


def original_nodes(aligned: Aligned, region: Region) -> list[int]:
    """The nodes of an ONNX original that an op stands for, apart from those in bodies."""
    original, trace = aligned.stage.original, aligned.alignment.trace
    if not isinstance(original, OnnxOriginal):
        return []
    results = {tensor for op in region.ops for tensor in trace.ops[op].outputs}
    names = (name for name, tensor in trace.hints.items() if tensor in results)
    return sorted({original.graph.producer[name] for name in names if name in original.graph.producer})
