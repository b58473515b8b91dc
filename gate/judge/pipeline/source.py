"""Build the original, and draw its samples."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from gate import records
from gate.judge import room
from gate.judge.execute.live_original import LiveOriginal
from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.original import Original
from gate.judge.execute.processes import Worker, Workers
from gate.judge.execute.runner import Runner
from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import dtype_of
from gate.judge.inputs import generated, real
from gate.judge.inputs.domain import Domain
from gate.judge.pipeline import given, paths
from gate.judge.stop import Note, Stop
from gate.model.plan import Input, is_callable
from gate.process.child import Raised
from gate.process.job import Job
from gate.worker import protocol, sample_names, values
from gate.worker.pairing import pair_names
from gate.worker.protocol import Description, Feed


@dataclass(frozen=True)
class Built:
    original: Original
    about: Description
    worker: Worker | None  # which holds the user's code, if the model has any
    graph: Graph | None  # of an ONNX source

    def versions(self) -> dict[str, str]:
        if self.worker is None:
            return {}
        try:
            return self.worker.call(protocol.VERSIONS, protocol.Empty())
        except Raised:  # it has died, which is reported where it happened
            return {}


def build(job: Job, workers: Workers, reference_runtime: Runner, store: values.Store, note: Note) -> Built:
    model = job.model
    _require_files(job)
    worker = None
    about: Description = {"framework": "onnx", "path": paths.in_project(job, model.source)}
    if "source" in job.launches or model.live:
        worker = start_worker(job, workers)
        request: protocol.Build = {
            "reference": model.source,
            "is_file": not is_callable(model.source),
            "args": model.args,
            "adapter": model.adapter,
            "constants": model.constants,
            "options": model.export.options,
        }
        about = worker.insist(protocol.BUILD, request, "build", model.source)
    for text in about.get("notes", ()):
        note(text)
    if worker and "path" not in about:
        room.require(job, about.get("weight_bytes", 0), is_on_disk=bool(model.exported or model.command))
        return Built(LiveOriginal(worker, store, note), about, worker, None)
    graph = paths.open_graph(job, about["path"], "build", model.source)
    return Built(OnnxOriginal(graph, reference_runtime, {}), about, worker, graph)


def start_worker(job: Job, workers: Workers) -> Worker:
    worker = workers.join(job.model.live) if job.model.live else workers.start("source")
    start: protocol.SourceStart = {
        "folder": job.folder,
        "root": job.root,
        "scratch": job.scratch,
        "seed": job.model.seed,
    }
    worker.insist(protocol.SOURCE_START, start, "environment", "the worker did not start")
    return worker


def domain(job: Job, built: Built, store: values.Store, note: Note, from_app: Callable[[], given.Given]) -> Domain:
    model = job.model
    is_needed = not (model.samples or model.inputs)
    declared = _declared(job, built, is_needed=is_needed)
    if declared is None and is_needed and not model.app:
        example = "inputs: {x: {shape: [batch, 3, 224, 224]}}"
        raise Stop("build", f"the source does not declare its inputs. Add 'samples', or {example}", "error")
    if declared is None and is_needed:
        samples = from_app()
    else:
        names = _names(built, declared or {})
        samples = given.read(job, built.worker, store, list(model.inputs), note, built.graph, names)
    declared = declared or {}
    if not model.inputs:
        samples = _as_taken(job, built, declared, samples, store, note)
    fitted_on, image_size = built.about.get("fitted_on"), built.about.get("image_size", ())
    return Domain(model.inputs, declared, model.dims, samples, fitted_on=fitted_on, image_size=image_size)


def _names(built: Built, declared: dict[str, Input]) -> list[str]:
    """Of the inputs, as the source has them."""
    return list(built.graph.inputs) if built.graph else built.about.get("columns", list(declared))


def _as_taken(
    job: Job, built: Built, declared: dict[str, Input], samples: given.Given, store: values.Store, note: Note
) -> given.Given:
    """With the names and the floats that the source, or the user's own file, has for its inputs."""
    if not samples:
        return samples
    columns = built.about.get("columns", [])
    _, first = samples[0]
    if built.graph:
        samples = given.fitted(samples, list(built.graph.inputs), note)
        return [(label, real.conform(label, feed, declared, store, "the model")) for label, feed in samples]
    if columns and set(columns) <= first.keys():
        samples = given.fitted(samples, columns, note)
        if built.about.get("takes_matrix") and not (job.model.exported or job.model.export.call):
            samples = given.stacked(samples, columns, store)
    elif declared and (declared.keys() <= first.keys() or _has_labels(first, len(declared))):
        samples = given.fitted(samples, list(declared), note)
    if exported := job.model.exported:
        return given.narrowed(samples, _dtypes_in(job, exported, samples[0][1]), "float64", store, note)
    if built.about.get("lenient"):
        return given.narrowed(samples, {}, "float32", store, note)
    return samples


def _has_labels(feed: Feed, inputs: int) -> bool:
    """Unnamed arrays may also be the columns of one input, so only one more than the inputs is taken for labels."""
    if sample_names.is_unnamed(feed):
        return len(feed) <= inputs + 1
    return len(feed.keys() - set(sample_names.TARGETS)) == inputs


def _dtypes_in(job: Job, exported: str, feed: Feed) -> dict[str, str]:
    if all(dtype_of(ref) != "float64" for ref in feed.values()):
        return {}
    graph = paths.open_graph(job, paths.in_project(job, exported), "export", exported)
    paired = pair_names(graph.inputs, feed) or {}
    return {theirs: binding.declared_dtype(graph.inputs[ours]) or "" for ours, theirs in paired.items()}


def _require_files(job: Job) -> None:
    model = job.model
    references = [*model.callables, *model.metric_calls, *(step.call for step in model.steps if step.call)]
    places = [reference.rpartition(":")[0] for reference in references]
    files = [place for place in places if place.endswith(".py")]
    if not is_callable(model.source):
        files.insert(0, model.source)
    for file in files:
        if not os.path.isfile(paths.in_project(job, file)):
            raise Stop("build", f"there is no file {file}. Paths are relative to the config", "error")


def _declared(job: Job, built: Built, *, is_needed: bool) -> dict[str, Input] | None:
    exported = job.model.exported
    if built.graph:
        return generated.declared_by(built.graph)
    if "inputs" in built.about:
        return records.load(dict[str, Input], built.about["inputs"])
    if is_needed and exported:
        return generated.declared_by(paths.open_graph(job, paths.in_project(job, exported), "export", exported))
    return None
