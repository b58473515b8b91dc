"""The serving end of a child process: one JSON request a line in, one JSON reply a line out."""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import traceback
from typing import IO, Any, Iterable, Iterator

from . import failures
from .protocol import Answer, Deadline, Envelope

_replies: list[IO[bytes]] = []


def take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Afterwards the user's code reads nothing from stdin, and what it prints goes to the log."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)

    def let_go() -> None:
        """A forked child that held the pipes would keep them open after this process died, and could write replies."""
        for stream in (requests, replies):
            os.dup2(nothing, stream.fileno(), inheritable=False)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=let_go)
    return requests, replies


def send(message: Answer) -> None:
    _replies[0].write(json.dumps(message).encode() + b"\n")
    _replies[0].flush()


def serve(streams: tuple[IO[bytes], IO[bytes]], package: str) -> None:
    requests: Iterable[bytes]
    requests, replies = streams
    _replies.append(replies)
    services = Services(package, {})
    if "judge" in services.table:
        requests = _while_client_lives(requests)
    for line in requests:
        message = json.loads(line)
        if "timeout" in message:
            _dump_stack_at(message)
            continue
        answer = services.answer(message)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):  # the user's code may have closed or replaced it
                stream.flush()
        send(answer)


class Services:
    """The services that a package lists in `SERVICES`, each made when it is first called."""

    def __init__(self, package: str, made: dict[str, Any], reported: type[BaseException] = BaseException) -> None:
        """An exception that is not of the kind `reported`, such as the user's own Ctrl-C, is raised."""
        self._reported = reported
        self.package = package
        self.table: dict[str, tuple[str, str]] = importlib.import_module(package).SERVICES
        self._made = made

    def answer(self, envelope: Envelope) -> Answer:
        name, method = envelope["call"].split(".")
        try:
            return {"result": getattr(self._service(name), method)(envelope["request"])}
        except (self._reported, SystemExit) as error:  # sys.exit(0) in a model is a failure like any other
            with contextlib.suppress(Exception):
                traceback.print_exc()
            return {"error": failures.describe(error)}

    def _service(self, name: str) -> Any:
        if name not in self._made:
            module, kind = self.table[name]
            self._made[name] = getattr(importlib.import_module(f"{self.package}.{module}"), kind)()
        return self._made[name]


def _dump_stack_at(deadline: Deadline) -> None:
    """faulthandler's own thread needs no GIL, so it also sees a hang in native code."""
    with contextlib.suppress(OSError):
        file = os.open(deadline["stack_file"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        faulthandler.dump_traceback_later(deadline["timeout"], file=file)


def _while_client_lives(requests: Iterable[bytes]) -> Iterator[bytes]:
    """For the leader of a process group: when the host is killed, the group goes too, even with no fork server."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        for line in requests:
            lines.put(line)
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(os.getpid())], check=False)
        else:
            with contextlib.suppress(OSError):
                os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        yield lines.get()
