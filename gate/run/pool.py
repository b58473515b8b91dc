"""Run models side by side, within the machine's cores and memory."""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from gate.cache.verdicts import Cache
from gate.model.plan import Model, Plan
from gate.model.result import ModelResult
from gate.process import log, resources, secrets
from gate.process.artifacts import OutFolder
from gate.process.index import Index
from gate.process.job import LOG, OUT, SCRATCH_PREFIX, Job
from gate.process.placement import Placement
from gate.process.servers import Servers
from gate.process.supervise import Supervisor
from gate.run.placement import repository_root
from gate.worker.reads import journal, states
from gate.worker.redaction import redact

# A model's processes at their peak: so much for each byte of weights, and so much whatever the model.
BYTES_PER_WEIGHT_BYTE = 3
BYTES_WITH_FRAMEWORK = 1 << 30
BYTES_WITHOUT = 1 << 28
OUT_OF_MEMORY = re.compile(r"out of memory|MemoryError|bad.alloc|allocate memory", re.IGNORECASE)


@dataclass(frozen=True)
class Task:
    model: Model
    placement: Placement
    weight_bytes: int = 0  # as far as an earlier run tells


@dataclass(frozen=True)
class Pool:
    plan: Plan
    cache: Cache | None
    out: OutFolder | None
    index: Index | None  # as in `Job`
    working: Callable[[str, str], None]  # a model's name, and what it is doing
    finished: Callable[[Model, Sequence[ModelResult], str], None]  # with what it printed

    def run(self, tasks: Sequence[Task], jobs: int | None) -> None:
        starved = self._run(tasks, min(jobs or resources.cores(), len(tasks)))
        if starved:  # a verdict must not depend on which models ran at the same time
            self._run(starved, 1)

    def _run(self, tasks: Sequence[Task], jobs: int) -> list[Task]:
        """Returns those that ran out of memory beside others."""
        threads = max(1, resources.cores() // jobs)
        root = repository_root(self.plan.folder)
        supervisor = Supervisor()
        admission = resources.Admission()
        executor = ThreadPoolExecutor(jobs)
        users = Counter(need for task in tasks for need in set(task.placement.needs.values()))
        scratch = os.path.realpath(tempfile.mkdtemp(prefix="onnx-gate-"))
        servers = Servers(scratch, threads, users)

        def attempt(task: Task) -> bool:
            """False where it must run again."""
            with admission.of(self._memory(task)):
                if supervisor.cancelled:
                    return True
                folder = tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=scratch)
                try:
                    launches = {name: servers.acquire(need) for name, need in task.placement.needs.items()}
                    follow = self._is_cacheable(task) or self._may_read_earlier_files
                    job = Job(task.model, self.plan.folder, root, folder, launches, threads, follow)
                    job = replace(job, index=self.index, own_folders=self._own_folders)
                    return self._judge(job, task, supervisor, is_alone=jobs == 1)
                finally:
                    for need in set(task.placement.needs.values()):
                        servers.release(need)
                    shutil.rmtree(folder, ignore_errors=True)

        try:
            outcomes = executor.map(attempt, tasks)
            return [task for task, is_done in zip(tasks, outcomes, strict=True) if not is_done]
        except BaseException:
            if self.cache:
                self.cache.digests.cancelled = True
            raise
        finally:
            supervisor.cancel()
            executor.shutdown(cancel_futures=True)
            servers.close()

    def _is_cacheable(self, task: Task) -> bool:
        return self.cache is not None and self.cache.follows(task.model, task.placement)

    @property
    def _own_folders(self) -> tuple[str, ...]:
        """`--out` itself may be where a command writes, so only the models' folders in it count."""
        folders = [self.cache.store.folder] if self.cache else []
        folders += [self.out.folder_of(model.name) for model in self.plan.models] if self.out else []
        return tuple(map(os.path.realpath, folders))

    @property
    def _may_read_earlier_files(self) -> bool:
        """Those under `--out`, which must then be kept."""
        return self.out is not None and self.out.has_earlier_files

    def _judge(self, job: Job, task: Task, supervisor: Supervisor, *, is_alone: bool) -> bool:
        model, made, placement = job.model, os.path.join(job.scratch, OUT), task.placement
        reads = os.path.join(job.scratch, journal.NAME)
        trail = None
        if self.cache and self._is_cacheable(task):
            trail = self.cache.start_recorder(model, placement, job.scratch)
        elif job.follow:
            Path(reads).touch()
        try:
            results = secrets.redacted(supervisor.judge(job, lambda text: self.working(model.name, text)))
        finally:
            if trail:
                trail.stop()
        if supervisor.cancelled:
            return True
        is_starved = any(map(_ran_out_of_memory, results))
        if is_starved and not is_alone:
            self.working(model.name, "ran out of memory, and will run again alone")
            return False
        printed = redact(log.read(os.path.join(job.scratch, LOG)))
        if self.cache and trail:
            why_not = "it ran out of memory" if is_starved else self.cache.record(trail, placement, results, printed)
            if why_not:
                self.working(model.name, f"not cached: {why_not}")
        if self.out:
            if os.path.exists(reads):
                self.out.protect(journal.named(reads, "file"))
            self.out.take(model.name, made)
        self.finished(model, results, printed)
        return True

    def _memory(self, task: Task) -> int:
        model, weights = task.model, task.weight_bytes
        for name in filter(None, (model.source, model.exported)):  # with external data under its usual names
            found = [states.status(os.path.join(self.plan.folder, name + end)) for end in ("", ".data", "_data")]
            weights = max(weights, sum(each.st_size for each in found if each))
        fixed = BYTES_WITH_FRAMEWORK if "source" in task.placement.needs else BYTES_WITHOUT
        return fixed + BYTES_PER_WEIGHT_BYTE * weights


def _ran_out_of_memory(result: ModelResult) -> bool:
    reasons = [finding.message for finding in result.findings]
    reasons += [op.reason for op in result.ops if op.reason]
    return any(map(OUT_OF_MEMORY.search, reasons))
