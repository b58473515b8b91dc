"""Which ONNX files each job of a run has touched, in order. Jobs that run side by side share the repository."""

import glob
import json
import os
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from gate.process.job import EVENTS, SCRATCH_PREFIX, Job
from gate.worker.command.messages import FileEvent

POLL_SECONDS = 0.1


class Event(NamedTuple):
    kind: FileEvent
    path: str
    test: str | None = None  # that was running


def read(job: Job) -> list[Event]:
    return _read(job.scratch + EVENTS)


def add(job: Job, kind: FileEvent, paths: Iterable[str]) -> None:
    lines = [json.dumps([kind, os.path.realpath(path), None]) + "\n" for path in paths]
    with open(job.scratch + EVENTS, "ab", buffering=0) as file:
        file.write("".join(lines).encode())


def of_ended_jobs(job: Job) -> list[str]:
    """Their ledgers."""
    return [path for path in _others(job, EVENTS) if not os.path.exists(path.removesuffix(EVENTS))]


def written_by_others(job: Job, ignored: Collection[str]) -> set[str]:
    events = [event for path in _others(job, EVENTS) if path not in ignored for event in _read(path)]
    return {event.path for event in events if event.kind in ("wrote", "exported", "claimed")}


def wait_for_others(job: Job) -> None:
    """Until each job that is running now has claimed its files. Add our own `ended` first, or two would deadlock."""
    for folder in filter(os.path.isdir, _others(job, "")):
        while os.path.exists(folder) and all(event.kind != "ended" for event in _read(folder + EVENTS)):
            time.sleep(POLL_SECONDS)


def _others(job: Job, ending: str) -> list[str]:
    pattern = os.path.join(glob.escape(os.path.dirname(job.scratch)), f"{SCRATCH_PREFIX}*{ending}")
    return [path for path in glob.glob(pattern) if path != job.scratch + ending]


def _read(path: str) -> list[Event]:
    if not os.path.exists(path):
        return []
    with open(path, "rb") as file:
        return [Event(*json.loads(line)) for line in file if line.endswith(b"\n")]
