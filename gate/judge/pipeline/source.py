"""Build the original, and draw its samples."""

import os
from dataclasses import dataclass

from gate import records
from gate.judge.execute.live_original import LiveOriginal
from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.original import Original
from gate.judge.execute.processes import Worker, Workers
from gate.judge.execute.runner import Runner
from gate.judge.graph.load import Graph
from gate.judge.inputs import generated, real
from gate.judge.inputs.sampler import Domain
from gate.judge.pipeline import paths
from gate.judge.stop import Note, Stop
from gate.model.plan import Input, is_callable
from gate.process.child import Raised
from gate.process.job import Job
from gate.worker import protocol, values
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
    if "source" in job.launches:
        worker = workers.start("source")
        start: protocol.SourceStart = {
            "folder": job.folder,
            "root": job.root,
            "scratch": job.scratch,
            "seed": model.seed,
        }
        worker.insist(protocol.SOURCE_START, start, "environment", "the worker did not start")
        request: protocol.Build = {
            "reference": model.source,
            "is_file": not is_callable(model.source),
            "args": model.args,
            "adapter": model.adapter,
        }
        about = worker.insist(protocol.BUILD, request, "build", model.source)
    for text in about.get("notes", ()):
        note(text)
    if worker and "path" not in about:
        return Built(LiveOriginal(worker, store, note), about, worker, None)
    graph = paths.open_graph(job, about["path"], "build", model.source)
    return Built(OnnxOriginal(graph, reference_runtime, {}), about, worker, graph)


def domain(job: Job, built: Built, store: values.Store) -> Domain:
    given = _given(job, built, store)
    declared = _declared(job, built, is_needed=not (given or job.model.inputs))
    return Domain(job.model.inputs, declared, job.model.dims, given, codes=built.about.get("codes", ()))


def _require_files(job: Job) -> None:
    model = job.model
    references = [*model.callables, *(step.call for step in model.steps if step.call)]
    places = [reference.rpartition(":")[0] for reference in references]
    files = [place for place in places if place.endswith(".py")]
    if not is_callable(model.source):
        files.insert(0, model.source)
    for file in files:
        if not os.path.isfile(paths.in_project(job, file)):
            raise Stop("build", f"there is no file {file}. Paths are relative to the config", "error")


def _given(job: Job, built: Built, store: values.Store) -> list[tuple[str, Feed]]:
    pattern = job.model.samples
    if not pattern:
        return []
    if not (built.worker and is_callable(pattern)):
        return real.read(pattern, job.folder, store)
    feeds = built.worker.insist(protocol.SAMPLES, protocol.Reference(reference=pattern), "build", pattern)
    if not feeds:
        raise Stop("build", f"{pattern} returned no samples, so there is nothing to compare")
    return [(f"sample {number}", feed) for number, feed in enumerate(feeds, 1)]


def _declared(job: Job, built: Built, *, is_needed: bool) -> dict[str, Input]:
    exported = job.model.exported
    declared = None
    if built.graph:
        declared = generated.declared_by(built.graph)
    elif "inputs" in built.about:
        declared = records.load(dict[str, Input], built.about["inputs"])
    elif is_needed and exported:
        declared = generated.declared_by(paths.open_graph(job, paths.in_project(job, exported), "export", exported))
    if declared is None and is_needed:
        example = "inputs: {x: {shape: [batch, 3, 224, 224]}}"
        raise Stop("build", f"the source does not declare its inputs. Add 'samples', or {example}", "error")
    return declared or {}
