"""The batches on which a command has calibrated a quantized file."""

import json
import os
from collections.abc import Sequence

from gate.judge.command.lineage import Event, before_writing
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import dtype_of, is_float, size_of
from gate.worker import values
from gate.worker.protocol import Feed

MOST_BATCHES = 16


def batches_for(path: str, graph: Graph, events: Sequence[Event]) -> list[tuple[str, Feed]]:
    """Those of the last calibration before the file was written, with their labels. `graph` is its original."""
    files = [name for event, name in before_writing(path, events) if event == "calibrated"]
    last = [name for name in files if os.path.dirname(name) == os.path.dirname(files[-1])]
    batches = []
    for number, name in enumerate(last[:: len(last) // MOST_BATCHES + 1], 1):
        with open(name, encoding="utf-8") as file:
            batches.append((f"calibration batch {number}", json.load(file)))
    return [(label, feed) for label, feed in batches if feed.keys() == graph.inputs.keys()]


def constant(batches: Sequence[tuple[str, Feed]]) -> float | None:
    """The one number that all floats of the batches are, if they are."""
    refs = [ref for _, feed in batches for ref in feed.values() if is_float(dtype_of(ref)) and size_of(ref) > 1]
    ends = {float(end) for ref in refs for end in (values.load(ref).min(), values.load(ref).max())}
    return ends.pop() if len(ends) == 1 else None
