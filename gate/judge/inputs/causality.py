"""On which side a model can be padded: whether it is causal, and whether it reads the positions that are hidden."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.execute.original import Original, Rejected
from gate.judge.execute.runner import Run
from gate.judge.graph.refs import Shape, dtype_of, is_float, shape_of
from gate.judge.inputs.kinds import Padding
from gate.judge.inputs.sample import Sample
from gate.judge.numerics import masks
from gate.judge.numerics.compare import Rule, compare
from gate.worker import values
from gate.worker.protocol import Feed, Ref

UNCHANGED = Rule("automatic", thresholds.OUTPUT_RTOL["float32"])


def is_causal(original: Original, run: Run, feed: Feed, name: str, mask: Padding, store: values.Store) -> bool:
    """Whether a change at the last position leaves all earlier ones as they are. `name` is the mask's."""
    given = values.load(feed[name])
    rows = mask.kept(given).shape
    sequences = _sequences(feed, name, rows)
    if not sequences:  # the mask also covers a cache of earlier steps, or belongs to another model's output
        return "cross" not in name and "encoder" not in name
    unpadded = feed | {name: store.save(np.full_like(given, mask.keeps))}
    changed = unpadded | {sequences[0]: _changed(feed[sequences[0]], np.s_[:, -1], store)}
    try:
        before, after = (_last_sequence(run(each), rows) for each in (unpadded, changed))
    except Rejected:
        return False
    if before is None:
        before, after = (_last_sequence(original.record(each).values, rows) for each in (unpadded, changed))
    if before is None or after is None or np.array_equal(before, after):
        return False
    return compare(after[:, :-1], before[:, :-1], UNCHANGED).ok


def reads_padding(run: Run, sample: Sample, name: str, mask: Padding, store: values.Store) -> bool:
    """Whether other values at the hidden positions change a result that counts, as where it is taken from one."""
    kept = mask.kept(values.load(sample.feed[name]))
    changed = {
        other: _changed(sample.feed[other], ~kept, store) for other in _sequences(sample.feed, name, kept.shape)[:1]
    }
    try:
        outputs = run(sample.feed | changed) if changed else sample.outputs
    except Rejected:
        return False
    for got, want in zip(map(values.load, outputs), map(values.load, sample.outputs), strict=False):
        if not isinstance(want, np.ndarray):
            continue
        visible = masks.visible([masks.Hiding(kept, is_on_the_left=True)], want.shape)
        if visible is not None and np.shape(got) == np.shape(want):
            got = np.where(visible, got, want)
        if not compare(got, want, UNCHANGED).ok:
            return True
    return False


def _sequences(feed: Feed, name: str, rows: Shape) -> list[str]:
    """The inputs that the mask of this name lies over."""
    return [other for other, ref in feed.items() if other != name and (shape_of(ref) or ())[:2] == rows]


def _changed(ref: Ref, places: Any, store: values.Store) -> Ref:
    """Other values at these places, which are valid ids too."""
    array = np.array(values.load(ref))
    if array.dtype.kind in "fiu":
        array[places] = np.where(array[places] == 0, 1, array[places] // 2)
    return store.save(array)


def _last_sequence(tensors: Sequence[Ref], rows: Shape) -> np.ndarray | None:
    """The last that has features for each position."""
    for ref in reversed(tensors):
        shape = shape_of(ref) or ()
        if len(shape) == 3 and shape[:2] == rows and shape[2] > 1 and is_float(dtype_of(ref)):
            return np.asarray(values.load(ref))
    return None
