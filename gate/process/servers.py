"""Start the interpreters that models share. On Linux each imports its packages once and forks for every child."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass

from gate import worker
from gate.process.child import Launch, kill_tree, socket_address
from gate.process.cleanup import Cleanup
from gate.process.needs import Need, child_environment
from gate.worker import registry

BOOT = os.path.join(os.path.dirname(worker.__file__), "boot.py")
THREAD_VARIABLES = [name for package in registry.packages().values() for name in package.thread_variables]


def can_fork() -> bool:
    """macOS frameworks crash after a fork, and Windows has none."""
    return sys.platform == "linux" and not os.environ.get("ONNX_GATE_NO_FORK")


@dataclass(frozen=True)
class _Server:
    launch: Launch
    process: "subprocess.Popen[bytes] | None" = None  # None where nothing forks, and each child starts afresh

    @property
    def has_died(self) -> bool:
        return self.process is not None and self.process.poll() is not None

    def dismiss(self) -> None:
        """A server leaves at the end of its standard input."""
        if self.process and self.process.stdin:
            self.process.stdin.close()


class Servers:
    def __init__(self, scratch: str, threads: int, users: dict[Need, int]) -> None:
        """`users` counts the models that will ask for each need; a server ends after its last one.

        `scratch` is removed on `close`, or after this process is killed.
        """
        self._cleanup = Cleanup(scratch)
        self._scratch, self._threads, self._users = scratch, threads, dict(users)
        self._running: dict[Need, _Server] = {}
        self._started: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()

    def acquire(self, need: Need) -> Launch:
        with self._lock:
            if need not in self._running or self._running[need].has_died:
                self._running[need] = self._start(need)
            return self._running[need].launch

    def release(self, need: Need) -> None:
        with self._lock:
            self._users[need] -= 1
            if self._users[need] == 0 and need in self._running:
                self._running.pop(need).dismiss()

    def close(self) -> None:
        with self._lock:
            for process in self._started:
                if process.stdin:
                    process.stdin.close()
                process.terminate()  # it kills its children and leaves; one that is still importing has none yet
            for process in self._started:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(2)
                if process.returncode is None:
                    kill_tree(process)
                    process.wait()
            self._cleanup.close()

    def _start(self, need: Need) -> _Server:
        temporary = os.path.join(self._scratch, "tmp")
        os.makedirs(temporary, exist_ok=True)
        threads = 1 if need.role == "judge" else self._threads
        env = _variables(threads, temporary)
        many = can_fork() and self._users[need] > 1
        settings = {"role": need.role, "preload": need.preload, "paths": need.paths, "many": many}
        if not can_fork():
            return _Server(Launch((need.python, BOOT, json.dumps(settings)), env))
        path = os.path.join(self._scratch, f"server-{len(self._started)}")
        with socket.socket(socket.AF_UNIX) as listener, open(f"{path}.log", "wb") as log:
            with socket_address(path) as address:
                listener.bind(address)
            listener.listen(128)
            command = (need.python, BOOT, json.dumps({**settings, "listener": listener.fileno()}))
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=need.paths[0] if need.paths else temporary,
                env=env,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        self._started.append(process)
        self._cleanup.watch(process.pid)
        return _Server(Launch(command, {}, path), process)


def _variables(threads: int, temporary: str) -> dict[str, str]:
    """The user's own settings win over those for threads, but not over the rest."""
    return {
        **dict.fromkeys(THREAD_VARIABLES, str(threads)),
        "OMP_WAIT_POLICY": "PASSIVE",  # on shared cores, spinning threads can make a run tens of times slower
        **child_environment(),
        "PYTHONHASHSEED": "0",
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8:replace",
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary),
    }
