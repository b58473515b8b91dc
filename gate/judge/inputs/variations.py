"""Other values for one input, to learn whether the original's result depends on it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gate.judge.graph.refs import is_float
from gate.judge.inputs import generated
from gate.model.plan import Input

MOST_VALUES = 8  # of those that the config lists


def of(value: Any, spec: Input | None) -> Iterator[np.ndarray]:
    """Of the same shape and type. Within `range` or `values`, unless the config leaves only one value."""
    if not isinstance(value, np.ndarray) or not value.size:
        return
    is_late = np.arange(value.size).reshape(value.shape) >= value.size - _half_a_row(value)
    for other in _others(value, spec):
        whole = np.broadcast_to(other, value.shape).astype(value.dtype)
        # A part first: a mask of all zeros may be refused, and a softmax ignores what is added to a whole row.
        for varied in (np.where(is_late, whole, value), whole):
            if not np.array_equal(varied, value):
                yield varied


def _half_a_row(value: np.ndarray) -> int:
    if not value.ndim:
        return 1
    return max(int(value.shape[-1]) // 2, 1)


def _others(value: np.ndarray, spec: Input | None) -> list[Any]:
    allowed = (spec.values or spec.range or ()) if spec else ()
    rolled = np.roll(value, 1)
    if len(set(allowed)) > 1:
        return [*(np.array(each, value.dtype) for each in allowed[:MOST_VALUES]), rolled]
    if value.dtype == object:
        return [rolled, *(np.array(word, object) for word in generated.WORDS)]
    if value.dtype == bool:
        return [~value]
    if is_float(value.dtype.name):
        return [0, 1, -value, value * 3 + 1, rolled]
    return [0, 1, value + 1, value // 2, rolled]
