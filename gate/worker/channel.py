"""The serving end of a child process: one JSON request a line in, one JSON reply a line out."""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import json
import os
import sys
import traceback
from typing import IO, Any

from . import failures

_replies: list[IO[bytes]] = []


def take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Afterwards the user's code reads nothing from stdin, and what it prints goes to the log."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)

    def let_go() -> None:  # a child of the user's code that held the pipe would hide our death
        os.dup2(nothing, replies.fileno(), inheritable=False)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=let_go)
    faulthandler.enable()
    return requests, replies


def send(message: dict[str, Any]) -> None:
    _replies[0].write(json.dumps(message).encode() + b"\n")
    _replies[0].flush()


def serve(streams: tuple[IO[bytes], IO[bytes]], package: str) -> None:
    requests, replies = streams
    _replies.append(replies)
    table = importlib.import_module(package).SERVICES
    services: dict[str, Any] = {}
    for line in requests:
        request = json.loads(line)
        name, method = request["call"].split(".")
        try:
            if name not in services:
                module, kind = table[name]
                services[name] = getattr(importlib.import_module(f"{package}.{module}"), kind)()
            reply = {"result": getattr(services[name], method)(**request["args"])}
        except BaseException as error:  # sys.exit(0) in a model is a failure like any other
            with contextlib.suppress(Exception):
                traceback.print_exc()
            reply = {"error": failures.describe(error)}
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):  # the user's code may have closed or replaced it
                stream.flush()
        send(reply)
