"""Samples that the user gives."""

import glob
import os
import re
import zipfile
from collections.abc import Mapping

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from gate.judge.graph import binding, files
from gate.judge.graph.load import UNREADABLE
from gate.judge.graph.refs import Shape, cast, dtype_of, is_same_kind, shape_of
from gate.judge.inputs.sizes import Sizes
from gate.judge.stop import Stop
from gate.model.plan import Input
from gate.worker import sample_names, values
from gate.worker.pairing import pair_names
from gate.worker.protocol import Axes, Feed, Ref


def matching(pattern: str, folder: str) -> list[str]:
    """Sorted, and relative to `folder` if the pattern is."""
    if os.path.isfile(os.path.join(folder, pattern)):  # its name may hold brackets
        return [pattern]
    return sorted(glob.glob(pattern, root_dir=folder, recursive=True))


def read(pattern: str, folder: str, store: values.Store) -> list[tuple[str, Feed]]:
    names = matching(pattern, folder)
    if not names:
        raise Stop("build", f"no file matches the samples '{pattern}'. Paths are relative to the config", "error")
    samples = []
    for name in [inner for match in names for inner in _data_sets_in(match, folder) or [match]]:
        try:
            feed = {key: store.save(array) for key, array in _read(name, folder).items()}
        except UnicodeDecodeError:
            raise Stop("build", f"the sample {name} holds text that is not UTF-8, which no ONNX tensor can") from None
        samples.append((name.replace(os.sep, "/"), feed))
    return samples


def _data_sets_in(name: str, folder: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(name), "test_data_set_*"), root_dir=folder))


def _read(name: str, folder: str) -> dict[str, np.ndarray]:
    if os.path.isdir(os.path.join(folder, name)):
        return _read_data_set(name, folder)
    return _read_numpy(name, folder)


def _read_data_set(name: str, folder: str) -> dict[str, np.ndarray]:
    """ONNX's own layout: `input_0.pb`, `input_1.pb` and so on, each a tensor that may have a name."""
    tensors: list[onnx.TensorProto] = []
    arrays = []
    while os.path.isfile(path := os.path.join(folder, file := os.path.join(name, f"input_{len(tensors)}.pb"))):
        try:
            if files.is_lfs_pointer(path):
                raise Stop(
                    "build", f"the sample {file} is a Git LFS pointer, not the data. Fetch it with: git lfs pull"
                )
            tensors.append(onnx.load_tensor(path))
            arrays.append(onnx.numpy_helper.to_array(tensors[-1], os.path.dirname(path)))
        except (OSError, DecodeError, *UNREADABLE) as error:
            raise Stop("build", f"the sample {file} is truncated, or is no ONNX tensor: {error}") from None
    if not tensors:
        raise Stop("build", f"the sample {name} is a folder with no input_0.pb", "error")
    names = [tensor.name for tensor in tensors]
    if all(names) and len(set(names)) == len(names):
        return dict(zip(names, arrays, strict=True))
    return sample_names.unnamed(arrays)


def _read_numpy(name: str, folder: str) -> dict[str, np.ndarray]:
    def bad(why: str) -> Stop:
        return Stop("build", f"the sample {name} {why}")

    path = os.path.join(folder, name)
    arrays = None
    try:
        is_pointer = files.is_lfs_pointer(path)
        if name.lower().endswith(".npy") and not is_pointer:
            with open(path, "rb") as file:
                arrays = sample_names.unnamed([np.lib.format.read_array(file, allow_pickle=False)])
        elif zipfile.is_zipfile(path):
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
    paired = pair_names(inputs, feed)
    if paired is None:
        message = f"{label} has {', '.join(feed)}, but 'inputs' names {', '.join(inputs)}"
        if len(feed) == len(inputs):
            message += f". {binding.AMBIGUOUS}"
        raise Stop("build", message, "error")
    for name, spec in inputs.items():
        shape = shape_of(feed[paired[name]]) or ()
        if not _fits(shape, spec):
            message = f"in {label}, '{name}' has shape {list(shape)}, but 'inputs' says {list(spec.shape)}"
            raise Stop("build", message, "error")
    return {name: _as_declared(label, name, feed[paired[name]], spec.dtype, store) for name, spec in inputs.items()}


def in_one_order(given: list[tuple[str, Feed]]) -> list[tuple[str, Feed]]:
    """Names that bind by order must bind alike in every sample."""
    if not given or any(feed.keys() != given[0][1].keys() for _, feed in given):
        return given
    return [(label, {name: feed[name] for name in given[0][1]}) for label, feed in given]


def _fits(shape: Shape, spec: Input) -> bool:
    if len(shape) != len(spec.shape):
        return False
    return all(isinstance(axis, str) or axis == size for axis, size in zip(spec.shape, shape, strict=True))


def _as_declared(label: str, name: str, ref: Ref, dtype: str, store: values.Store) -> Ref:
    have = dtype_of(ref)
    if have == dtype:
        return ref
    if not is_same_kind(have, dtype):
        raise Stop("build", f"in {label}, '{name}' is {have}, but its dtype under 'inputs' is {dtype}", "error")
    return cast(ref, dtype, store)


def inputs_of(feeds: list[Feed]) -> dict[str, Input]:
    """Axes that vary are dynamic, and those that vary together are one."""
    if any(feed.keys() != feeds[0].keys() for feed in feeds):
        raise Stop("build", "the samples do not all have the same names", "error")
    axis_names: dict[tuple[int, ...], str] = {}  # by the sizes that an axis has in the samples
    inputs = {}
    for name, ref in feeds[0].items():
        shapes = [shape_of(feed[name]) or () for feed in feeds]
        if len(set(map(len, shapes))) > 1:
            raise Stop("build", f"'{name}' does not have the same rank in all samples", "error")
        shape: list[int | str] = []
        for position, sizes in enumerate(zip(*shapes, strict=True)):
            if len(set(sizes)) == 1:
                shape.append(sizes[0])
            else:
                shape.append(axis_names.setdefault(sizes, f"{_identifier(name)}_{position}"))
        inputs[name] = Input(tuple(shape), dtype_of(ref) or "float32")
    return inputs


def _identifier(name: str) -> str:
    stem = re.sub(r"\W", "_", name)
    return stem if stem.isidentifier() else f"input{stem}"


def sizes_of(feed: Feed, axes: Axes) -> Sizes:
    sizes = {}
    for name, ref in feed.items():
        for axis, size in zip(axes.get(name, ()), shape_of(ref) or (), strict=False):
            if axis:
                sizes[axis] = size
    return sizes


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
