"""The user's own samples, fitted to the inputs that the model takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gate.judge.execute.processes import Worker
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import cast, dtype_of, is_float
from gate.judge.inputs import stored
from gate.judge.stop import Note, Stop
from gate.model.plan import is_callable
from gate.process.job import Job
from gate.worker import protocol, sample_names, values
from gate.worker.protocol import Feed

Given = list[tuple[str, Feed]]  # with their labels


def read(
    job: Job,
    worker: Worker | None,
    store: values.Store,
    names: Sequence[str],
    note: Note,
    graph: Graph | None = None,
    declared: Sequence[str] = (),
) -> Given:
    """The config's samples. `worker` holds the model, and `graph` is it or its file. Raises Stop.

    `names` are those that the samples must have, where that is known, and `declared` those of the model's inputs.
    """
    pattern = job.model.samples
    if not pattern:
        return []

    def ask(reference: str, stored: Feed | str | None) -> list[Feed]:
        assert worker
        request: protocol.Samples = {
            "reference": reference,
            "stored": stored,
            "names": [*names],
            "declared": [*declared],
        }
        reply = worker.insist(protocol.SAMPLES, request, "build", reference)
        for text in reply["notes"]:
            note(text)
        if not reply["feeds"]:
            raise Stop("build", f"{reference} returned no samples, so there is nothing to compare")
        return reply["feeds"]

    if worker and is_callable(pattern):
        return fitted([(f"sample {at}", feed) for at, feed in enumerate(ask(pattern, None), 1)], names, note)
    samples: Given = []
    types = list(graph.inputs.values()) if graph else []
    for file in stored.listed(pattern, job.folder):
        if stored.needs_a_library(file):
            feeds = ask(file, file) if worker else []
        else:
            feed = _saved(file, stored.read(file, job.folder, names or declared, types, note), store)
            feeds = ask(file, feed) if worker else [feed]
        samples += [(f"{file}[{at}]" if len(feeds) > 1 else file, feed) for at, feed in enumerate(feeds)]
    return fitted(samples, names, note)


def _saved(file: str, arrays: Mapping[str, Any], store: values.Store) -> Feed:
    try:
        return {key: store.save(array) for key, array in arrays.items()}
    except UnicodeDecodeError:
        raise Stop("build", f"the sample {file} holds text that is not UTF-8, which no ONNX tensor can") from None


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
