"""Free the exports that a command has written over, as a training loop does at each epoch."""

import contextlib
import hashlib
import os
from collections.abc import Sequence

from gate.judge.command import lineage
from gate.judge.command.files import File
from gate.judge.ledger import Event
from gate.worker import values

CHUNK_BYTES = 1 << 22


def free_those_at(path: str, files: Sequence[File], events: Sequence[Event]) -> None:
    """Another export has just been written there. One that failed stays, and so does one that may have offspring."""
    exported = {event.path for event in events if event.kind == "exported"}
    if any(event.kind == "wrote" and event.path not in exported for event in events):
        return
    for file in files:
        pipeline, version = file.pipeline, file.exported
        if file.path != path or file.digest or not (pipeline and version and file.caught) or pipeline.has_failed:
            continue
        pipeline.free()
        lineage.traits(version.path)  # which are remembered
        file.digest, version.memory = digest_of(version.path, file.data), None
        for name in (os.path.basename(version.path), *file.data):
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(os.path.dirname(version.path), name))
        for leaf in file.caught.get("leaves") or ():
            values.discard(leaf["value"])


def digest_of(path: str, data: Sequence[str]) -> str | None:
    """Of a file with that external data. None where a part is missing."""
    digest = hashlib.sha256()
    try:
        for part in (path, *(os.path.join(os.path.dirname(path), name) for name in data)):
            with open(part, "rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    digest.update(chunk)
    except OSError:
        return None
    return digest.hexdigest()
