"""Where a job's files are, and opening the ONNX ones."""

import os

from gate.judge.graph import load
from gate.judge.graph.files import BadFile
from gate.judge.graph.load import Graph
from gate.judge.stop import Stop
from gate.model.result import Phase
from gate.process.job import OUT, WRITTEN, Job


def in_project(job: Job, relative: str) -> str:
    return os.path.normpath(os.path.join(job.folder, relative))


def out_folder(job: Job) -> str:
    """For what the user may keep: exported files and reproducers."""
    return os.path.join(job.scratch, OUT, job.part)


def open_graph(job: Job, path: str, phase: Phase, label: str) -> Graph:
    try:
        return load.load(path, job.tensors)
    except BadFile as problem:
        raise Stop(phase, f"{label} {problem}") from None


def label_of(job: Job, graph: Graph) -> str:
    return label(job, graph.path)


def label(job: Job, path: str) -> str:
    """The user's own file goes by its name."""
    if path.startswith(os.path.join(job.scratch, OUT, WRITTEN)):
        return os.path.basename(path)
    if path.startswith(job.scratch):
        return "the export"
    if path.startswith(os.path.dirname(job.scratch)):  # in the temporary folder of the user's code
        return os.path.basename(path) if job.model.command else "the export"
    return os.path.relpath(path, job.folder).replace(os.sep, "/")
