"""Run one model's judge to a result: within its time, and whatever happens to it."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gate import records
from gate.model.result import Finding, ModelResult
from gate.process import log, stacks
from gate.process.child import Child, Died, Raised
from gate.process.clock import START_SECONDS, Clock
from gate.process.job import LOG, Job
from gate.worker import frames, protocol

STACK = "stack.txt"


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

    def judge(self, job: Job, on_progress: Callable[[str], None]) -> ModelResult:
        started, model = time.monotonic(), job.model
        now = {"stage": "environment", "text": "starting"}

        def on_event(event: dict[str, Any]) -> None:
            now.update(event)
            on_progress(event["text"])

        stack_file = os.path.join(job.scratch, STACK)
        keeper = "source" if "source" in job.launches else "judge"
        timed = replace(job.launches[keeper], timeout=model.timeout, stack_file=stack_file)
        job = replace(job, launches={**job.launches, keeper: timed})
        child = Child(job.launches["judge"], log.Log(os.path.join(job.scratch, LOG)), leader=True)
        with self._lock:
            self._running.add(child)
            if self.cancelled:
                child.kill()
        clock = Clock(model.timeout, stack_file, child.kill)  # its workers die with it
        try:
            child.send(protocol.JUDGE, {"job": records.dump(job)})
            result = records.load(ModelResult, child.receive(on_event))
        except Raised as raised:
            crashed = isinstance(raised, Died) and raised.error["kind"] == "model"
            if crashed and now["stage"] != "environment":  # onnx's own code, on this model
                result = _ended(job, "fail", now["stage"], f"while {now['text']}, {raised}")
            else:
                result = _ended(job, "error", "environment", f"the gate's judge failed: {raised}")
        finally:
            clock.stop()
            with self._lock:
                self._running.discard(child)
            child.close()
        if clock.expired and not clock.began:
            message = f"{timed.python} did not finish importing its packages in {START_SECONDS} s"
            result = _ended(job, "error", "environment", message)
        elif clock.expired:  # whatever came in the moment of grace
            frames.set_project(job.folder, job.root)
            where = stacks.trail(stacks.own_frames(log.read(stack_file)))
            message = f"timed out after {model.timeout:g} s while {now['text']}. Raise 'timeout' if it needs more"
            result = _ended(job, "fail", now["stage"], message + where)
        return replace(result, seconds=round(time.monotonic() - started, 3))


def _ended(job: Job, status: str, stage: str, message: str) -> ModelResult:
    return ModelResult(job.model.name, status, base=job.model.base, findings=(Finding(stage, message),))
