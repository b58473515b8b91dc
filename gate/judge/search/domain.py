"""What the declared domain lets the checks reach that use no sample."""

import numpy as np

from gate.judge.graph.refs import is_float
from gate.judge.inputs.sampler import Sampler
from gate.worker import values


def has_open_floats(sampler: Sampler) -> bool:
    """Whether the config sets no bounds that might keep the data from an op's own."""
    floats = [name for name, spec in sampler.inputs.items() if is_float(spec.dtype) and name not in sampler.fixed]
    specs = [sampler.open_inputs.get(name) for name in floats]
    return bool(specs) and all(spec and not (spec.range or spec.values) for spec in specs)


def reachable_rows(sampler: Sampler, name: str | None, rows: np.ndarray) -> np.ndarray:
    """Of a table that the input `name` indexes. None is an index that the model computes, a position or an expert."""
    if name is None:
        return rows if sampler.open_axes or has_open_floats(sampler) else rows[:0]
    spec = sampler.inputs[name]
    if sampler.has_example and not spec.range:  # its ids are one text among many
        return rows
    if name not in sampler.open_inputs or spec.value is not None:
        seen = np.concatenate([values.load(sample.feed[name]).reshape(-1) for sample in sampler.samples])
        return rows[np.isin(rows, seen)]
    if spec.values:
        return rows[np.isin(rows, spec.values)]
    if spec.range:
        return rows[(rows >= spec.range[0]) & (rows <= spec.range[1])]
    return rows
