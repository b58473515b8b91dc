"""The failing sample, saved so that it can be given back as `samples`."""

import os
import zipfile

import numpy as np

from gate.judge.graph.refs import dtype_of
from gate.judge.inputs.sample import Sample
from gate.process import artifacts
from gate.worker import values

NAME = artifacts.WITNESS


def save(sample: Sample, folder: str) -> bool:
    """Returns whether it did. The first one stays, and an .npz holds neither sequences nor every type."""
    path = os.path.join(folder, NAME)
    if os.path.exists(path) or not sample.feed or not all(map(dtype_of, sample.feed.values())):
        return False
    arrays = {name: _storable(values.load(ref)) for name, ref in sample.feed.items()}
    can_be_held = all(array.dtype.kind in "biufcU" for array in arrays.values())
    if can_be_held:
        _write(path, arrays)
    return can_be_held


def _storable(array: np.ndarray) -> np.ndarray:
    if array.dtype == object:
        return array.astype(str)
    if array.dtype.name == "bfloat16":  # `inputs` casts it back
        return array.astype(np.float32)
    return array


def _write(path: str, arrays: dict[str, np.ndarray]) -> None:
    """Not numpy.savez, whose own parameters would take an input named `file`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
