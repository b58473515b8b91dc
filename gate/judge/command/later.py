"""Judge a file that no exporter wrote as it stands: against what it was made from, or else against the model."""

import os
from collections.abc import Sequence
from dataclasses import replace

from gate import pasted
from gate.judge import results
from gate.judge.command import against_source, exports, lineage, wider
from gate.judge.command.files import Version
from gate.judge.command.whole_run import WholeRun
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import binding, checker, containment, description
from gate.judge.graph.containment import Core
from gate.judge.graph.load import Graph
from gate.judge.graph.outline import outline
from gate.judge.ledger import Event
from gate.judge.lossy import budgets
from gate.judge.pipeline import app_samples, calibrated, paths, rules, stages
from gate.judge.pipeline.pipeline import Link, Pipeline
from gate.judge.pipeline.stages import Earlier, Task
from gate.judge.stop import Stop
from gate.model.plan import Model
from gate.model.result import Finding

DOMAIN_KEYS = ("inputs", "dims", "samples", "outputs", "search", "seed")
SOURCE_KEYS = ("source", "args", "constants", "adapter")
NOT_COMPARED = (
    "{label} was compared with nothing, as {why}. Name the model that it must match, or say why it needs no verdict:\n"
    "  {with_source}\n"
    "  {skipped}"
)
HAS_MORE_NODES = (
    "it has nodes that its export lacks. If the source should lack them too, set 'source: null' under 'files'"
)


def differ(one: Model, other: Model, keys: Sequence[str]) -> bool:
    return any(getattr(one, key) != getattr(other, key) for key in keys)


class LaterFile:
    def __init__(self, pipeline: Pipeline, version: Version, step: str | None, events: Sequence[Event]) -> None:
        """Raises Stop."""
        self._pipeline, self._version, self._step, self._events = pipeline, version, step, events
        self._label = paths.label(pipeline.job, version.path)
        self._model = version.file.model
        pipeline.step = step
        self._graph = version.open(pipeline.job)

    def judge(self) -> None:
        """Raises Stop."""
        pipeline, version = self._pipeline, self._version
        found = self._cores()
        version.made_from = [origin for origin, _ in found]
        is_conversion = len(found) == 1 and found[0][1].is_whole
        if self._model.source and not (is_conversion and self._stands_for_the_source(found[0][0])):
            against_source.judge(pipeline, version, self._graph, self._step)
            if found and not is_conversion and pipeline.results.findings:
                pipeline.note(HAS_MORE_NODES)
            version.earlier = pipeline.earlier
        elif is_conversion:
            self._judge_conversion(_nearest_right(found[0][0]))
        elif found:
            self._judge_cores(found)
        else:
            self._refuse()

    def _cores(self) -> list[tuple[Version, Core]]:
        """What it contains of the files that it was made from."""
        job, parent, graph = self._pipeline.job, self._version.parent, self._graph
        origins = {}
        if parent:
            before = parent.open(job)
            origins[before] = parent
            has_its_names = (before.inputs.keys(), set(before.outputs)) == (graph.inputs.keys(), set(graph.outputs))
            # Casts and quantizers at the ends are part of a conversion. A failed export may have been mended there.
            if has_its_names and (budgets.added(before, graph) or not parent.is_right):
                return [(parent, containment.as_whole(before, graph))]
            if whole := [core for core in containment.find([before], graph, is_first_its_parent=True) if core.is_whole]:
                return [(parent, whole[0])]
        origins |= {relative.open(job): relative for relative in self._version.relatives}
        cores = containment.find(list(origins), graph, is_first_its_parent=bool(parent))
        return [(origins[core.earlier], core) for core in cores]

    def _stands_for_the_source(self, origin: Version) -> bool:
        if not origin.is_right or not origin.earlier or differ(origin.file.model, self._model, SOURCE_KEYS):
            return False
        return not wider.opened(origin.earlier.graph, self._graph, origin.earlier.sampler.samples[0].feed)

    def _judge_conversion(self, origin: Version) -> None:
        pipeline, version = self._pipeline, self._version
        task = self._task(origin, self._graph, None)
        pipeline.judge([Link(self._step, lambda: task)], ends_deployed=not self._model.steps)
        version.earlier, version.memory = pipeline.earlier, origin.memory
        self._require_proof(origin)
        if self._try_opened_axes(origin, task, None):
            version.earlier, version.example = None, task.stage.feed(task.stage.sampler.samples[0])

    def _judge_cores(self, found: Sequence[tuple[Version, Core]]) -> None:
        pipeline, version, graph = self._pipeline, self._version, self._graph
        runners = pipeline.begin_file(graph, is_deployed=not self._model.steps)
        if complaint := checker.check(graph):
            message = f"onnx.checker rejects {self._label}: {complaint}"
            pipeline.results.findings.append(Finding("checker", message, step=self._step))
        whole = WholeRun(pipeline, graph, self._label, self._step)
        for origin, core in found:
            own = paths.open_graph(pipeline.job, core.as_file(), "step", self._label)
            task = self._task(origin, own, core)
            pipeline.judge_task(replace(task, is_a_part=True), runners)
            self._require_proof(origin)
            self._try_opened_axes(origin, task, core)
            fed = task.stage.feed(task.stage.sampler.samples[0])
            sample = dict(zip(core.earlier.inputs, (fed[name] for name in own.inputs), strict=True))
            for runner in runners:
                version.example = whole.require(core, sample, runner)
        pipeline.compared_with = " and ".join(dict.fromkeys(self._name_of(origin) for origin, _ in found))
        covered = {member.position for _, core in found for member in core.members}
        for member in (each for outer in outline(graph) for each in (*outer.inner(), outer)):
            if member.position not in covered:
                op = results.never_compared((member.label,), "added", pipeline.reference.runtime.id, self._step)
                pipeline.results.ops.append(replace(op, within=member.within))

    def _task(self, origin: Version, graph: Graph, core: Core | None) -> Task:
        """`graph` is the file, or that core of it. A wrong export is no original: the model's answers are."""
        pipeline, label, step = self._pipeline, self._label, self._step
        pipeline.compared_with = self._name_of(origin)
        if origin.file.pipeline:
            pipeline.private = [*pipeline.private, *origin.file.pipeline.private]
        if not origin.is_right:
            return self._task_against_the_model(origin, graph, core)
        earlier = self._earlier(origin).with_own_inputs()
        if core:
            earlier = _cut(pipeline, earlier, core)
        elif given := app_samples.fed(pipeline, graph, earlier.sampler):
            earlier = earlier.with_real(given, app_samples.ORIGIN)
        batches = lineage.calibration_of(self._version.path, self._events)
        earlier = calibrated.domain_for(pipeline, earlier, graph, batches, label, step)
        narrowed = earlier.for_sizes_of(graph)
        for axis in earlier.sampler.choices.axes:
            if axis not in narrowed.sampler.choices.axes:
                pipeline.note(f"{label} fixes the axis '{axis}', which was dynamic")
        answers = narrowed.answers(pipeline.reference, label)
        judged_by = rules.for_later_file(pipeline.model, answers, narrowed.graph, graph)
        runner = pipeline.reference
        task = stages.after(narrowed, answers, graph, label, judged_by, runner, step=step, maker="command")
        return replace(task, stage=replace(task.stage, own_names=())) if core else task

    def _task_against_the_model(self, origin: Version, graph: Graph, core: Core | None) -> Task:
        memory = origin.memory
        if memory is None or (core and not core.exits.keys() <= set(core.earlier.outputs)):
            outcome = "fails" if origin.file.pipeline and origin.file.pipeline.stopped != "error" else "has no verdict"
            raise self._not_compared(f"{origin.file.shown}, which it was made from, {outcome}")
        exports.add_signs(self._pipeline, [sign for sign in memory.signs if sign not in self._pipeline.results.ops])
        return memory.task_for(self._pipeline, graph, self._label, self._step, core.exits if core else None)

    def _require_proof(self, origin: Version) -> None:
        if origin.memory and not origin.is_right and not self._pipeline.results.findings:
            origin.memory.require_proof(self._pipeline, self._label)

    def _name_of(self, origin: Version) -> str:
        own = origin.file.pipeline
        if own and own.compared_with and (origin.file is self._version.file or not origin.is_right):
            return own.compared_with
        return origin.file.shown

    def _earlier(self, origin: Version) -> Earlier:
        """The origin's own domain, unless it has none, or the config gives this file another."""
        has_its_own = differ(origin.file.model, self._model, DOMAIN_KEYS) or not origin.file.pipeline
        if origin.earlier and not has_its_own:
            return origin.earlier
        with_samples = not origin.file.pipeline or origin.file.model.samples != self._model.samples
        return against_source.as_original(self._pipeline, origin, origin.example, with_samples=with_samples)

    def _try_opened_axes(self, origin: Version, task: Task, core: Core | None) -> bool:
        """Returns whether the file has any that its origin fixes. Raises Stop."""
        pipeline, stage = self._pipeline, task.stage
        before = core.earlier if core else origin.open(pipeline.job)
        axes = wider.opened(before, stage.graph, stage.sampler.samples[0].feed)
        if not axes or pipeline.results.findings:
            return bool(axes)
        memory = origin.memory
        probes = [probe for probe in memory.probes if probe.axes <= axes] if memory else []
        if memory and (samples := [probe.sample for probe in probes if probe.sample]):
            against_model = memory.task_for(
                pipeline, stage.graph, self._label, self._step, core.exits if core else None
            )
            answers = replace(against_model.stage.answers, every=samples)
            pipeline.try_also(replace(against_model, stage=replace(against_model.stage, answers=answers), search=None))
        untried = axes.difference(*(probe.axes for probe in probes))
        if untried and not pipeline.results.findings:
            self._require_to_run(task, frozenset(untried))
            raise self._not_compared(f"it makes {wider.spell(untried)} dynamic, and the export has only one size there")
        if refused := axes.difference(*(probe.axes for probe in probes if probe.sample)):
            pipeline.note(f"{self._label} makes {wider.spell(refused)} dynamic, where the model took no other size")
        return True

    def _require_to_run(self, task: Task, axes: frozenset[wider.Axis]) -> None:
        """Only a batch is certain to be meant to have any size. Raises Stop."""
        batch = frozenset(axis for axis in axes if axis[1] == 0)
        if not batch:
            return
        graph = task.stage.graph
        feed = binding.feed_for(graph, wider.resized(task.stage.sampler, batch), convert=True)
        try:
            with self._pipeline.reference.session(graph.path, optimize=True) as run:
                run(feed)
        except RunFailure as failure:
            raise Stop(
                "run", f"{self._label} does not run at another size of {wider.spell(batch)}: {failure}"
            ) from None

    def _refuse(self) -> None:
        """The checker and a load are all that can be done for a file whose origin is not known. Raises Stop."""
        pipeline, graph = self._pipeline, self._graph
        pipeline.progress("checker", f"checking {os.path.basename(graph.path)}")
        pipeline.results.file = description.describe(graph)
        if complaint := checker.check(graph):
            raise Stop("checker", f"onnx.checker rejects {self._label}: {complaint}")
        try:
            with pipeline.reference.session(graph.path, optimize=True) as session:
                session({})
        except RunFailure as failure:  # with no inputs, it never runs
            if failure.phase == "load":
                raise Stop("load", f"{self._label} does not load in onnxruntime: {failure}") from None
        if origins := self._version.origins:
            raise self._not_compared(f"its inputs and outputs cannot be traced to those of {origins[0].file.shown}")
        raise self._not_compared("it is not known what it was made from")

    def _not_compared(self, why: str) -> Stop:
        name = self._version.file.name
        with_source = pasted.keys(files={name: {"source": "FILE.py:FUNCTION"}})
        skipped = pasted.keys(files={name: {"skip": "REASON"}})
        message = NOT_COMPARED.format(label=self._label, why=why, with_source=with_source, skipped=skipped)
        return Stop("outputs", message, "error")


def _nearest_right(origin: Version) -> Version:
    """A conversion that is wrong is no original either, but what it was made from may be."""
    while not origin.is_right and origin.parent and origin.memory is origin.parent.memory:
        origin = origin.parent
    return origin


def _cut(pipeline: Pipeline, earlier: Earlier, core: Core) -> Earlier:
    """With only the outputs that the core has."""
    if path := core.earlier_as_file():
        earlier = replace(earlier, graph=paths.open_graph(pipeline.job, path, "step", "the file that it was made from"))
    dropped = {name: None for name in earlier.graph.outputs if name not in core.exits}
    if lacking := [name for name in core.earlier.outputs if name not in core.exits]:
        pipeline.note(f"it lacks the output {', '.join(lacking)} of the file that it was made from")
    return replace(earlier, names={**earlier.names, **dropped})
