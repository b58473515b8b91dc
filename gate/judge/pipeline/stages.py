"""Make each stage of a model's path: the export, a step of the config, or a file that a command made from another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.original import Rejected
from gate.judge.execute.runner import Runner
from gate.judge.explain.advice import Provenance
from gate.judge.explain.experiments import Exporter
from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.inputs.sample import Sample, held_or_set_aside
from gate.judge.inputs.sampler import Sampler
from gate.judge.inputs.sizes import Sizes
from gate.judge.numerics.tolerance import Rules
from gate.judge.observe.answers import Answers
from gate.judge.observe.stage import Maker, Stage
from gate.judge.search.samples import SearchSamples
from gate.judge.stop import Stop
from gate.model.result import Op, Source
from gate.worker.protocol import Feed


@dataclass(frozen=True)
class Task:
    """A stage, with what the loop needs besides to judge it and to explain a failure."""

    stage: Stage
    search: SearchSamples | None
    provenance: Provenance
    is_named_by_user: bool  # the gate's own export and steps cannot mix names up
    opset: int | None = None  # the one that the file must have
    exporter: Exporter | None = None
    has_moved_thresholds: bool = False
    is_a_part: bool = False  # of a file that onnx.checker has seen as a whole
    as_declared: "Task | None" = None  # the same file on the config's own domain, where this one has an app's inputs


@dataclass(frozen=True)
class Earlier:
    """What a file hands on to those that are made from it: itself as their original, and the model's domain."""

    graph: Graph
    sampler: Sampler
    search: SearchSamples | None
    names: Mapping[str, str | None] = field(default_factory=dict)  # of its outputs in the report; None drops one
    sources: Mapping[str, Source] = field(default_factory=dict)  # where its nodes came from

    @classmethod
    def of(cls, task: Task, ops: Sequence[Op]) -> "Earlier":
        """`ops` are those that were reported for that task."""
        graph = task.stage.graph
        names: dict[str, str | None] = dict.fromkeys(graph.outputs if task.stage.outputs else ())
        names |= {graph.outputs[output.in_file]: output.name for output in task.stage.outputs}
        sources = {node.name: op.sources[0] for op in ops if op.sources for node in op.nodes}
        return cls(graph, task.stage.sampler, task.search, names, sources)

    def for_sizes_of(self, later: Graph) -> "Earlier":
        """A second file may be made for one size on purpose, as for a phone."""
        names = binding.input_names(self.graph, self.sampler.samples[0].feed)
        fixed: Sizes = {}
        for name in names.keys() & later.inputs.keys():
            for axis, dim in zip(
                self.sampler.axes[names[name]], later.inputs[name].tensor_type.shape.dim, strict=False
            ):
                if axis and dim.dim_value > 0:
                    fixed[axis] = dim.dim_value
        return self._narrowed(list(self.sampler.inputs), fixed) if fixed else self

    def with_own_inputs(self) -> "Earlier":
        """Without the inputs that the exporter dropped, so that a later file's may be renamed and pair by order."""
        taken = list(binding.input_names(self.graph, self.sampler.samples[0].feed).values())
        return self if len(taken) == len(self.sampler.inputs) else self._narrowed(taken, {})

    def with_calibration(self, batches: Sequence[tuple[str, Feed]]) -> "Earlier":
        """A quantized file is made for data like these batches, which have the names of our file's inputs."""
        names = binding.input_names(self.graph, self.sampler.samples[0].feed)
        renamed = [(label, {names[name]: ref for name, ref in feed.items()}) for label, feed in batches]
        return self.with_real(renamed, "its calibration data")

    def with_real(self, given: Sequence[tuple[str, Feed]], origin: str) -> "Earlier":
        return self._with(self.sampler.with_real(given, origin))

    def answers(self, runner: Runner, doing: str) -> Answers:
        """The file as an original, on the model's own samples. Raises Stop."""
        original = OnnxOriginal(self.graph, runner, self.sources)
        samples: list[Sample] = []
        try:
            with original.running() as run:
                for sample in self.sampler.samples:
                    answered = sample if sample.is_set_aside else replace(sample, outputs=run(sample.feed))
                    samples.append(held_or_set_aside(answered, samples) if answered.outputs else answered)
        except Rejected as rejected:
            raise Stop("step", f"{doing} cannot be judged, as the file before it does not run: {rejected}") from None
        return Answers(original, samples, [self.names.get(name, name) for name in self.graph.outputs])

    def _narrowed(self, names: list[str], fixed: Sizes) -> "Earlier":
        return self._with(self.sampler.narrowed(names, fixed))

    def _with(self, sampler: Sampler) -> "Earlier":
        return replace(self, sampler=sampler, search=self.search and self.search.for_later_file(sampler))


def after(
    earlier: Earlier,
    answers: Answers,
    graph: Graph,
    label: str,
    rules: Rules,
    runner: Runner,
    *,
    step: str | None,
    maker: Maker,
    is_named_by_user: bool = True,
    opset: int | None = None,
) -> Task:
    """The task of a file that was made from an earlier one. `runner` is the reference runtime."""
    stage = Stage(graph, label, answers, earlier.sampler, rules, runner, step, (earlier.graph.outputs,), maker)
    search = earlier.search and earlier.search.for_later_file(earlier.sampler)
    provenance = Provenance({}, committed=False, has_private_data=earlier.sampler.has_private_data)
    return Task(stage, search, provenance, is_named_by_user, opset)
