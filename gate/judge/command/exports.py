"""Judge what an exporter wrote against the live model, while the command's process still holds it."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace

from gate.judge import room
from gate.judge.command import call_domain, example, lineage, nearest_outputs, signs, wider
from gate.judge.command.files import File, Version
from gate.judge.command.memory import Memory
from gate.judge.command.visits import Visitor
from gate.judge.execute.remembered import RememberedOriginal
from gate.judge.execute.trace import source_from
from gate.judge.graph.load import Graph
from gate.judge.pipeline import paths
from gate.judge.pipeline.export import Obtained
from gate.judge.pipeline.first import FirstStage
from gate.judge.pipeline.pipeline import Link, Pipeline
from gate.judge.pipeline.source import Built
from gate.judge.stop import Stop
from gate.model.plan import Model
from gate.model.result import Finding, Op
from gate.process.job import Job
from gate.worker import protocol
from gate.worker.command import messages
from gate.worker.reads import journal

NEEDS_SAMPLES = "The call has no example, so the inputs were made up. Give it one, or give 'samples'"


def receive(job: Job, visitor: Visitor) -> File:
    """Keep a copy of the export in the job's folder, and let the command go on. Raises Stop."""
    caught = visitor.caught
    room.require(job, lineage.size(caught["path"]))
    held_at = os.path.join(paths.out_folder(job), "model.onnx")
    file = File(caught["path"], caught, lineage.copy(caught["path"], held_at), test=caught.get("test"))
    file.exported = Version(file, held_at)
    visitor.release_file()
    note_products(caught["path"], file.data)
    return file


def judge(pipeline: Pipeline, version: Version, visitor: Visitor) -> None:
    """The config's steps start from the file that ships, so they wait until the command has ended. Raises Stop."""
    caught = visitor.caught
    graph = comparable(pipeline.job, version)
    pipeline.model = for_outputs_of(graph, pipeline.model)
    pipeline.compared_with = f"the exported {caught['model_type']}"
    names = example.feed_names(caught["leaves"], graph) if caught["leaves"] else []
    about = visitor.insist(
        messages.BIND, messages.Bind(names=names, scratch=pipeline.job.tensors), "build", "the exported model"
    )
    for text in about.get("notes", ()):
        pipeline.note(text)
    original = RememberedOriginal(visitor, pipeline.store, pipeline.note)
    built = Built(original, about, visitor, None)
    domain = call_domain.of(pipeline, built, caught, names, graph)
    try:
        task = FirstStage(pipeline, built, domain).task(obtained(caught, graph))
        if task is None:
            return
        task = nearest_outputs.paired(pipeline, task, has_own_order=caught.get("has_own_order", False))
        in_file = [name if name in graph.inputs else None for name in names]
        wrong = signs.find(visitor, in_file, task.stage.sampler.samples[0].feed)
        add_signs(pipeline, wrong)
        memory = version.memory = Memory(pipeline.job, task, pipeline.results, wrong)
        pipeline.judge([Link(None, lambda: task)], ends_deployed=not pipeline.model.steps)
        memory.probes = wider.probes(task.stage)
    except Stop as stop:
        if stop.phase == "build" and not domain.given and domain.example is None:
            raise Stop("build", f"{stop}\n{NEEDS_SAMPLES}", "error") from None
        raise
    finally:
        original.let_go()
        if version.memory and version.memory.task.search:
            version.memory.task.search.let_model_go()


def add_signs(pipeline: Pipeline, wrong: Sequence[Op]) -> None:
    pipeline.results.ops += wrong
    pipeline.results.findings += [Finding("ops", op.reason or "") for op in wrong]


def comparable(job: Job, version: Version) -> Graph:
    """The export, without the outputs that the original has no counterpart for. Raises Stop."""
    caught = version.file.caught or {}
    return paths.open_graph(job, caught.get("comparable", version.path), "export", "the export")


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


def obtained(caught: messages.Caught, graph: Graph) -> Obtained:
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
    return Obtained(graph, None, request, caught.get("optimized", False), frozen, _passed_twice(caught, graph))


def _passed_twice(caught: messages.Caught, graph: Graph) -> tuple[str, str] | None:
    leaves = caught.get("leaves") or []
    names = example.feed_names(leaves, graph) if leaves else []
    tensors = [
        (leaf["tensor"], name) for leaf, name in zip(leaves, names, strict=True) if name and not leaf["is_number"]
    ]
    for (tensor, name), (other, others_name) in itertools.combinations(tensors, 2):
        if tensor == other and (name in graph.consumers) != (others_name in graph.consumers):
            return name, others_name
    return None
