"""Send a job down its path: that of a source, a command or a live model."""

import contextlib
import os

import onnx
from google.protobuf.message import DecodeError

from gate.judge import live
from gate.judge.command.run import Command
from gate.judge.command.visits import Running
from gate.judge.execute.processes import Workers
from gate.judge.graph import files
from gate.judge.pipeline import first
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.stop import Progress
from gate.model.result import ModelResult
from gate.process.job import Job
from gate.worker.reads import journal, paths


def judge(job: Job, workers: Workers, running: Running | None, progress: Progress) -> list[ModelResult]:
    """`running` is the model's command, if it has one."""
    if running:
        results = Command(job, workers, running, progress).judge()
    else:
        pipeline = Pipeline(job, workers, progress)
        held = job.model.live
        pipeline.attempt(lambda: live.judge(pipeline, held) if held else first.judge_source(pipeline))
        results = [pipeline.result()]
    journal.observe(_follow_external_data, workers.journal)
    return results


def _follow_external_data(journal_path: str) -> None:
    """Of the ONNX files that the user's code gave to native code. Its own interpreter may have no onnx."""
    for path in filter(os.path.isfile, journal.named(journal_path, "model")):
        with contextlib.suppress(DecodeError):  # onnxruntime's own format, which has no external data
            for name in files.external_files(onnx.load(path, format="protobuf", load_external_data=False)):
                paths.read(os.path.join(os.path.dirname(path), name))
