"""The files that `samples` names, and those of them that numpy and onnx can read."""

import glob
import os
import zipfile
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from gate.judge.graph import files
from gate.judge.graph.load import UNREADABLE
from gate.judge.stop import Note, Stop
from gate.model import sample_files
from gate.worker import registry, sample_names

SUFFIXES = (".npz", ".npy", *registry.SAMPLE_READERS)
IS_A_POINTER = "is a Git LFS pointer, not the data. Fetch it with: git lfs pull"


def listed(pattern: str, folder: str) -> list[str]:
    """Each is a file or a folder in ONNX's own layout, relative to `folder` if the pattern is. Raises Stop."""
    matches = sample_files.matching(pattern, folder)
    if not matches:
        raise Stop("build", f"no file matches the samples '{pattern}'. Paths are relative to the config", "error")
    found = [name for match in matches for name in _inside(match, folder)]
    usable = [name for name in found if name.lower().endswith(SUFFIXES) or _is_data_set(name, folder)]
    if not usable and (advice := sample_files.for_media(found, pattern)):
        raise Stop("build", f"the samples '{pattern}' are {advice}", "error")
    if not usable and os.path.isdir(os.path.join(folder, matches[0])):
        kinds = ", ".join(SUFFIXES)
        raise Stop("build", f"the sample {matches[0]} is a folder with no input_0.pb, and no file of {kinds}", "error")
    for name in usable:
        if os.path.isfile(path := os.path.join(folder, name)) and files.is_lfs_pointer(path):
            raise Stop("build", f"the sample {name} {IS_A_POINTER}")
    return [name.replace(os.sep, "/") for name in usable or found]


def _inside(name: str, folder: str) -> list[str]:
    if not os.path.isdir(os.path.join(folder, name)) or _is_data_set(name, folder):
        return [name]
    inside = sorted(glob.glob(os.path.join(glob.escape(name), "*"), root_dir=folder))
    return [each for each in inside if _is_data_set(each, folder)] or inside


def _is_data_set(name: str, folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, name, "input_0.pb"))


def needs_a_library(name: str) -> bool:
    return name.lower().endswith(tuple(registry.SAMPLE_READERS))


def read(
    name: str, folder: str, inputs: Collection[str], types: Sequence[onnx.TypeProto], note: Note
) -> dict[str, Any]:
    """`inputs` and `types` are the model's, where they are known. Raises Stop."""
    if os.path.isdir(os.path.join(folder, name)):
        return _read_data_set(name, folder, types)
    arrays, unusable = _read_numpy(name, folder)
    for key, why in unusable.items():
        if key in inputs or not arrays or len(arrays) < len(inputs):
            raise Stop("build", f"the sample {name} {why}")
    if unusable:
        note(sample_names.left_out(list(unusable)))
    if not arrays:
        raise Stop("build", f"the sample {name} holds no arrays")
    return arrays


def _read_data_set(name: str, folder: str, types: Sequence[onnx.TypeProto]) -> dict[str, Any]:
    """`input_0.pb`, `input_1.pb` and so on. Only the model says whether one is a tensor, a sequence or an optional."""
    names: list[str] = []
    found = []
    while os.path.isfile(path := os.path.join(folder, file := os.path.join(name, f"input_{len(names)}.pb"))):
        kind = types[len(names)].WhichOneof("value") if len(names) < len(types) else None
        try:
            if files.is_lfs_pointer(path):
                raise Stop("build", f"the sample {file} {IS_A_POINTER}")
            own_name, value = _read_message(path, kind)
        except (OSError, DecodeError, *UNREADABLE) as error:
            wanted = (kind or "tensor").removesuffix("_type")
            raise Stop("build", f"the sample {file} is truncated, or is no ONNX {wanted}: {error}") from None
        names.append(own_name)
        found.append(value)
    if all(names) and len(set(names)) == len(names):
        return dict(zip(names, found, strict=True))
    return sample_names.unnamed(found)


def _read_message(path: str, kind: str | None) -> tuple[str, Any]:
    if kind not in ("sequence_type", "optional_type"):
        tensor = onnx.load_tensor(path)
        return tensor.name, numpy_helper.to_array(tensor, os.path.dirname(path))
    with open(path, "rb") as file:
        data = file.read()
    if kind == "sequence_type":
        sequence = onnx.SequenceProto.FromString(data)
        return sequence.name, numpy_helper.to_list(sequence)
    optional = onnx.OptionalProto.FromString(data)
    return optional.name, numpy_helper.to_optional(optional)


def _read_numpy(name: str, folder: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays, and for each other key why no ONNX tensor can be that."""
    path = os.path.join(folder, name)
    try:
        if name.lower().endswith(".npy"):
            with open(path, "rb") as file:
                return _sorted_out({"arr_0": lambda: np.lib.format.read_array(file, allow_pickle=False)})
        if zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as archive:
                return _sorted_out({key: lambda key=key: archive[key] for key in archive})
    except Exception as error:  # zipfile, zlib and numpy's header parser each have errors of their own
        raise Stop("build", f"the sample {name} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    raise Stop("build", f"the sample {name} is truncated, or is not an .npz file")


def _sorted_out(readers: dict[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    arrays, unusable = {}, {}
    for key, reader in readers.items():
        try:
            array = reader()
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            unusable[key] = "holds Python objects, which are never unpickled. Save text with dtype=str"
            continue
        if not isinstance(array, np.ndarray):
            unusable[key] = f"holds '{key}', which is not an array. Save it with numpy.savez"
        elif array.dtype.kind not in "biufcSU" or array.dtype.char in "gG":
            unusable[key] = f"holds '{key}' as {array.dtype}, which no ONNX tensor can be"
        else:
            arrays[key] = array
    return arrays, unusable
