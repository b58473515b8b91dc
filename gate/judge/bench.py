"""The processes and the scratch space of one model, and the ways its check can end early."""

import os
from collections.abc import Callable
from typing import Any

from gate.run.child import Child, Raised
from gate.run.job import LOG, OUT, Job
from gate.run.log import Log
from gate.worker.values import Store


class Stop(Exception):
    """Nothing more can be checked. `status` is `fail` for the model's fault, `error` where there is no verdict."""

    def __init__(self, stage: str, message: str, status: str = "fail") -> None:
        super().__init__(message)
        self.stage, self.status = stage, status


def stop_for(raised: Raised, stage: str, doing: str, python: str) -> Stop:
    error = raised.error
    if error["kind"] == "environment":
        advice = "Install it there, or name the right interpreter under 'python' in the config"
        return Stop("environment", f"{error['message']} (using {python}). {advice}.", "error")
    if error["kind"] == "disk":
        return Stop("environment", f"{error['message']}.", "error")
    trail = "".join(f"\n  {f['file']}:{f['line']}: {f['code']}" for f in reversed(error["frames"]))
    return Stop(stage, f"{doing}: {error['message']}{trail}", "error" if error["kind"] == "config" else "fail")


class Bench:
    def __init__(self, job: Job, send: Callable[[dict[str, Any]], None]) -> None:
        self.job, self.model, self._send = job, job.model, send
        self.store = Store(job.scratch)
        self.log = Log(os.path.join(job.scratch, LOG))
        self.out = os.path.join(job.scratch, OUT)
        os.makedirs(self.out, exist_ok=True)
        self.notes: dict[str, None] = {}
        self.versions: dict[str, str] = {}
        self._children: list[Child] = []

    def child(self, launch: str) -> Child:
        self._children.append(Child(self.job.launches[launch], self.log))
        return self._children[-1]

    def path(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self.job.folder, relative))

    def progress(self, stage: str, text: str) -> None:
        """The host shows the text, and names the stage if time runs out or this process dies."""
        self._send({"event": {"stage": stage, "text": text}})

    def note(self, text: str) -> None:
        self.notes[text] = None

    def close(self) -> None:
        for child in self._children:
            child.close()
        self.log.finish()
