"""The judge's process: one job in, one result out, whatever happens."""

import contextlib
import os
import traceback
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from gate import records
from gate.errors import disk_full
from gate.judge import files
from gate.judge.bench import Bench, Stop
from gate.judge.ledger import Ledger
from gate.judge.pipeline import Pipeline
from gate.model.result import Finding, ModelResult
from gate.process.job import Job
from gate.worker import channel, frames
from gate.worker.reads import journal, paths


class JudgeService:
    def judge(self, request: dict[str, Any]) -> Any:
        bench = Bench(records.load(Job, request["job"]), channel.send)
        journal.JournalService().follow({"path": bench.journal})
        try:
            result = judge(bench)
            journal.observe(_follow_external_data, bench.journal)
            return records.dump(result)
        finally:
            bench.close()


def judge(bench: Bench) -> ModelResult:
    frames.set_project(bench.job.folder, bench.job.root)
    bench.versions["onnx"] = onnx.__version__
    ledger = Ledger(bench)
    pipeline = Pipeline(bench, ledger)
    status = "fail"
    try:
        pipeline.run()
    except Stop as stop:
        status = stop.status
        journal.doubt(f"it stopped at the stage '{stop.stage}', which may not happen again")
        ledger.findings.append(Finding(stop.stage, str(stop), step=pipeline.step))
    except Exception as error:
        traceback.print_exc()
        status = "error"
        ledger.findings.append(Finding("environment", _own_fault(error), step=pipeline.step))
    runners = dict.fromkeys([*pipeline.runners, pipeline.plain])
    launch = bench.job.launches.get("source") or bench.job.launches["reference"]
    return ModelResult(
        bench.model.name,
        status if ledger.findings else "pass",
        base=bench.model.base,
        python=launch.python,
        versions=bench.versions,
        runtimes=tuple(runner.used for runner in runners if runner.used.version),
        coverage=ledger.coverage,
        findings=tuple(ledger.findings),
        notes=tuple(bench.notes),
        outputs=tuple(ledger.outputs),
        ops=tuple(ledger.ops),
    )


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
