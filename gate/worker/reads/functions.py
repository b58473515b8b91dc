"""Which functions of the user's own modules have run, so that an edit to any other need not run the model again.

A tracer would slow the exporter down by half, and a marker in each function would change what the exporter sees.
But CPython counts calls in a code object's header, to know when to optimize it. So a copy of each header is kept, and
a function has run if its header has changed. Any other change of it, as by dynamo, counts as a run too.

A process notes `running` when it loads such code, and `settled` once it has told what ran. Where the second is
missing, as after a kill or on an interpreter that counts nothing, every function counts.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import os
import sys
from types import CodeType
from typing import Any, Iterator

from . import journal

_waiting: dict[int, tuple[CodeType, str, bytes]] = {}  # by id: the code, its file, and its header before any run
_token: str | None = None


def loaded(module: CodeType, path: str) -> None:
    """Just before the module's own code runs."""
    begin()
    journal.note("ran", f"0:{path}")
    if _counts_calls():
        _waiting.update({id(code): (code, path, _header(code)) for code in _functions_in(module)})


def inspected(function: Any) -> None:
    """Someone has taken its `__code__`, maybe to interpret or to copy it."""
    if entry := _waiting.pop(id(getattr(function, "__code__", None)), None):
        _note(*entry[:2])


def begin() -> None:
    global _token
    if _token is None:
        _token = f"{os.getpid()} {os.urandom(8).hex()}"
        journal.note("running", _token)


def resume() -> None:
    """In a fork, and in a process that goes on after it has settled."""
    global _token
    _token = None
    if _waiting:
        begin()


def settle() -> None:
    global _token
    if _token is None or not _counts_calls():
        return
    for key, (code, path, header) in list(_waiting.items()):
        if _header(code) != header:
            _note(code, path)
            _waiting.pop(key, None)
    journal.note("settled", _token)
    _token = None


def _note(code: CodeType, path: str) -> None:
    journal.note("ran", f"{code.co_firstlineno}:{path}")


def _functions_in(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            if inner.co_flags & inspect.CO_OPTIMIZED:  # which a class's body lacks
                yield inner
            yield from _functions_in(inner)


def _header(code: CodeType) -> bytes:
    """Without its count of references."""
    start = object.__basicsize__
    return bytes(importlib.import_module("ctypes").string_at(id(code) + start, CodeType.__basicsize__ - start))


@functools.lru_cache(maxsize=None)
def _counts_calls() -> bool:
    """Whether one call shows in the header on this interpreter, both while it lasts and afterwards."""
    if sys.implementation.name != "cpython":
        return False
    if hasattr(sys, "monitoring"):  # since 3.12 a first call writes down this version number instead
        sys.monitoring.restart_events()
    space: dict[str, Any] = {}
    exec("def probe(look, code): return look(code)", space)
    code = space["probe"].__code__
    before = _header(code)
    return before not in (space["probe"](_header, code), _header(code))
