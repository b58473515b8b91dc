"""Run the command, and take a visit from each of its processes that has just exported a model."""

import contextlib
import json
import os
import queue
import secrets
import socket
import sys
import threading
from collections.abc import Iterator
from typing import IO

from gate.judge import ledger
from gate.judge.execute.processes import Guest, Worker, Workers
from gate.process.child import Raised
from gate.process.job import EVENTS, OUT, STACK, WRITTEN, Job
from gate.process.log import Log
from gate.worker.command import messages
from gate.worker.command.messages import Caught

PLACEHOLDER = "{out}"


class Visitor(Guest):
    """A process of the command, which has just exported a model."""

    def __init__(self, connection: socket.socket, stream: IO[bytes], caught: Caught, log: Log) -> None:
        super().__init__(connection, stream, caught["python"], log)
        self.caught = caught
        self._must_settle = True

    def release_file(self) -> None:
        """The command waits for this."""
        with contextlib.suppress(OSError):
            self._connection.sendall(b".")


class Running:
    """Making one starts the command."""

    def __init__(self, job: Job, workers: Workers) -> None:
        self.events = job.scratch + EVENTS
        self.out = os.path.join(job.scratch, OUT, WRITTEN)
        self.status = 0
        self._job, self._workers = job, workers
        self._key = secrets.token_hex(16)
        self._arrivals: queue.SimpleQueue[Visitor | Raised | int] = queue.SimpleQueue()
        os.makedirs(self.out)
        self.started_ns = os.stat(self.out).st_ctime_ns  # by the clock that files get their times from
        self.earlier_jobs = frozenset(ledger.of_ended_jobs(job))
        self._launcher = workers.start("source")
        self._listener = _listener()
        threading.Thread(target=self._accept, args=(self._listener, self._launcher.log), daemon=True).start()
        threading.Thread(target=self._wait, args=(self._launcher, self._listener.getsockname()), daemon=True).start()

    def visitors(self) -> Iterator[Visitor]:
        """One at a time, until the command has ended. Raises Stop."""
        with self._listener:
            while isinstance(arrival := self._arrivals.get(), Visitor):
                with contextlib.closing(arrival):
                    yield arrival
        if isinstance(arrival, Raised):
            raise self._launcher.stop_for(arrival, "build", "the command does not run")
        self.status = arrival
        self._launcher.finish()

    def _wait(self, launcher: Worker, address: bytes | tuple[str, int]) -> None:
        job = self._job
        settings: messages.Settings = {
            "worker": "",
            "prefix": "",
            "folder": job.folder,
            "root": job.root,
            "scratch": job.scratch,
            "seed": job.model.seed,
            "address": address.decode() if isinstance(address, bytes) else address,
            "key": self._key,
            "events": self.events,
            "journal": self._workers.journal,
            "stack_file": os.path.join(job.scratch, STACK),
        }
        words = [word.replace(PLACEHOLDER, self.out) for word in job.model.command]
        request: messages.Start = {"words": words, "timeout": job.model.timeout, "settings": settings}
        try:
            self._arrivals.put(launcher.call(messages.RUN_COMMAND, request))
        except Raised as raised:
            self._arrivals.put(raised)

    def _accept(self, listener: socket.socket, log: Log) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                threading.Thread(target=self._greet, args=(connection, log), daemon=True).start()

    def _greet(self, connection: socket.socket, log: Log) -> None:
        stream = connection.makefile("rb")
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            caught: Caught = json.loads(stream.readline())
            if secrets.compare_digest(caught["key"], self._key):
                self._arrivals.put(Visitor(connection, stream, caught, log))
                return
        stream.close()
        connection.close()


def _listener() -> socket.socket:
    """On Linux a socket with no file, since a path may have only 107 bytes."""
    if sys.platform == "linux":
        return socket.create_server(f"\0onnx-gate-{secrets.token_hex(8)}", family=socket.AF_UNIX)
    return socket.create_server(("127.0.0.1", 0))
