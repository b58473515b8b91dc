"""The user's own samples, fitted to the inputs that the model takes."""

from collections.abc import Mapping, Sequence

import numpy as np

from gate.judge.execute.processes import Worker
from gate.judge.graph.refs import cast, dtype_of, is_float
from gate.judge.inputs import real
from gate.judge.stop import Note, Stop
from gate.model.plan import is_callable
from gate.process.job import Job
from gate.worker import protocol, sample_names, values
from gate.worker.protocol import Feed

Given = list[tuple[str, Feed]]  # with their labels


def read(job: Job, worker: Worker | None, store: values.Store, names: Sequence[str], note: Note) -> Given:
    """`names` are those of the inputs, where they are known. `worker` holds the model."""
    pattern = job.model.samples
    if not pattern:
        return []
    request: protocol.Samples = {"reference": pattern, "feeds": None, "names": list(names)}
    labels = []
    if not (worker and is_callable(pattern)):
        stored = real.read(pattern, job.folder, store)
        if worker is None:
            return fitted(stored, names, note)
        labels = [label for label, _ in stored]
        request["feeds"] = [feed for _, feed in stored]
    reply = worker.insist(protocol.SAMPLES, request, "build", pattern)
    feeds = reply["feeds"]
    if not feeds:
        raise Stop("build", f"{pattern} returned no samples, so there is nothing to compare")
    for text in reply["notes"]:
        note(text)
    labels = labels or [f"sample {number}" for number in range(1, len(feeds) + 1)]
    return fitted(list(zip(labels, feeds, strict=True)), names, note)


def fitted(samples: Given, names: Sequence[str], note: Note) -> Given:
    """Arrays without names get these in turn, and those that are no input are left out."""
    if not names:
        return samples
    found = []
    for label, feed in samples:
        kept, extra = sample_names.fit(feed, names)
        if extra:
            note(sample_names.left_out(extra))
        found.append((label, kept))
    return found


def stacked(samples: Given, columns: Sequence[str], store: values.Store) -> Given:
    """Columns of numbers as one input, `X`."""
    if any(dtype_of(ref) in ("", "string") for _, feed in samples for ref in feed.values()):
        return samples
    if len(columns) == 1 or any(feed.keys() != set(columns) for _, feed in samples):
        return samples
    found = []
    for label, feed in samples:
        matrix = np.column_stack([values.load(feed[name]) for name in columns])
        found.append((label, {"X": store.save(matrix.astype(np.float64))}))
    return found


def narrowed(samples: Given, dtypes: Mapping[str, str], default: str, store: values.Store, note: Note) -> Given:
    """numpy and pandas make float64 unasked. `dtypes` has what the file takes, and `default` is for other inputs."""
    found = []
    for label, feed in samples:
        feed = dict(feed)
        for name, ref in feed.items():
            wanted = dtypes.get(name, default)
            if dtype_of(ref) == "float64" and wanted != "float64" and is_float(wanted):
                feed[name] = cast(ref, wanted, store)
                note(sample_names.narrowed(wanted))
        found.append((label, feed))
    return found
