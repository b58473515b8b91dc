"""Once an exporter has returned, let the judge use the live model, and leave no trace of that in the command."""

from __future__ import annotations

import _socket
import contextlib
import gc
import json
import os
import random
import socket
import sys
import threading
import traceback
import warnings
from typing import Any, Callable, Iterator

import numpy as np

from .. import channel, failures, protocol, sources, usercode, values
from ..reads import journal
from ..source_service import SourceService
from . import written
from .messages import Bind, Caught, Settings

# From the name in a feed of each leaf, to the live model.
Adopt = Callable[["list[str | None]", sources.Context], sources.SourceAdapter]
_local = threading.local()


def is_exporting() -> bool:
    """Whether this thread is within an exporter's call, of which any other is only a part."""
    return bool(getattr(_local, "is_exporting", False))


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    _local.is_exporting = True
    try:
        yield
    finally:
        _local.is_exporting = False


class VisitService(SourceService):
    def __init__(self, settings: Settings, adopt: Adopt, *, is_a_copy: bool) -> None:
        self._settings, self._adopt, self._is_a_copy = settings, adopt, is_a_copy
        self.context = sources.Context(os.getcwd(), values.Store(settings["scratch"]), settings["seed"])

    def bind(self, request: Bind) -> protocol.Description:
        self.source = self._adopt(request["names"], self.context)
        return self.source.describe()

    def start_attempt(self, request: protocol.Attempt) -> None:
        """It forks, and the command itself must have no child that it does not know of."""
        if self._is_a_copy:
            super().start_attempt(request)

    def _find(self, reference: str) -> Any:
        os.chdir(self._settings["folder"])
        sys.path.insert(0, self._settings["folder"])
        usercode.seed_everything(self.context.seed)
        return usercode.find(reference, self._settings["folder"])


def report_failure(settings: Settings, error: Exception, blame: Callable[[Exception], failures.ExportError]) -> None:
    """The command may well carry on, with another exporter or opset. `blame` tells which ops the error is about."""
    with contained(settings):
        located = blame(error)
        located.__cause__ = error
        with contextlib.suppress(OSError), _call(settings, {"error": failures.describe(located)}):
            pass


@contextlib.contextmanager
def contained(settings: Settings) -> Iterator[None]:
    """A fault of the gate's must not become the command's. The judge hears of it, and gives no verdict."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        with contextlib.suppress(OSError), _call(settings, {"error": {**failures.describe(error), "kind": "gate"}}):
            pass


def receive_judge(settings: Settings, caught: Caught, adopt: Adopt, in_copy: Callable[[], None] | None) -> None:
    """Where `in_copy` can prepare one, a forked copy answers: nothing that the model then does reaches the command."""
    written.note("exported", caught["path"])
    with _call(settings, caught) as connection:
        if in_copy and sys.platform == "linux" and not os.environ.get("ONNX_GATE_NO_FORK"):
            _in_a_copy(in_copy, lambda: _serve_as_copy(connection, settings, adopt))
        else:
            with _process_kept():
                _serve(connection, VisitService(settings, adopt, is_a_copy=False))


@contextlib.contextmanager
def _call(settings: Settings, caught: Caught) -> Iterator[_socket.socket]:
    """Waits until the judge has its own copy of the file, which the command may go on to change."""
    address = settings["address"]
    family = socket.AF_INET
    if isinstance(address, str):
        family = socket.AF_UNIX
    else:
        address = tuple(address)
    # Not `socket.socket`, which test suites replace to forbid the network.
    with contextlib.closing(_socket.socket(family)) as connection:
        connection.settimeout(None)
        with journal.unobserved():
            connection.connect(address)
        connection.sendall(json.dumps({**caught, "key": settings["key"], "python": sys.executable}).encode() + b"\n")
        connection.recv(1)
        yield connection


def _serve_as_copy(connection: _socket.socket, settings: Settings, adopt: Adopt) -> None:
    gc.freeze()  # a collection would copy every page that it shares with the command
    os.register_at_fork(after_in_child=connection.close)  # or a child would hide this process's death from the judge
    _serve(connection, VisitService(settings, adopt, is_a_copy=True))


def _serve(connection: _socket.socket, service: VisitService) -> None:
    services = channel.Services(__package__.rpartition(".")[0], {"source": service})
    for line in _lines(connection):
        connection.sendall(json.dumps(services.answer(json.loads(line))).encode() + b"\n")


def _lines(connection: _socket.socket) -> Iterator[bytes]:
    pending = b""
    with contextlib.suppress(ConnectionError):
        while chunk := connection.recv(1 << 20):
            *lines, pending = (pending + chunk).split(b"\n")
            yield from lines


def _in_a_copy(prepare: Callable[[], None], serve: Callable[[], None]) -> None:
    """Forks twice, so that the command has no child that it does not know of."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about forking with threads
        child = os.fork()
    if child:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)
        return
    try:
        if os.fork() == 0:
            sys.stdout = sys.stderr = open(2, "w", closefd=False)  # noqa: SIM115  # a test runner may hold the others
            prepare()
            serve()
    finally:
        os._exit(0)


@contextlib.contextmanager
def _process_kept() -> Iterator[None]:
    folder, search_path = os.getcwd(), list(sys.path)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        os.chdir(folder)
        sys.path[:] = search_path
        random.setstate(python_state)
        np.random.set_state(numpy_state)
