"""Whether a model is causal. Batches for such a model are padded on the left, whatever its example shows."""

from collections.abc import Sequence

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.execute.original import Original, Rejected
from gate.judge.execute.runner import Run
from gate.judge.graph.refs import Shape, dtype_of, is_float, shape_of
from gate.judge.inputs.kinds import Padding
from gate.judge.numerics.compare import Rule, compare
from gate.worker import values
from gate.worker.protocol import Feed, Ref


def is_causal(original: Original, run: Run, feed: Feed, name: str, mask: Padding, store: values.Store) -> bool:
    """Whether a change at the last position leaves all earlier ones as they are. `name` is the mask's."""
    given = values.load(feed[name])
    rows = mask.kept(given).shape
    sequences = [other for other, ref in feed.items() if other != name and (shape_of(ref) or ())[:2] == rows]
    if not sequences:  # the mask also covers a cache of earlier steps, or belongs to another model's output
        return "cross" not in name and "encoder" not in name
    unpadded = feed | {name: store.save(np.full_like(given, mask.keeps))}
    changed = unpadded | {sequences[0]: store.save(_with_another_end(values.load(feed[sequences[0]])))}
    try:
        before, after = (_last_sequence(run(each), rows) for each in (unpadded, changed))
    except Rejected:
        return False
    if before is None:
        before, after = (_last_sequence(original.record(each).values, rows) for each in (unpadded, changed))
    if before is None or after is None or np.array_equal(before, after):
        return False
    return compare(after[:, :-1], before[:, :-1], Rule("automatic", thresholds.OP_RTOL["float32"])).ok


def _with_another_end(sequences: np.ndarray) -> np.ndarray:
    changed = sequences.copy()
    changed[:, -1] = np.where(sequences[:, -1] == 0, 1, sequences[:, -1] // 2)
    return changed


def _last_sequence(tensors: Sequence[Ref], rows: Shape) -> np.ndarray | None:
    """The last that has features for each position."""
    for ref in reversed(tensors):
        shape = shape_of(ref) or ()
        if len(shape) == 3 and shape[:2] == rows and shape[2] > 1 and is_float(dtype_of(ref)):
            return np.asarray(values.load(ref))
    return None
