"""One file, with all that it is judged against."""

import functools
import os
from dataclasses import dataclass, field

from gate.judge import binding, noise, traits
from gate.judge.align.trace import Trace
from gate.judge.align.walk import Walk
from gate.judge.bench import Bench, Stop
from gate.judge.compare import compare
from gate.judge.graph import Graph
from gate.judge.noise import Noise
from gate.judge.onnx_original import OnnxOriginal
from gate.judge.original import Original
from gate.judge.pieces import Feed
from gate.judge.runner import Runner
from gate.judge.samples import Sample
from gate.judge.tolerance import OUTPUT, Rules
from gate.model.plan import Tolerance
from gate.worker import values


@dataclass
class Reference:
    """An original with its samples. `names` has an entry for each of its outputs, None for one that is dropped."""

    original: Original
    samples: list[Sample]
    names: list[str | None]
    lenient: bool = False
    traces: dict[str, Trace] = field(default_factory=dict)

    @property
    def kept(self) -> list[int]:
        return [position for position, name in enumerate(self.names) if name]

    def trace(self, sample: Sample) -> Trace:
        if sample.label not in self.traces:
            self.traces[sample.label] = trace = self.original.record(sample.feed)
            if sample.outputs and not any(op.random for op in trace.ops):
                self._insist_on_same_answer(sample, trace)
        return self.traces[sample.label]

    def _insist_on_same_answer(self, sample: Sample, trace: Trace) -> None:
        rules = Rules(Tolerance(), None, self.lenient)
        for position in self.kept:
            first = sample.outputs[position]
            again = trace.values[trace.outputs[position]] if len(trace.outputs) == len(sample.outputs) else None
            rule = rules.automatic([first], OUTPUT)
            if compare(values.load(again), values.load(first), rule).ok:
                continue
            with self.original.running() as run:  # recording may itself have changed a kernel
                outputs = run(sample.feed)
            difference = compare(values.load((outputs + [None] * len(self.names))[position]), values.load(first), rule)
            if not difference.ok:
                raise Stop(
                    "build",
                    f"the original is not deterministic: on a second run of {sample.label}, {self.names[position]} "
                    f"differs from the first ({difference.reason}). No export can match it. "
                    "Remove its hidden state or randomness, or make that an input",
                )
            if len(trace.outputs) != len(sample.outputs):
                raise Stop("build", "the original gives another number of outputs while its ops are recorded")
            trace.replace(trace.outputs[position], first)  # the plain run is the truth


@dataclass
class Subject:
    bench: Bench
    graph: Graph
    reference: Reference
    rules: Rules
    plain: Runner  # onnxruntime, to run the file without optimizations
    step: str | None = None
    complaint: str | None = None  # the checker's

    @property
    def label(self) -> str:
        """The user's own file by name, or what it is."""
        if self.graph.path.startswith(self.bench.job.scratch):
            return f"the result of {self.step}" if self.step else "the export"
        return os.path.relpath(self.graph.path, self.bench.job.folder).replace(os.sep, "/")

    @functools.cached_property
    def outputs(self) -> list[tuple[str, int, int]]:
        """Each compared output's name, its position in the original's and in the file's. Empty if counts differ."""
        kept, names = self.reference.kept, self.reference.names
        ours = range(len(kept)) if len(self.graph.outputs) == len(kept) else kept
        if len(self.graph.outputs) not in (len(kept), len(names)):
            return []
        return [(names[theirs] or "", theirs, own) for theirs, own in zip(kept, ours, strict=True)]

    @functools.cached_property
    def has_trees(self) -> bool:
        return any(map(traits.is_tree, self.graph.nodes))

    def feed(self, sample: Sample) -> Feed:
        convert = self.rules.lenient or bool(self.rules.budget) or isinstance(self.reference.original, OnnxOriginal)
        return binding.feed_for(self.graph, sample.feed, convert=convert)

    def walk(self, sample: Sample, runner: Runner) -> Walk:
        trace, feed = self.reference.trace(sample), self.feed(sample)
        names = binding.input_names(self.graph, sample.feed)
        inputs = {name: (trace.inputs.get(theirs), feed[name]) for name, theirs in names.items()}
        outputs = {self.graph.outputs[own]: trace.outputs[theirs] for _, theirs, own in self.outputs}
        return Walk(self.graph, trace, runner, self.rules, inputs, outputs)

    def noise(self, sample: Sample, ops: list[int] | None, tensors: list[int]) -> Noise:
        self.bench.progress("ops", "measuring rounding")
        return self.reference.original.noise(sample.feed, self.reference.trace(sample), ops, tensors)

    def quantization_loss(self, sample: Sample, ops: list[int] | None, tensors: list[int]) -> Noise:
        """Known only for an ONNX original, whose ops can be run on other inputs."""
        original, trace = self.reference.original, self.reference.trace(sample)
        if not isinstance(original, OnnxOriginal):
            return [None] * len(tensors)
        return noise.by_quantizing(trace, tensors, self.bench.store, original.rerun(sample.feed, trace, ops, tensors))
