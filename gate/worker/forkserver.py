"""Import once, fork for each client (Linux). Nothing that a child starts outlives it, or the host.

A client connects and sends three pipes, which become the child's standard streams. The connection then is a
lifeline: when the client closes it the child is killed, and when the child ends its exit status is written to it.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import glob
import os
import select
import signal
import socket
import sys

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
STANDARD_STREAMS = 3
HOST = 0  # the host holds the other end of our stdin


def serve(listener_fd: int) -> None:
    """Returns in each child, and never in the server."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that daemons left behind become ours to kill
    listener = socket.socket(fileno=listener_fd)
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: _end_everything())
    children: dict[int, socket.socket] = {}
    while True:
        watched: list[int | socket.socket] = [HOST, listener, woken, *children.values()]
        ready = select.select(watched, [], [])[0]
        if HOST in ready:
            _end_everything()
        for pid in [pid for pid, lifeline in children.items() if lifeline in ready]:
            _kill_group(pid)
            children.pop(pid).close()
        if woken in ready:
            woken.recv(4096)
            _reap(children)
        if listener in ready:
            lifeline = listener.accept()[0]
            pipes = _receive_pipes(lifeline)
            sys.stdout.flush()
            if len(pipes) != STANDARD_STREAMS:  # the client went away
                _close_all(pipes)
                lifeline.close()
                continue
            pid = os.fork()
            if pid == 0:
                os.setsid()
                prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
                signal.set_wakeup_fd(-1)
                for number in (signal.SIGCHLD, signal.SIGTERM):
                    signal.signal(number, signal.SIG_DFL)
                for inherited in (listener, woken, wake, lifeline, *children.values()):
                    inherited.close()
                for standard, pipe in enumerate(pipes):
                    os.dup2(pipe, standard)
                _close_all(pipes)
                return
            children[pid] = lifeline
            _close_all(pipes)


def _close_all(pipes: list[int]) -> None:
    for pipe in pipes:
        os.close(pipe)


def _receive_pipes(connection: socket.socket) -> list[int]:
    pipes = array.array("i")
    with contextlib.suppress(OSError):
        for _, _, data in connection.recvmsg(1, socket.CMSG_LEN(STANDARD_STREAMS * pipes.itemsize))[1]:
            pipes.frombytes(data)
    return list(pipes)


def _kill_group(pid: int) -> None:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


def _reap(children: dict[int, socket.socket]) -> None:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = ended
            if pid in children:
                with contextlib.suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
                with children.pop(pid) as lifeline, contextlib.suppress(OSError):
                    lifeline.sendall(b"%d" % _exit_code(status))


def _exit_code(status: int) -> int:
    """As subprocess gives it: negative for a signal."""
    if os.WIFSIGNALED(status):
        return -os.WTERMSIG(status)
    return os.WEXITSTATUS(status)


def _own_children() -> list[int]:
    found = []
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(path.split("/")[2]))
    return found


def _end_everything() -> None:
    while pids := _own_children():  # killing one hands its children to us
        for pid in pids:
            _kill_group(pid)
        for pid in pids:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
    os._exit(0)
