"""Answer the judge from within a process of the user's, which must go on afterwards as if nothing had happened."""

from __future__ import annotations

import _socket
import contextlib
import json
import os
import random
import sys
from typing import Iterator

import numpy as np

from . import channel
from .source_service import SourceService


def serve(connection: _socket.socket, service: SourceService, reported: type[BaseException]) -> None:
    """Until the judge hangs up. Exceptions of the kind `reported` go to the judge."""
    services = channel.Services(__package__, {"source": service}, reported)
    for line in _lines(connection):
        connection.sendall(json.dumps(services.answer(json.loads(line))).encode() + b"\n")


def _lines(connection: _socket.socket) -> Iterator[bytes]:
    pending = b""
    with contextlib.suppress(ConnectionError):
        while chunk := connection.recv(1 << 20):
            *complete, pending = (pending + chunk).split(b"\n")
            yield from complete


@contextlib.contextmanager
def process_kept() -> Iterator[None]:
    folder, search_path = os.getcwd(), list(sys.path)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        os.chdir(folder)
        sys.path[:] = search_path
        random.setstate(python_state)
        np.random.set_state(numpy_state)
