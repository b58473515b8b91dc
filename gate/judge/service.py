"""The judge's process: one job in, one result out, whatever happens."""

import contextlib
import os
import traceback

import onnx
from google.protobuf.message import DecodeError

from gate import records
from gate.errors import disk_full
from gate.judge.execute.processes import Workers
from gate.judge.graph import files
from gate.judge.pipeline.paths import out_folder
from gate.judge.pipeline.run import Pipeline
from gate.judge.results import ResultBuilder
from gate.judge.stop import Stop
from gate.model.result import Finding, ModelResult, Stage, Status
from gate.process.job import Job
from gate.worker import channel, frames, protocol
from gate.worker.reads import journal, paths


class JudgeService:
    def judge(self, request: protocol.Judge) -> protocol.Json:
        job = records.load(Job, request["job"])
        with contextlib.closing(Workers(job)) as workers:
            journal.JournalService().follow({"path": workers.journal})
            result = judge(job, workers)
            journal.observe(_follow_external_data, workers.journal)
        dumped: protocol.Json = records.dump(result)
        return dumped


def judge(job: Job, workers: Workers) -> ModelResult:
    frames.set_project(job.folder, job.root)
    os.makedirs(out_folder(job), exist_ok=True)
    results = ResultBuilder(out_folder(job))
    results.versions["onnx"] = onnx.__version__
    pipeline = Pipeline(job, workers, results, _report_progress)
    status: Status = "fail"
    try:
        pipeline.run()
    except Stop as stop:
        status = stop.status
        journal.doubt(f"it stopped at the stage '{stop.stage}', which may not happen again")
        results.findings.append(Finding(stop.stage, str(stop), step=pipeline.step))
        results.ops += stop.ops
    except Exception as error:
        traceback.print_exc()
        status = "error"
        results.findings.append(Finding("environment", _own_fault(error), step=pipeline.step))
    launch = job.launches.get("source") or job.launches["reference"]
    return ModelResult(
        job.model.name,
        status if results.findings else "pass",
        base=job.model.base,
        python=launch.python,
        versions=results.versions,
        runtimes=pipeline.runtimes_used,
        coverage=results.coverage,
        isolation=results.isolation,
        tried=results.tried,
        findings=tuple(results.findings),
        notes=tuple(results.notes),
        outputs=tuple(results.outputs),
        ops=tuple(results.ops),
    )


def _report_progress(stage: Stage, text: str) -> None:
    channel.send({"event": {"stage": stage, "text": text}})


def _follow_external_data(journal_path: str) -> None:
    """Of the ONNX files that the user's code gave to native code. Its own interpreter may have no onnx."""
    for path in filter(os.path.isfile, journal.named(journal_path, "model")):
        with contextlib.suppress(DecodeError):  # onnxruntime's own format, which has no external data
            for name in files.external_files(onnx.load(path, format="protobuf", load_external_data=False)):
                paths.read(os.path.join(os.path.dirname(path), name))


def _own_fault(error: Exception) -> str:
    if message := disk_full(error):
        return message
    last = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(last.filename)}:{last.lineno}"
    return f"the gate itself failed ({type(error).__name__}: {error}, at {where}). Please report it, with the log."
