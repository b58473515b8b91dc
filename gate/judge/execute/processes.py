"""The workers of one model, and what their errors mean for its verdict."""

import contextlib
import copy
import os
import socket
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

from gate.judge.stop import Stop
from gate.model.plan import Live
from gate.model.result import Phase
from gate.process import stacks
from gate.process.child import Child, Died, Launch, Raised
from gate.process.job import LOG, Job
from gate.process.log import Log
from gate.worker import protocol
from gate.worker.reads import journal


class Worker(Child):
    """A child that keeps a journal of what it reads. Telling it so does not wait for it to have started."""

    def __init__(self, launch: Launch, log: Log, journal_path: str | None, *, runs_user_code: bool = False) -> None:
        super().__init__(launch, log)
        self.python = launch.python
        self.send(protocol.FOLLOW, protocol.Follow(path=journal_path))
        self._owes_reply = True
        self._must_settle = runs_user_code and journal_path is not None
        self._is_idle = False

    def send(self, call: protocol.Call[protocol.Request, Any], request: protocol.Request) -> None:
        self._is_idle = False
        super().send(call, request)

    def receive(self, on_event: Callable[[Any], None] = lambda event: None) -> Any:
        try:
            if self._owes_reply:
                self._owes_reply = False
                super().receive()
            reply = super().receive(on_event)
        except Raised as raised:
            self._is_idle = not isinstance(raised, Died)
            if not is_models_own(raised):  # the judge may carry on, but the next run may go otherwise
                journal.doubt("one of its processes crashed, or lacked something")
            raise
        self._is_idle = True
        return reply

    def close(self) -> None:
        self._settle()
        super().close()

    def _settle(self) -> None:
        """Have it tell which functions have run, as it is about to be killed."""
        if self._must_settle and self._is_idle:
            self._must_settle = False
            with contextlib.suppress(Raised):
                self.call(protocol.SETTLE, protocol.Empty())

    def stop_for(self, raised: Raised, phase: Phase, doing: str) -> Stop:
        error = raised.error
        if error["kind"] == "environment":
            advice = "Install it there, or name the right interpreter under 'python' in the config"
            return Stop("environment", f"{error['message']} (using {self.python}). {advice}.", "error")
        if error["kind"] == "disk":
            return Stop("environment", f"{error['message']}.", "error")
        message = f"{doing}: {error['message']}{stacks.trail(error['frames'])}"
        if error["kind"] == "model" and phase != "environment":
            return Stop(phase, message)
        return Stop(phase, message, "error")

    def insist(
        self, call: protocol.Call[protocol.Request, protocol.Reply], request: protocol.Request, phase: Phase, doing: str
    ) -> protocol.Reply:
        """A call without which the check cannot go on. Raises Stop."""
        try:
            return self.call(call, request)
        except Raised as raised:
            raise self.stop_for(raised, phase, doing) from None


class Guest(Worker):
    """A source worker that the gate did not start."""

    def __init__(self, connection: socket.socket, stream: IO[bytes], python: str, log: Log) -> None:
        self.python, self.log = python, log
        self._connection = connection
        self._replies, self._requests = stream, connection.makefile("wb")
        self._owes_reply = self._must_settle = self._is_idle = False

    def _cause_of_death(self) -> Died:
        dump = stacks.last_crash(self.log.last_words())
        if not dump:
            return Died("the process that holds the model ended")
        return Died(f"the process crashed: {dump.splitlines()[0]}", frames=stacks.own_frames(dump))

    def close(self) -> None:
        self._settle()
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        for end in (self._requests, self._replies, self._connection):
            with contextlib.suppress(OSError):
                end.close()


def is_models_own(raised: Raised) -> bool:
    """Whether it is an exception of the model's code, which the worker has survived."""
    return not isinstance(raised, Died) and raised.error["kind"] == "model"


class Workers:
    """Starts the workers of one job, and ends them all."""

    def __init__(self, job: Job) -> None:
        self._launches = job.launches
        self.log = Log(os.path.join(job.scratch, LOG))
        self._started: list[Worker] = []
        self.journal = os.path.join(job.scratch, journal.NAME) if job.follow else None

    def start(self, launch: str) -> Worker:
        worker = Worker(self._launches[launch], self.log, self.journal, runs_user_code=launch == "source")
        self._started.append(worker)
        return worker

    def join(self, live: Live) -> Worker:
        connection = socket.create_connection(("127.0.0.1", live.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(live.key.encode())
        self._started.append(Guest(connection, connection.makefile("rb"), sys.executable, self.log))
        return self._started[-1]

    def for_job(self, job: Job) -> "Workers":
        """The same workers, where new ones are launched as that job says."""
        other = copy.copy(self)
        other._launches = job.launches
        return other

    @contextlib.contextmanager
    def for_one_file(self) -> Iterator[None]:
        """Ends those that are started meanwhile, as a command may write hundreds of files."""
        earlier = len(self._started)
        try:
            yield
        finally:
            while len(self._started) > earlier:
                self._started.pop().close()

    def close(self) -> None:
        for worker in self._started:
            worker.close()
        self.log.finish()
