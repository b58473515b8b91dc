"""Judge what an exporter wrote against the live model, while the command's process still holds it."""

import os
from dataclasses import dataclass, field, replace

from gate import records
from gate.judge.command import example, lineage
from gate.judge.command.visits import Visitor
from gate.judge.execute.live_original import LiveOriginal
from gate.judge.execute.processes import Workers
from gate.judge.execute.trace import source_from
from gate.judge.graph.load import Graph
from gate.judge.inputs import generated, real
from gate.judge.inputs.domain import Domain
from gate.judge.pipeline import given, paths
from gate.judge.pipeline.export import Obtained
from gate.judge.pipeline.first import FirstStage
from gate.judge.pipeline.pipeline import Link, Pipeline
from gate.judge.pipeline.source import Built
from gate.judge.stop import Progress, Stop
from gate.model.plan import Input, Model
from gate.process.job import Job
from gate.worker import protocol
from gate.worker.command import messages
from gate.worker.reads import journal

NEEDS_SAMPLES = "The call has no example, so the inputs were made up. Give it one, or give 'samples'"


@dataclass(eq=False)
class File:
    """An ONNX file that the command wrote or read. Each that has a pipeline is one model of the report."""

    path: str  # as the command knew it
    held_at: str  # the same content, which stays as it is
    pipeline: Pipeline | None = None
    data: list[str] = field(default_factory=list)  # the names of its external data
    is_in_memory: bool = False
    shipped: str | None = None  # where it is when the command has ended
    python: str | None = None  # that exported it


def judge(job: Job, workers: Workers, visitor: Visitor, progress: Progress) -> File:
    caught = visitor.caught
    held_at = os.path.join(paths.out_folder(job), "model.onnx")
    data = lineage.copy(caught["path"], held_at)
    visitor.release_file()
    note_products(caught["path"], data)
    pipeline = Pipeline(job, workers, progress)
    pipeline.attempt(lambda: _judge_export(pipeline, visitor, held_at))
    if pipeline.earlier and pipeline.earlier.search:
        pipeline.earlier.search.let_model_go()
    return File(caught["path"], held_at, pipeline, data, caught["is_in_memory"], python=visitor.python)


def _judge_export(pipeline: Pipeline, visitor: Visitor, held_at: str) -> None:
    """The config's steps start from the file that ships, so they wait until the command has ended."""
    job, caught = pipeline.job, visitor.caught
    graph = paths.open_graph(job, caught.get("comparable", held_at), "export", "the export")
    pipeline.model = for_outputs_of(graph, pipeline.model)
    built, domain = _adopt(job, visitor, graph, pipeline)
    try:
        if task := FirstStage(pipeline, built, domain).task(_obtained(caught, graph)):
            pipeline.judge([Link(None, lambda: task)], ends_deployed=not job.model.steps)
    except Stop as stop:
        if stop.phase == "build" and not domain.given and domain.example is None:
            raise Stop("build", f"{stop}\n{NEEDS_SAMPLES}", "error") from None
        raise
    if pipeline.earlier and "comparable" in caught:  # later files are made from the whole one
        pipeline.handed_on[-1] = replace(pipeline.earlier, graph=paths.open_graph(job, held_at, "export", "the export"))


def for_outputs_of(graph: Graph, model: Model) -> Model:
    """A tolerance may be for an output of another of the command's files."""
    names = model.outputs or graph.outputs
    bounds = {name: bound for name, bound in model.tolerance.outputs.items() if name in names or _is_made_up(name)}
    return replace(model, tolerance=replace(model.tolerance, outputs=bounds))


def _is_made_up(name: str) -> bool:
    return name.removeprefix("output_").isdecimal()


def note_products(path: str, data: list[str]) -> None:
    """For the cache. Writers look whether a file is there before they replace it, which makes it no input."""
    for product in (path, *(os.path.join(os.path.dirname(path), name) for name in data)):
        journal.note("product", product)


def _adopt(job: Job, visitor: Visitor, graph: Graph, pipeline: Pipeline) -> tuple[Built, Domain]:
    leaves = visitor.caught["leaves"]
    names = example.feed_names(leaves, graph) if leaves else []
    about = visitor.insist(messages.BIND, messages.Bind(names=names), "build", "the exported model")
    for text in about.get("notes", ()):
        pipeline.note(text)
    built = Built(LiveOriginal(visitor, pipeline.store, pipeline.note), about, visitor, None)
    if not leaves:
        return built, _of_types(job, visitor, graph, pipeline, about)
    feed = example.feed(leaves, names, graph, lenient=about.get("lenient", False))
    renamed = {leaf["place"]: name for leaf, name in zip(leaves, names, strict=True) if name}
    inputs = example.with_sums(example.inputs(leaves, names, feed, graph), feed, job.model.dims)
    inputs = example.with_config(inputs, job.model.inputs, renamed)
    pipeline.input_names |= {*inputs, *renamed}
    bounds = example.bounds(visitor.caught.get("bounds", ()), leaves, names, inputs)
    domain = Domain(inputs, {}, job.model.dims, [], bounds=bounds, fitted_on=about.get("fitted_on"))
    if not job.model.samples:
        numbers = {name for leaf, name in zip(leaves, names, strict=True) if name and leaf["is_number"]}
        configured = {renamed.get(name, name) for name in job.model.inputs}
        return built, replace(domain, example=feed, settings=frozenset(numbers - configured))
    samples = []
    for label, sample in given.read(job, visitor, pipeline.store, [], pipeline.note, graph, list(graph.inputs)):
        if not graph.inputs.keys() <= sample.keys():  # it has the names of forward's parameters
            sample = {renamed.get(key, key): ref for key, ref in sample.items()}
        samples.append((label, sample))
    taken = [name for name in feed if name in graph.inputs]
    completed = []
    for label, sample in given.fitted(samples, taken, pipeline.note):
        sample = real.conform(label, sample, {name: inputs[name] for name in taken}, pipeline.store, "the export")
        completed.append((label, feed | sample))  # of what the file does not take, people have no samples
    return built, replace(domain, given=completed)


def _of_types(job: Job, visitor: Visitor, graph: Graph, pipeline: Pipeline, about: protocol.Description) -> Domain:
    """For a call without an example."""
    declared = records.load(dict[str, Input], visitor.caught.get("inputs", {})) or generated.declared_by(graph) or {}
    pipeline.input_names |= declared.keys()
    inputs = example.with_config(declared, job.model.inputs, {})
    samples = given.read(job, visitor, pipeline.store, list(declared), pipeline.note, graph)
    return Domain(inputs, {}, job.model.dims, samples, fitted_on=about.get("fitted_on"))


def _obtained(caught: messages.Caught, graph: Graph) -> Obtained:
    request: protocol.Export = {
        "path": graph.path,
        "feed": {},
        "axes": {},
        "outputs": [],
        "exporter": None,
        "opset": None,
        "options": {},
        "call": None,
        "unoptimized": False,
    }
    frozen = tuple(map(source_from, caught.get("frozen", ())))
    return Obtained(graph, None, request, caught.get("optimized", False), frozen)
