"""Run the selected models side by side, and collect their results in the config's order."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from gate.config.plan import Model, Plan
from gate.errors import GateError
from gate.report.result import Finding, ModelResult
from gate.run import artifacts, log
from gate.run.job import LOG, OUT, Job
from gate.run.placement import Placement, Placer, repository_root
from gate.run.servers import Servers
from gate.run.supervise import Supervisor


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    out: str | None = None
    python: str | None = None


class Observer(Protocol):
    """Called from several threads."""

    def working(self, model: str, text: str) -> None: ...

    def finished(self, result: ModelResult, log: str) -> None: ...


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(plan: Plan, models: Sequence[Model], options: Options, observer: Observer) -> list[ModelResult]:
    placer = Placer(plan, options.python)
    results: dict[str, ModelResult] = {}
    placed: list[tuple[Model, Placement]] = []
    for model in models:
        try:
            placed.append((model, placer.place(model)))
        except GateError as error:
            results[model.name] = ModelResult(
                model.name, "error", base=model.base, findings=(Finding("environment", str(error)),)
            )
            observer.finished(results[model.name], "")
    if placed:
        results |= {result.name: result for result in _judge_all(plan, placed, options, observer)}
    return [results[model.name] for model in models]


def _judge_all(
    plan: Plan, placed: list[tuple[Model, Placement]], options: Options, observer: Observer
) -> list[ModelResult]:
    jobs = min(options.jobs or cores(), len(placed))
    threads = max(1, cores() // jobs)
    root = repository_root(plan.folder)
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="onnx-gate-"))
    servers = Servers(
        scratch, threads, Counter(need for _, placement in placed for need in set(placement.needs.values()))
    )
    supervisor = Supervisor()

    def judge(model: Model, placement: Placement) -> ModelResult:
        folder = tempfile.mkdtemp(dir=scratch)
        try:
            launches = {name: servers.acquire(need) for name, need in placement.needs.items()}
            job = Job(model, plan.folder, root, folder, launches, threads)
            result = supervisor.judge(job, lambda text: observer.working(model.name, text))
            if supervisor.cancelled:
                return result
            printed = log.read(os.path.join(folder, LOG))
            if printed and os.path.isdir(os.path.join(folder, OUT)):
                os.replace(os.path.join(folder, LOG), os.path.join(folder, OUT, LOG))
            result = artifacts.deliver(result, os.path.join(folder, OUT), options.out)
            observer.finished(result, printed)
            return result
        finally:
            for need in set(placement.needs.values()):
                servers.release(need)
            shutil.rmtree(folder, ignore_errors=True)

    pool = ThreadPoolExecutor(jobs)
    try:
        return [future.result() for future in [pool.submit(judge, *entry) for entry in placed]]
    finally:
        supervisor.cancel()
        pool.shutdown(cancel_futures=True)
        servers.close()
        shutil.rmtree(scratch, ignore_errors=True)
