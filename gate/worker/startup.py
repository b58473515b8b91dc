"""Prepare a new process, then serve one client, or fork for each of many."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
import traceback
from typing import Any

from . import channel, usercode
from .reads import hooks

# Python's default of 700 spends a sixth of an export on collections that find nothing.
ALLOCATIONS_BETWEEN_COLLECTIONS = 1_000_000


def start(settings: dict[str, Any], services: str) -> None:
    # Without a fork server the standard streams are the client's, so take them before an import can print.
    streams = None
    if "listener" not in settings:
        streams = channel.take_standard_streams()
    hooks.install(settings["role"])
    if settings["role"] == "source":
        usercode.make_importable(settings["paths"])
    for name in settings["preload"]:
        try:
            module = importlib.import_module(name, services)
            if name.startswith(".") and settings["many"] and hasattr(module, "warm_up"):
                module.warm_up()
        except Exception:  # only a head start: the model's own import will raise it again, in its place
            traceback.print_exc()
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()
    if streams is None:
        from . import forkserver

        forkserver.serve(settings["listener"])  # returns only in a child
        streams = channel.take_standard_streams()
    channel.serve(streams, services)
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    os._exit(0)  # tearing a framework down takes a second
