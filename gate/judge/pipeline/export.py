"""Get the file to judge: one that the user keeps, or one that is exported now."""

import os
import shutil
from dataclasses import dataclass

from gate.judge import ledger
from gate.judge.execute.processes import Worker
from gate.judge.execute.trace import source_from
from gate.judge.graph.load import Graph
from gate.judge.observe.answers import Answers
from gate.judge.pipeline import paths
from gate.judge.pipeline.source import Built
from gate.judge.stop import Progress, Stop
from gate.model.plan import Model
from gate.model.result import Source
from gate.process.child import Raised
from gate.process.job import Job
from gate.worker import protocol
from gate.worker.protocol import Axes, ExportLayer


@dataclass
class ExportFailed(Exception):
    stop: Stop
    sources: tuple[Source, ...]
    layer: ExportLayer | None
    request: protocol.Export


@dataclass(frozen=True)
class Obtained:
    graph: Graph
    opset: int | None = None  # the one that it must have
    request: protocol.Export | None = None  # where it was exported in this run
    optimized: bool = False  # by the exporter, which could do without
    frozen: tuple[Source, ...] = ()  # the lines at which the tracer warns that it froze a value
    passed_twice: tuple[str, str] | None = None  # two inputs that were one tensor, of which the file reads only one


def exporter_of(model: Model, built: Built) -> str | None:
    """None where the file is the user's own, or the framework has only one."""
    default = built.about.get("exporter")
    if default is None or model.exported or model.export.call:
        return None
    if "dynamo" in model.export.options:
        return "dynamo" if model.export.options["dynamo"] else "torchscript"
    return model.export.exporter or default


def obtain(job: Job, built: Built, answers: Answers, axes: Axes, progress: Progress) -> Obtained:
    """Raises ExportFailed."""
    model = job.model
    if model.exported:
        graph = paths.open_graph(job, paths.in_project(job, model.exported), "export", model.exported)
        return Obtained(graph, model.export.opset)
    if built.graph and not model.export.call:
        return Obtained(built.graph)
    assert built.worker
    progress("export", "exporting")
    request: protocol.Export = {
        "path": os.path.join(paths.out_folder(job), "model.onnx"),
        "feed": answers.samples[0].feed,
        "axes": axes,
        "outputs": answers.names,
        "exporter": exporter_of(model, built) or model.export.exporter,
        "opset": model.export.opset,
        "options": model.export.options,
        "call": model.export.call,
        "unoptimized": False,
    }
    done = export(built.worker, request)
    graph = paths.open_graph(job, done["path"], "export", "the export")
    if done["path"] != request["path"]:  # the user's own code chose where
        _copy(graph, request["path"])
        ledger.add(job, "claimed", [done["path"]])
    return Obtained(graph, done["opset"], request, done["optimized"], tuple(map(source_from, done["frozen"])))


def export(worker: Worker, request: protocol.Export) -> protocol.Exported:
    """Raises ExportFailed."""
    try:
        return worker.call(protocol.EXPORT, request)
    except Raised as raised:
        stop = worker.stop_for(raised, "export", "the export fails")
        raise ExportFailed(
            stop, tuple(map(source_from, raised.error["sources"])), raised.error["layer"], request
        ) from None


def _copy(graph: Graph, target: str) -> None:
    shutil.copyfile(graph.path, target)
    for data in graph.data_files:
        copy = os.path.join(os.path.dirname(target), os.path.relpath(data, os.path.dirname(graph.path)))
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        if not os.path.exists(copy):
            shutil.copyfile(data, copy)
