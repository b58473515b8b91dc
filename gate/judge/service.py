"""The judge's process: one job in, one result out, whatever happens."""

import errno
import os
import traceback
from typing import Any

import onnx

from gate import records
from gate.judge.bench import Bench, Stop
from gate.judge.ledger import Ledger
from gate.judge.pipeline import Pipeline
from gate.report.result import Finding, ModelResult
from gate.run.job import Job
from gate.worker import channel, frames


class JudgeService:
    def judge(self, job: dict[str, Any]) -> Any:
        bench = Bench(records.load(Job, job), channel.send)
        try:
            return records.dump(judge(bench))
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


def _own_fault(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is full ({error.strerror}). Free some room, or set TMPDIR."
    last = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(last.filename)}:{last.lineno}"
    return f"the gate itself failed ({type(error).__name__}: {error}, at {where}). Please report it, with the log."
