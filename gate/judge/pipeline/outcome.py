"""A pipeline's run as a result, whatever happens, and the rules that hold for a result as a whole."""

import os
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace

import onnx

from gate.errors import disk_full
from gate.judge import privacy
from gate.judge.execute.processes import Workers
from gate.judge.pipeline.paths import out_folder
from gate.judge.pipeline.run import Pipeline
from gate.judge.results import ResultBuilder
from gate.judge.stop import Progress, Stop
from gate.model.plan import KnownFailure, Model
from gate.model.result import Finding, ModelResult, Status
from gate.process.job import Job
from gate.worker.reads import journal

Matched = list[KnownFailure] | None  # the known failures that a run met; None where it stopped early


def of(job: Job, workers: Workers, progress: Progress, run: Callable[[Pipeline], None]) -> tuple[ModelResult, Matched]:
    os.makedirs(out_folder(job), exist_ok=True)
    results = ResultBuilder(out_folder(job))
    results.versions["onnx"] = onnx.__version__
    pipeline = Pipeline(job, workers, results, progress)
    status: Status = "fail"
    matched = None
    try:
        with workers.for_one_file():
            pipeline.start()
            run(pipeline)
        matched = pipeline.matched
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
    result = ModelResult(
        job.model.name,
        status if results.findings else "pass",
        base=job.model.base,
        python=launch.python,
        versions=results.versions,
        runtimes=pipeline.runtimes_used,
        coverage=results.coverage,
        isolation=results.isolation,
        tried=results.tried,
        metrics=tuple(results.metrics),
        findings=tuple(results.findings),
        notes=tuple(results.notes),
        outputs=tuple(results.outputs),
        ops=tuple(results.ops),
        exporter=results.exporter,
        file=results.file,
        stable_interface=job.model.policy.stable_interface,
    )
    return privacy.without_samples(result, pipeline.private), matched


def recounted(result: ModelResult) -> ModelResult:
    """After its ops have changed."""
    counter = ResultBuilder("")
    counter.ops, counter.outputs = list(result.ops), list(result.outputs)
    return replace(result, coverage=counter.coverage, isolation=counter.isolation)


def stale_known_failures(model: Model, matched: Sequence[KnownFailure]) -> list[Finding]:
    advice = "If it is mended, remove the entry"
    stale = [entry for entry in model.known_failures if entry not in matched]
    return [
        Finding("known_failures", f"the known failure '{each.op}' matches no failed op. {advice}") for each in stale
    ]


def held_to_own_rules(model: Model, result: ModelResult, matched: Matched) -> ModelResult:
    if matched is None:
        return result
    findings = stale_known_failures(model, matched)
    least = model.policy.min_coverage
    if least is not None and result.coverage < least:
        message = f"{result.coverage:.1%} of the nodes were judged, below the min_coverage of {least:.1%}"
        findings.append(Finding("policy", message))
    if not findings:
        return result
    return replace(result, status="fail", findings=(*result.findings, *findings))


def _own_fault(error: Exception) -> str:
    if message := disk_full(error):
        return message
    last = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(last.filename)}:{last.lineno}"
    return f"the gate itself failed ({type(error).__name__}: {error}, at {where}). Please report it, with the log."
