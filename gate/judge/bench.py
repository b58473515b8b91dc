"""The processes and the scratch space of one model, and the ways its check can end early."""

import os
from collections.abc import Callable
from typing import Any

from gate.process import stacks
from gate.process.child import Child, Died, Launch, Raised
from gate.process.job import LOG, OUT, Job
from gate.process.log import Log
from gate.worker import protocol
from gate.worker.reads import journal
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
    trail = stacks.trail(error["frames"])
    return Stop(stage, f"{doing}: {error['message']}{trail}", "fail" if error["kind"] == "model" else "error")


class Followed(Child):
    """A worker that keeps a journal of what it reads. Telling it so does not wait for it to have started."""

    def __init__(self, launch: Launch, log: Log, journal_path: str | None) -> None:
        super().__init__(launch, log)
        self.send(protocol.FOLLOW, {"path": journal_path})
        self._owes_reply = True

    def receive(self, on_event: Callable[[Any], None] = lambda event: None) -> Any:
        try:
            if self._owes_reply:
                self._owes_reply = False
                super().receive()
            return super().receive(on_event)
        except Raised as raised:  # the judge may carry on, but the next run may go otherwise
            if isinstance(raised, Died) or raised.error["kind"] != "model":
                journal.doubt("one of its processes crashed, or lacked something")
            raise


class Bench:
    def __init__(self, job: Job, send: Callable[[dict[str, Any]], None]) -> None:
        self.job, self.model, self._send = job, job.model, send
        self.journal = os.path.join(job.scratch, journal.NAME) if job.follow else None
        self.store = Store(job.scratch)
        self.log = Log(os.path.join(job.scratch, LOG))
        self.out = os.path.join(job.scratch, OUT)
        os.makedirs(self.out, exist_ok=True)
        self.notes: dict[str, None] = {}
        self.versions: dict[str, str] = {}
        self._children: list[Child] = []

    def child(self, launch: str) -> Child:
        self._children.append(Followed(self.job.launches[launch], self.log, self.journal))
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
