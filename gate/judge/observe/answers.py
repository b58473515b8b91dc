"""An original with its samples, its answers to them, and one recorded run for each of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gate.judge.decide.difference import Difference
from gate.judge.execute.original import Original
from gate.judge.execute.trace import Trace
from gate.judge.graph.refs import shape_of, size_of
from gate.judge.inputs.sample import Sample
from gate.judge.numerics.compare import compare
from gate.judge.numerics.rounding import Rounding, recompare
from gate.judge.numerics.tolerance import Rules
from gate.judge.observe import refused
from gate.judge.stop import Stop
from gate.model.plan import Tolerance
from gate.model.result import Op, Source
from gate.worker import values
from gate.worker.protocol import Ref

LARGE_SAMPLE, LARGE_ANSWER = 1 << 18, 1 << 24  # elements
PASS_STATE = "Take the state as an input and return its new value as an output, so that the caller carries it."


@dataclass(frozen=True)
class Answers:
    """`names` has an entry for each of the original's outputs, None for one that is dropped."""

    original: Original
    every: list[Sample]  # with those that are set aside
    names: list[str | None]
    lenient: bool = False
    _traces: dict[str, Trace] = field(default_factory=dict, repr=False)  # each sample is recorded once

    @property
    def samples(self) -> list[Sample]:
        return [sample for sample in self.every if not sample.is_set_aside]

    @property
    def kept(self) -> list[int]:
        return [position for position, name in enumerate(self.names) if name]

    @property
    def first_for_ops(self) -> Sample:
        """The first sample, or the smallest if that is large. An axis of 1 or a dummy makes ops trivial."""
        first = self.samples[0]
        usable = [each for each in self.samples if not is_degenerate(each, first)]
        usable = [each for each in usable if not each.is_dummy] or usable
        if _elements(usable[0]) <= LARGE_SAMPLE and sum(map(size_of, usable[0].outputs)) <= LARGE_ANSWER:
            return usable[0]
        return min(usable, key=lambda each: (is_tiny(each, first), _elements(each)))

    def trace(self, sample: Sample) -> Trace:
        if sample.label not in self._traces:
            trace = self.original.record(sample.feed)
            if sample.outputs:
                self._insist_on_same_answer(sample, trace)
            self._traces[sample.label] = trace
        return self._traces[sample.label]

    def _insist_on_same_answer(self, sample: Sample, trace: Trace) -> None:
        """Raises Stop where the original does not repeat itself, unless that is for its random ops or for rounding."""
        recorded = [trace.values[tensor] for tensor in trace.outputs]
        has_all = len(recorded) == len(sample.outputs)
        draws = any(op.random for op in trace.ops)
        for position in self.kept:
            difference = self._against_first_run(sample, recorded, position)
            if has_all and difference.ok:
                continue
            if not draws:
                with self.original.running() as run:  # recording may itself have changed a kernel
                    difference = self._against_first_run(sample, run(sample.feed), position)
            if not difference.ok:
                writes = self.original.state_writes(sample.feed)
                if not writes and (draws or (has_all and self._is_rounding(sample, trace, position))):
                    continue
                raise _unrepeatable(writes, sample, f"{self.names[position]} differs from the first", difference)
            if not has_all:
                raise Stop("build", "the original gives another number of outputs while its ops are recorded")
            # The plain run is the truth. But within rounding the recording stays whole, as later ops have read it.
            if not self._is_rounding(sample, trace, position):
                trace.replace(trace.outputs[position], sample.outputs[position])

    def _is_rounding(self, sample: Sample, trace: Trace, position: int) -> bool:
        """Another number of threads sums in another order, and a model may make much of that on extreme inputs."""
        if sample.origin == "search":  # the plain samples have shown that it repeats itself
            return True
        tensor, first = trace.outputs[position], sample.outputs[position]
        (noise,) = self.original.rounding(sample.feed, trace, None, [tensor])
        if noise is None or shape_of(first) != shape_of(trace.values[tensor]):
            return False
        rule = Rules(Tolerance(), None, self.lenient).for_output(None, [first])
        return recompare(trace.load(tensor), values.load(first), rule, Rounding(noise)) is not None

    def _against_first_run(self, sample: Sample, outputs: list[Ref], position: int) -> Difference:
        first = sample.outputs[position]
        again = outputs[position] if position < len(outputs) else None
        rule = Rules(Tolerance(), None, self.lenient).for_output(None, [first])
        return compare(values.load(again), values.load(first), rule)


def _elements(sample: Sample) -> int:
    return sum(map(size_of, sample.feed.values()))


def is_degenerate(sample: Sample, first: Sample) -> bool:
    """Whether it has an axis of 1, or an empty batch, where `first` has more."""
    for name, ref in sample.feed.items():
        sizes = zip(shape_of(ref) or (), shape_of(first.feed[name]) or (), strict=False)
        if any(size < usual and size <= min(position, 1) for position, (size, usual) in enumerate(sizes)):
            return True
    return False


def is_tiny(sample: Sample, first: Sample) -> bool:
    """Whether an axis after the first has shrunk to next to nothing, as in an image of 1 by 1."""
    for name, ref in sample.feed.items():
        sizes = list(zip(shape_of(ref) or (), shape_of(first.feed[name]) or (), strict=False))
        if any(size < usual and size <= 2 for size, usual in sizes[1:]):
            return True
    return False


def _unrepeatable(writes: Mapping[str, Source], sample: Sample, symptom: str, difference: Difference) -> Stop:
    symptom = f"on a second run of {sample.label}, {symptom} ({difference.reason})"
    if not writes:
        advice = "No export can match it. Remove its hidden state or randomness, or make that an input"
        return Stop("build", f"the original is not deterministic: {symptom}. {advice}")
    states: dict[Source, list[str]] = {}
    for state, source in writes.items():
        states.setdefault(source, []).append(f"'{state}'")
    ops = tuple(_state_write(source, names, sample) for source, names in states.items())
    return Stop("export", f"{ops[0].reason}: {symptom}", ops=ops)


def _state_write(source: Source, states: list[str], sample: Sample) -> Op:
    reason = f"the model writes {', '.join(states)} for its next call, and an ONNX file keeps nothing between calls"
    return refused.as_op((source,), reason, "capture", PASS_STATE, sample=sample.label)
