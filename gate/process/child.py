"""The client's end of a child process, forked by a server or started afresh. See gate/worker/channel.py."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from gate.process import stacks
from gate.process.log import Log, read
from gate.worker.protocol import Answer, Call, Deadline, Envelope, Error, Fault, Place, Progress, Reply, Request

SIGNAL_HINTS = {"SIGKILL": ", most likely for running out of memory"}
WINDOWS_CRASHES = 0xC0000000  # an exit status from here on is the code of an exception
EXIT_SECONDS = 30  # from closing its pipes to having an exit status


@dataclass(frozen=True)
class Launch:
    """How to get a child: from the fork server at `socket`, or else by running `command`."""

    command: tuple[str, ...]
    env: dict[str, str]
    socket: str | None = None
    timeout: float | None = None  # with `stack_file`, for the child that keeps the time: see clock.py
    stack_file: str | None = None

    @property
    def python(self) -> str:
        return self.command[0]


class Raised(Exception):
    """The child's code raised."""

    def __init__(self, error: Error) -> None:
        super().__init__(error["message"])
        self.error = error


class Died(Raised):
    def __init__(self, message: str, kind: Fault = "model", frames: Sequence[Place] = ()) -> None:
        super().__init__({"kind": kind, "message": message, "frames": list(frames), "sources": [], "layer": None})


def _death(code: int, last_words: str) -> Died:
    dump = stacks.last_crash(last_words)
    frames = stacks.own_frames(dump)
    if code >= WINDOWS_CRASHES or (code > 0 and frames):  # Windows has no signals, and abort() exits with 3
        cause = dump.partition("\n")[0].strip() or f"exception {code:#x}"
        return Died(f"the process crashed: {cause}", frames=frames)
    if code >= 0:
        return Died(f"the process exited with status {code} before it had finished")
    name = signal_name(-code)
    return Died(f"the process was killed by {name}{SIGNAL_HINTS.get(name, '')}", frames=frames)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _death_of_server(printed: str) -> Died:
    """No fault of the model: a server runs none of the user's code."""
    if crash := re.search(rf"(?:{stacks.CRASH.pattern})(.*)", printed):
        return Died(f"importing the installed packages crashes the interpreter: {crash[1]}", "environment")
    return Died("the process that the models share was killed from outside. Run the gate again", "gate")


@contextlib.contextmanager
def socket_address(path: str) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so reach it through its open folder."""
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


def kill_tree(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


class Child:
    def __init__(self, launch: Launch, log: Log, *, leader: bool = False) -> None:
        """A `leader` gets a process group, which the children that it starts afresh share and die with."""
        self.log, self._launch = log, launch
        self._process: subprocess.Popen[bytes] | None = None
        # To the fork server, which sends the child's exit status over it, and kills the child when it closes.
        self._lifeline: socket.socket | None = None
        stdin, requests = os.pipe()
        replies, stdout = os.pipe()
        printed, stderr = os.pipe()
        self._requests: IO[bytes] = os.fdopen(requests, "wb")
        self._replies: IO[bytes] = os.fdopen(replies, "rb")
        self._drain = threading.Thread(target=log.drain, args=(printed,), daemon=True)
        self._drain.start()
        try:
            if launch.socket:
                self._lifeline = socket.socket(socket.AF_UNIX)
                with socket_address(launch.socket) as address, contextlib.suppress(ConnectionError):
                    self._lifeline.connect(address)  # where the server has died, the first call says so
                    socket.send_fds(self._lifeline, [b"."], [stdin, stdout, stderr])
            else:
                self._process = subprocess.Popen(
                    launch.command, stdin=stdin, stdout=stdout, stderr=stderr, env=launch.env, start_new_session=leader
                )
        finally:
            for pipe in (stdin, stdout, stderr):
                os.close(pipe)
        if launch.timeout and launch.stack_file:
            self._write(Deadline(timeout=launch.timeout, stack_file=launch.stack_file))

    def send(self, call: Call[Request, Any], request: Request) -> None:
        self._write(Envelope(call=call.name, request=request))

    def _write(self, message: Envelope | Deadline) -> None:
        with contextlib.suppress(OSError):  # `receive` tells why
            self._requests.write(json.dumps(message).encode() + b"\n")
            self._requests.flush()

    def receive(self, on_event: Callable[[Progress], None] = lambda event: None) -> Any:
        while (line := self._replies.readline()).endswith(b"\n"):  # half a line is a child that died while writing
            answer: Answer = json.loads(line)
            if "error" in answer:
                raise Raised(answer["error"])
            if "result" in answer:
                return answer["result"]
            on_event(answer["event"])
        raise self._cause_of_death()

    def call(self, call: Call[Request, Reply], request: Request) -> Reply:
        self.send(call, request)
        reply: Reply = self.receive()
        return reply

    def _cause_of_death(self) -> Died:
        try:
            if self._lifeline:
                self._lifeline.settimeout(EXIT_SECONDS)
                code = int(self._lifeline.recv(32))
            else:
                assert self._process
                code = self._process.wait(EXIT_SECONDS)
        except (TimeoutError, subprocess.TimeoutExpired):
            return Died("the process closed its connection to the gate")
        except (OSError, ValueError):
            printed = read(f"{self._launch.socket}.log")
            self.log.add(printed.encode())
            return _death_of_server(printed)
        self._drain.join(2)
        return _death(code, self.log.last_words())

    def kill(self) -> None:
        """Safe from any thread; a `receive` that is waiting then raises Died."""
        if self._process:
            kill_tree(self._process)
        elif self._lifeline:
            with contextlib.suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_RDWR)

    def finish(self) -> None:
        """Close it, and wait for the rest of what it printed."""
        self.close()
        self._drain.join(2)

    def close(self) -> None:
        self.kill()
        if self._process:
            self._process.wait()
        for stream in (self._requests, self._replies, self._lifeline):
            with contextlib.suppress(OSError):
                if stream:
                    stream.close()
