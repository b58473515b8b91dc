"""The ONNX files that a command has left behind, whichever process wrote them."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence

from gate.judge import ledger
from gate.judge.command.visits import Running
from gate.judge.ledger import Event
from gate.process.job import Job
from gate.worker.command import written
from gate.worker.command.messages import MODEL_SUFFIXES
from gate.worker.reads import journal

NOT_SEARCHED = (".git", "node_modules", "site-packages", "__pycache__")
OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
DATA_ENDINGS = (".data", "_data")


def find(job: Job, running: Running, events: Sequence[Event], is_ours: Callable[[str], bool]) -> list[str]:
    """In the order in which they were last written.

    `is_ours` tells a file that is made from one of this command's, where another job may have written it.
    """
    with journal.unobserved():
        seen = _seen_written(job, running, events)
        named = [event.path for event in events if event.kind == "named"]
        named += [os.path.join(job.folder, path) for word in job.model.command for path in written.paths_in(word)]
        pointed_at = set(_pointed_at(named, seen))
        candidates = {*_in_tree(running.out, ()), *_in_tree(job.root, _not_the_commands(job)), *pointed_at}
        unseen = [path for path in candidates.difference(seen) if _written_at(path) >= running.started_ns]
        claimed = [path for path in unseen if path.startswith(running.out) or path in pointed_at or is_ours(path)]
        ledger.add(job, "claimed", claimed)
        ledger.add(job, "ended", [job.scratch])
        if set(unseen) - set(claimed) - ledger.written_by_others(job, running.earlier_jobs):
            ledger.wait_for_others(job)
        others = ledger.written_by_others(job, running.earlier_jobs)
        strays = [path for path in unseen if path in claimed or path not in others]
        return sorted([*seen, *sorted(strays)], key=_written_at)


def _seen_written(job: Job, running: Running, events: Sequence[Event]) -> list[str]:
    """By Python. The gate's own second export, and the test files of a package that it installs, are not its."""
    last_first = [event.path for event in reversed(events) if event.kind in ("wrote", "exported")]
    found = []
    for path in reversed(dict.fromkeys(last_first)):
        is_the_gates = path.startswith(job.scratch) and not path.startswith(running.out)
        if os.path.isfile(path) and not is_the_gates and "site-packages" not in path.split(os.sep):
            found.append(path)
    return found


def _pointed_at(named: Sequence[str], seen: Sequence[str]) -> Iterator[str]:
    """The files that a program's arguments name, and copies of them in the folders that they name."""
    files = [path for path in named if _is_a_model(path)]
    names = {os.path.basename(path) for path in (*files, *seen)}
    copies = [os.path.join(folder, name) for folder in set(named) if os.path.isdir(folder) for name in names]
    yield from (os.path.realpath(path) for path in (*files, *copies) if os.path.isfile(path))


def _not_the_commands(job: Job) -> tuple[str, ...]:
    return os.path.dirname(job.scratch), *job.own_folders


def _in_tree(top: str, skipped: Sequence[str]) -> Iterator[str]:
    for folder, inner, names in os.walk(os.path.realpath(top)):
        is_environment = any(sign in names or sign in inner for sign in OF_AN_ENVIRONMENT)
        is_staging = os.path.basename(folder).startswith(".onnx-gate-")
        if folder in skipped or is_environment or is_staging:
            inner.clear()
            continue
        inner[:] = [name for name in inner if name not in NOT_SEARCHED]
        yield from (os.path.realpath(os.path.join(folder, name)) for name in names if _is_a_model(name))


def _is_a_model(path: str) -> bool:
    return path.lower().endswith(MODEL_SUFFIXES)


def _written_at(path: str) -> int:
    """Or its weights. It is the time of the last change, as a copy may keep the time of the last write."""
    times = [0]
    for ending in ("", *DATA_ENDINGS) if os.path.isfile(path) else ():
        with contextlib.suppress(OSError):
            times.append(os.stat(path + ending).st_ctime_ns)
    return max(times)
