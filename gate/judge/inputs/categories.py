"""Columns that hold categories. A fraction there is no input of the model, so a difference on it shows nothing."""

from collections.abc import Mapping, Sequence

import numpy as np

from gate.worker.protocol import Codes

SCATTER = 997  # so that values near 0 reach every category


def as_codes(arrays: Mapping[str, np.ndarray], columns: Sequence[Codes]) -> dict[str, np.ndarray]:
    """Each made-up value in such a column becomes a category. One that is a category already stays, and so does NaN."""
    changed = dict(arrays)
    for codes in columns:
        name = codes["input"]
        if name not in changed and len(changed) == 1:  # the config calls it something else
            (name,) = changed
        table = changed.get(name)
        if table is None or table.ndim != 2 or table.shape[1] <= codes["column"] or table.dtype.kind not in "fiu":
            continue
        table = changed[name] = table.copy()
        table[:, codes["column"]] = _snapped(table[:, codes["column"]].astype(np.float64), codes["count"])
    return changed


def _snapped(column: np.ndarray, count: int) -> np.ndarray:
    is_code = (column == np.floor(column)) & (column >= 0) & (column < count)
    scattered = np.floor(np.abs(np.nan_to_num(column, posinf=0, neginf=0)) * SCATTER) % count
    return np.where(is_code | np.isnan(column), column, scattered)
