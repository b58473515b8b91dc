"""An original with its samples, and one recorded run for each of them."""

from dataclasses import dataclass, field

from gate.judge.execute.original import Original
from gate.judge.execute.trace import Trace
from gate.judge.inputs.sample import Sample
from gate.judge.numerics.compare import Difference, compare
from gate.judge.numerics.tolerance import Rules
from gate.judge.stop import Stop
from gate.model.plan import Tolerance
from gate.worker import values
from gate.worker.protocol import Ref


@dataclass(frozen=True)
class Baseline:
    """An original with its samples. `names` has an entry for each of its outputs, None for one that is dropped."""

    original: Original
    samples: list[Sample]
    names: list[str | None]
    lenient: bool = False
    _traces: dict[str, Trace] = field(default_factory=dict, repr=False)  # each sample is recorded once

    @property
    def kept(self) -> list[int]:
        return [position for position, name in enumerate(self.names) if name]

    def trace(self, sample: Sample) -> Trace:
        if sample.label not in self._traces:
            trace = self.original.record(sample.feed)
            if sample.outputs and not any(op.random for op in trace.ops):
                self._insist_on_same_answer(sample, trace)
            self._traces[sample.label] = trace
        return self._traces[sample.label]

    def _insist_on_same_answer(self, sample: Sample, trace: Trace) -> None:
        recorded = [trace.values[tensor] for tensor in trace.outputs]
        has_all = len(recorded) == len(sample.outputs)
        for position in self.kept:
            if has_all and self._against_first_run(sample, recorded, position).ok:
                continue
            with self.original.running() as run:  # recording may itself have changed a kernel
                difference = self._against_first_run(sample, run(sample.feed), position)
            if not difference.ok:
                raise Stop(
                    "build",
                    f"the original is not deterministic: on a second run of {sample.label}, {self.names[position]} "
                    f"differs from the first ({difference.reason}). No export can match it. "
                    "Remove its hidden state or randomness, or make that an input",
                )
            if not has_all:
                raise Stop("build", "the original gives another number of outputs while its ops are recorded")
            trace.replace(trace.outputs[position], sample.outputs[position])  # the plain run is the truth

    def _against_first_run(self, sample: Sample, outputs: list[Ref], position: int) -> Difference:
        first = sample.outputs[position]
        again = outputs[position] if position < len(outputs) else None
        rule = Rules(Tolerance(), None, self.lenient).for_output(None, [first])
        return compare(values.load(again), values.load(first), rule)
