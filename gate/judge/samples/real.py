"""Samples that the user gives."""

import glob
import os
import zipfile
from collections.abc import Mapping

import numpy as np

from gate.judge import files
from gate.judge.align.matching import cast
from gate.judge.align.trace import shape_of
from gate.judge.bench import Stop
from gate.judge.pieces import Feed
from gate.judge.samples.sizes import Sizes
from gate.model.plan import Input
from gate.worker import values

Axes = Mapping[str, list[str | None]]


def matching(pattern: str, folder: str) -> list[str]:
    """Sorted, and relative to `folder` if the pattern is."""
    if os.path.isfile(os.path.join(folder, pattern)):  # its name may hold brackets
        return [pattern]
    return sorted(glob.glob(pattern, root_dir=folder, recursive=True))


def read(pattern: str, folder: str, store: values.Store) -> list[tuple[str, Feed]]:
    if not (names := matching(pattern, folder)):
        raise Stop("build", f"no file matches the samples '{pattern}'. Paths are relative to the config", "error")
    return [
        (name.replace(os.sep, "/"), {key: store.save(array) for key, array in _read_npz(name, folder).items()})
        for name in names
    ]


def _read_npz(name: str, folder: str) -> dict[str, np.ndarray]:
    def bad(why: str) -> Stop:
        return Stop("build", f"the sample {name} {why}")

    path, arrays = os.path.join(folder, name), None
    try:
        is_pointer = files.is_lfs_pointer(path)
        if zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as archive:
                arrays = dict(archive)
    except Exception as error:  # zipfile, zlib and numpy's header parser each have errors of their own
        if "pickle" in str(error):
            raise bad("holds Python objects, which are never unpickled. Save text with dtype=str") from None
        raise bad(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if is_pointer:
        raise bad("is a Git LFS pointer, not the data. Fetch it with: git lfs pull")
    if arrays is None:
        raise bad("is truncated, or is not an .npz file")
    if not arrays:
        raise bad("holds no arrays")
    for key, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise bad(f"holds '{key}', which is not an array. Save it with numpy.savez")
        if array.dtype.kind not in "biufcSU" or array.dtype.char in "gG":
            raise bad(f"holds '{key}' as {array.dtype}, which no ONNX tensor can be")
    return arrays


def conform(label: str, feed: Feed, inputs: Mapping[str, Input], store: values.Store) -> Feed:
    """The sample under the names, and with the dtypes, that `inputs` gives."""
    if not inputs:
        return feed
    if not inputs.keys() <= feed.keys():
        if len(feed) != len(inputs):
            raise Stop("build", f"{label} has {', '.join(feed)}, but 'inputs' names {', '.join(inputs)}", "error")
        feed = dict(zip(inputs, feed.values(), strict=True))
    for name, spec in inputs.items():
        shape = shape_of(feed[name]) or ()
        if len(shape) != len(spec.shape) or any(
            a != b for a, b in zip(spec.shape, shape, strict=True) if isinstance(a, int)
        ):
            raise Stop(
                "build", f"in {label}, '{name}' has shape {list(shape)}, but 'inputs' says {list(spec.shape)}", "error"
            )
    return {name: _as_declared(label, name, feed[name], spec.dtype, store) for name, spec in inputs.items()}


def _as_declared(label: str, name: str, ref: values.Ref, dtype: str, store: values.Store) -> values.Ref:
    have = (ref or {}).get("dtype", "")
    if have == dtype:
        return ref
    if not any(kind in have and kind in dtype for kind in ("float", "int")):
        raise Stop("build", f"in {label}, '{name}' is {have}, but its dtype under 'inputs' is {dtype}", "error")
    return cast(ref, dtype, store)


def inputs_of(feeds: list[Feed]) -> dict[str, Input]:
    """Axes that vary are dynamic, and those that vary together are one."""
    if any(feed.keys() != feeds[0].keys() for feed in feeds):
        raise Stop("build", "the samples do not all have the same names", "error")
    names: dict[tuple[int, ...], str] = {}
    inputs = {}
    for name, ref in feeds[0].items():
        shapes = [shape_of(feed[name]) or () for feed in feeds]
        if len(set(map(len, shapes))) > 1:
            raise Stop("build", f"'{name}' does not have the same rank in all samples", "error")
        stem = "".join(letter if letter.isalnum() else "_" for letter in name)
        shape = tuple(
            names.setdefault(sizes, f"{stem if stem.isidentifier() else 'input' + stem}_{i}")
            if len(set(sizes)) > 1
            else sizes[0]
            for i, sizes in enumerate(zip(*shapes, strict=True))
        )
        inputs[name] = Input(shape, (ref or {}).get("dtype", "float32"))
    return inputs


def sizes_of(feed: Feed, axes: Axes) -> Sizes:
    return {
        axis: size
        for name, ref in feed.items()
        for axis, size in zip(axes.get(name, ()), shape_of(ref) or (), strict=False)
        if axis
    }


def resize(feed: Feed, axes: Axes, sizes: Sizes, store: values.Store) -> Feed:
    """Cropped or repeated along its dynamic axes."""
    resized = dict(feed)
    for name, named in axes.items():
        array = values.load(feed[name])
        for position, axis in enumerate(named):
            if axis and array.shape[position]:
                array = np.take(array, np.arange(sizes[axis]), position, mode="wrap")
        resized[name] = store.save(array)
    return resized
