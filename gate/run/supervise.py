"""Run one model's judge to a result: within its time, and whatever happens to it."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gate import records
from gate.report.result import Finding, ModelResult
from gate.run.child import Child, Died, Raised
from gate.run.job import LOG, Job
from gate.run.log import Log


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

        child = Child(job.launches["judge"], Log(os.path.join(job.scratch, LOG)), leader=True)
        with self._lock:
            self._running.add(child)
            if self.cancelled:
                child.kill()
        timer = threading.Timer(model.timeout, child.kill)  # its workers die with it
        timer.start()
        try:
            child.send("judge.judge", job=records.dump(job))
            result = records.load(ModelResult, child.receive(on_event))
        except Raised as raised:
            if time.monotonic() - started >= model.timeout:
                status, message = (
                    "fail",
                    f"timed out after {model.timeout:g} s while {now['text']}. Raise 'timeout' if it needs more",
                )
            elif isinstance(raised, Died) and now["stage"] != "environment":  # onnx's own code, on this model
                status, message = "fail", f"while {now['text']}, {raised}"
            else:
                status, message = "error", f"the gate's judge failed: {raised}"
            result = ModelResult(model.name, status, base=model.base, findings=(Finding(now["stage"], message),))
        finally:
            timer.cancel()
            with self._lock:
                self._running.discard(child)
            child.close()
        return replace(result, seconds=round(time.monotonic() - started, 3))
