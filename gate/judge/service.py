"""The judge's process: one job in, one result out, whatever happens."""

import contextlib
import os

import onnx
from google.protobuf.message import DecodeError

from gate import records
from gate.judge.command.run import Command
from gate.judge.execute.processes import Workers
from gate.judge.graph import files
from gate.judge.pipeline import outcome
from gate.judge.pipeline.run import Pipeline
from gate.model.result import ModelResult, Stage
from gate.process.job import Job
from gate.worker import channel, frames, protocol
from gate.worker.reads import journal, paths


class JudgeService:
    def judge(self, request: protocol.Judge) -> list[protocol.Json]:
        job = records.load(Job, request["job"])
        with contextlib.closing(Workers(job)) as workers:
            journal.JournalService().follow({"path": workers.journal})
            results = judge(job, workers)
            journal.observe(_follow_external_data, workers.journal)
        return [records.dump(result) for result in results]


def judge(job: Job, workers: Workers) -> list[ModelResult]:
    frames.set_project(job.folder, job.root)
    if job.model.command:
        return Command(job, workers, _report_progress).judge()
    result, matched = outcome.of(job, workers, _report_progress, Pipeline.run)
    return [outcome.held_to_own_rules(job.model, result, matched)]


def _report_progress(stage: Stage, text: str) -> None:
    channel.send({"event": {"stage": stage, "text": text}})


def _follow_external_data(journal_path: str) -> None:
    """Of the ONNX files that the user's code gave to native code. Its own interpreter may have no onnx."""
    for path in filter(os.path.isfile, journal.named(journal_path, "model")):
        with contextlib.suppress(DecodeError):  # onnxruntime's own format, which has no external data
            for name in files.external_files(onnx.load(path, format="protobuf", load_external_data=False)):
                paths.read(os.path.join(os.path.dirname(path), name))
