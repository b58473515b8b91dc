"""Once an exporter has returned, let the judge use the live model, and leave no trace of that in the command."""

from __future__ import annotations

import _socket
import contextlib
import gc
import json
import os
import socket
import sys
import threading
import traceback
import uuid
import warnings
import weakref
from typing import Any, Callable, Iterator

from .. import failures, frames, guest, protocol, sources, usercode, values
from ..reads import functions, journal
from ..source_service import SourceService
from . import written
from .messages import Bind, Caught, MissedWeight, Settings

# From the name in a feed of each leaf, to the live model.
Adopt = Callable[["list[str | None]", sources.Context], sources.SourceAdapter]
_local = threading.local()
_identities: dict[int, str] = {}
IDLE_THREADS = ("TMonitor",)  # by class. tqdm leaves this one behind, and nothing waits for it


def is_exporting() -> bool:
    """Whether this thread is within an exporter's call, of which any other is only a part."""
    return bool(getattr(_local, "call", None))


@contextlib.contextmanager
def exporting(model: Any, target: str | None, exporter: str | None = None) -> Iterator[None]:
    """Each visit meanwhile says which model is exported, to which path, how and from where."""
    _local.call = {"model": _identity(model), "model_type": type(model).__name__.strip("_")}
    _local.call.update(target=target, test=written.running_test(), exporter=exporter)
    _local.call["called_at"] = frames.op_at("export", frames.innermost(frames.calling(sys._getframe())))
    try:
        yield
    finally:
        _local.call = None


def _identity(model: Any) -> str:
    """Not its `id`, which Python gives to another object once this one is freed."""
    if id(model) not in _identities:
        try:
            weakref.finalize(model, _identities.pop, id(model), None)
        except TypeError:
            return uuid.uuid4().hex
        _identities[id(model)] = uuid.uuid4().hex
    return _identities[id(model)]


class VisitService(SourceService):
    def __init__(self, settings: Settings, adopt: Adopt, *, is_a_copy: bool) -> None:
        self._settings, self._adopt, self._is_a_copy = settings, adopt, is_a_copy

    def bind(self, request: Bind) -> protocol.Description:
        self.context = sources.Context(os.getcwd(), values.Store(request["scratch"]), self._settings["seed"])
        self.source = self._adopt(request["names"], self.context)
        return self.source.describe()

    def missed_weights(self, request: protocol.WithFeed) -> list[MissedWeight]:
        find = getattr(self.source, "missed_weights", None)
        return find(request["feed"]) if find else []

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
        if in_copy and _can_fork():
            _in_a_copy(in_copy, lambda: _serve_as_copy(connection, settings, adopt))
        else:
            with guest.process_kept():
                _serve(connection, VisitService(settings, adopt, is_a_copy=False))
            journal.observe(functions.resume)


def _can_fork() -> bool:
    """A fork has no other threads, so a model that waits for one, as for a logger's queue, would hang there."""
    others = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
    has_threads = any(type(thread).__name__ not in IDLE_THREADS for thread in others)
    return sys.platform == "linux" and not has_threads and not os.environ.get("ONNX_GATE_NO_FORK")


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
        greeting = {**(getattr(_local, "call", None) or {}), **caught, "key": settings["key"], "python": sys.executable}
        connection.sendall(json.dumps(greeting).encode() + b"\n")
        connection.recv(1)
        yield connection


def _serve_as_copy(connection: _socket.socket, settings: Settings, adopt: Adopt) -> None:
    gc.freeze()  # a collection would copy every page that it shares with the command
    os.register_at_fork(after_in_child=connection.close)  # or a child would hide this process's death from the judge
    _serve(connection, VisitService(settings, adopt, is_a_copy=True))


def _serve(connection: _socket.socket, service: VisitService) -> None:
    guest.serve(connection, service, BaseException)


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
