"""Run one model's judge to a result: within its time, and whatever happens to it."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from gate import records
from gate.model.result import Finding, ModelResult, Phase, Status
from gate.process import log, stacks
from gate.process.child import Child, Died, Raised
from gate.process.clock import START_SECONDS, Clock
from gate.process.job import LOG, STACK, Job
from gate.worker import frames, protocol
from gate.worker.protocol import Progress


class Supervisor:
    def __init__(self) -> None:
        self._running: set[Child] = set()
        self._lock = threading.Lock()
        self.cancelled = False

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            for child in self._running:
                child.kill()

    def judge(self, job: Job, on_progress: Callable[[str], None]) -> list[ModelResult]:
        """One result, or for a command one for each file."""
        started = time.monotonic()
        latest = Progress(stage="environment", text="starting")

        def on_event(event: Progress) -> None:
            latest.update(event)
            on_progress(event["text"])

        stack_file = os.path.join(job.scratch, STACK)
        model_holder = "source" if "source" in job.launches and not job.model.live else "judge"
        timed = replace(job.launches[model_holder], timeout=job.model.timeout, stack_file=stack_file)
        job = replace(job, launches={**job.launches, model_holder: timed})
        child = self._start(job)
        clock = Clock(job.model.timeout, stack_file, child.kill)  # its workers die with it
        try:
            child.send(protocol.JUDGE, protocol.Judge(job=records.dump(job)))
            results = [records.load(ModelResult, each) for each in child.receive(on_event)]
        except Raised as raised:
            results = [_judge_failed(job, raised, latest)]
        finally:
            clock.stop()
            self._stop(child)
        if clock.expired and not clock.began:
            message = f"{timed.python} did not finish importing its packages in {START_SECONDS} s"
            results = [_ended(job, "error", "environment", message)]
        elif clock.expired:  # even if a result came while the stack was being written
            results = [_timed_out(job, stack_file, latest)]
        seconds = round((time.monotonic() - started) / len(results), 3)
        return [replace(result, seconds=seconds) for result in results]

    def _start(self, job: Job) -> Child:
        child = Child(job.launches["judge"], log.Log(os.path.join(job.scratch, LOG)), leader=True)
        with self._lock:
            self._running.add(child)
            if self.cancelled:
                child.kill()
        return child

    def _stop(self, child: Child) -> None:
        with self._lock:
            self._running.discard(child)
        child.close()


def _judge_failed(job: Job, raised: Raised, latest: Progress) -> ModelResult:
    crashed = isinstance(raised, Died) and raised.error["kind"] == "model"
    if crashed and _stage(latest) != "environment":  # the model's file crashed onnx's native code
        return _ended(job, "fail", _stage(latest), f"while {latest['text']}, {raised}")
    return _ended(job, "error", "environment", f"the gate's judge failed: {raised}")


def _timed_out(job: Job, stack_file: str, latest: Progress) -> ModelResult:
    frames.set_project(job.folder, job.root)
    where = stacks.trail(stacks.own_frames(log.read(stack_file)))
    message = f"timed out after {job.model.timeout:g} s while {latest['text']}. Raise 'timeout' if it needs more"
    return _ended(job, "fail", _stage(latest), message + where)


def _stage(progress: Progress) -> Phase:
    """The protocol cannot name the type, as the worker imports nothing from outside its folder."""
    return cast(Phase, progress["stage"])


def _ended(job: Job, status: Status, stage: Phase, message: str) -> ModelResult:
    return ModelResult(job.model.name, status, base=job.model.base, findings=(Finding(stage, message),))
