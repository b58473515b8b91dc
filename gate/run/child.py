"""The client's end of a child process, forked by a server or started afresh. See gate/worker/channel.py."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from gate.run import stacks
from gate.run.log import Log, read

SIGNAL_HINTS = {"SIGKILL": ", most likely for running out of memory"}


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
    """The child's code raised. `error` is as gate/worker/failures.py describes it."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error["message"])
        self.error = error


class Died(Raised):
    def __init__(self, code: int | None, last_words: str = "") -> None:
        if code is None:
            message = "the process ended without an answer"
        elif code >= 0:
            message = f"the process exited with status {code} before it had finished"
        else:
            name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
            message = f"the process was killed by {name}{SIGNAL_HINTS.get(name, '')}"
        _, crashed, dump = last_words.rpartition("Fatal Python error")
        places = stacks.own_frames(dump) if crashed and (code or 0) < 0 else []
        super().__init__({"kind": "model", "message": message, "frames": places, "sources": [], "layer": None})
        self.last_words = last_words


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
        self._lifeline: socket.socket | None = None
        (stdin, requests), (replies, stdout), (chatter, stderr) = os.pipe(), os.pipe(), os.pipe()
        self._requests: IO[bytes] = os.fdopen(requests, "wb")
        self._replies: IO[bytes] = os.fdopen(replies, "rb")
        self._drain = threading.Thread(target=log.drain, args=(chatter,), daemon=True)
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
        if launch.timeout:
            self._write({"timeout": launch.timeout, "stack_file": launch.stack_file})

    def send(self, call: str, /, **args: Any) -> None:
        self._write({"call": call, "args": args})

    def _write(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # `receive` tells why
            self._requests.write(json.dumps(message).encode() + b"\n")
            self._requests.flush()

    def receive(self, on_event: Callable[[Any], None] = lambda event: None) -> Any:
        while (line := self._replies.readline()).endswith(b"\n"):
            reply = json.loads(line)
            if "error" in reply:
                raise Raised(reply["error"])
            if "result" in reply:
                return reply["result"]
            on_event(reply["event"])
        code = self._exit_status()
        self._drain.join(2)
        if code is None and self._launch.socket:  # the server itself has died, most likely on an import
            self.log.add(read(f"{self._launch.socket}.log").encode())
        raise Died(code, self.log.last_words())

    def call(self, call: str, /, **args: Any) -> Any:
        self.send(call, **args)
        return self.receive()

    def _exit_status(self) -> int | None:
        with contextlib.suppress(OSError, ValueError, subprocess.TimeoutExpired):
            if self._process:
                return self._process.wait(5)
            if self._lifeline:
                self._lifeline.settimeout(5)
                return int(self._lifeline.recv(32))
        return None

    def kill(self) -> None:
        """Safe from any thread; a `receive` that is waiting then raises Died."""
        if self._process:
            kill_tree(self._process)
        elif self._lifeline:
            with contextlib.suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.kill()
        if self._process:
            self._process.wait()
        for stream in (self._requests, self._replies, self._lifeline):
            with contextlib.suppress(OSError):
                if stream:
                    stream.close()
