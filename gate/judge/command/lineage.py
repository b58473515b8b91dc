"""Which ONNX files a command left behind, and which earlier file each was made from."""

import contextlib
import filecmp
import functools
import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import onnx
from google.protobuf.message import DecodeError

from gate.judge.graph import files
from gate.judge.graph.files import BadFile
from gate.worker.command.messages import FileEvent
from gate.worker.protocol import Feed

Event = tuple[FileEvent, str]
TELLING_BYTES = 16  # smaller tensors, and those of few distinct bytes, are alike in unrelated models
SAMPLED_BYTES = 4096


@dataclass(frozen=True)
class Traits:
    names: tuple[frozenset[str], frozenset[str]]  # of the inputs, and of the outputs
    types: tuple[object, ...]  # of both, in order
    weights: frozenset[bytes]
    inner_names: frozenset[str]


def read_events(path: str) -> list[Event]:
    if not os.path.exists(path):
        return []
    with open(path, "rb") as file:
        return [(event, name) for event, name in map(json.loads, file)]


def left_behind(events: Sequence[Event], out: str) -> list[str]:
    """In the order in which they were last written. Whatever is in the folder `out` is the command's too."""
    written = list(dict.fromkeys(path for event, path in reversed(events) if event == "wrote"))[::-1]
    for folder, _, names in os.walk(out):
        written += [os.path.join(folder, name) for name in sorted(names) if name.lower().endswith(".onnx")]
    return [path for path in dict.fromkeys(written) if os.path.isfile(path)]


def before_writing(path: str, events: Sequence[Event]) -> Sequence[Event]:
    writes = [place for place, event in enumerate(events) if event == ("wrote", path)]
    return events[: max(writes, default=len(events))]


def calibration_of(path: str, events: Sequence[Event]) -> list[Feed]:
    """The batches of the last calibration before the file was written."""
    names = [name for event, name in before_writing(path, events) if event == "calibrated"]
    batches = []
    for name in names:
        if os.path.dirname(name) == os.path.dirname(names[-1]):
            with open(name, encoding="utf-8") as file:
                batches.append(json.load(file))
    return batches


def parent_of(path: str, candidates: dict[str, str], earlier: Sequence[Event]) -> str | None:
    """`candidates` maps the path that the command knew a file by to one that still holds it.

    A conversion keeps the inputs and outputs. Among files that have them, one that was read for it comes first: two
    conversions of one file share more with each other than with it. Then shared weights tell, and then the order.
    """
    own = traits(path)
    touched = {name: place for place, (_, name) in enumerate(earlier)}
    just_before = list(
        itertools.takewhile(lambda event: event[0] in ("read", "calibrated") or event[1] == path, reversed(earlier))
    )
    last_write = max(
        (place for place, (event, name) in enumerate(earlier) if event == "wrote" and name in candidates), default=-1
    )
    read_since = {name for event, name in earlier[last_write + 1 :] if event == "read"}
    ranked = []
    for name, held_at in candidates.items():
        other = traits(held_at)
        if own is None or other is None or name not in touched:
            continue
        shared = len(own.weights & other.weights)
        is_renamed = own.types == other.types and shared > 0
        has_ties = bool(shared or own.inner_names & other.inner_names) or ("read", name) in just_before
        if is_renamed or (own.names == other.names and has_ties):
            is_related = bool(shared or own.inner_names & other.inner_names)
            ranked.append((is_related and name in read_since, shared, touched[name], name))
    if not ranked:
        return None
    return max(ranked)[-1]


@functools.cache
def traits(path: str) -> Traits | None:
    try:
        graph = files.read(path).graph
    except BadFile:
        return None
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in stored]
    names = frozenset(value.name for value in inputs), frozenset(value.name for value in graph.output)
    types = (len(inputs), *(_type(value.type.tensor_type) for value in (*inputs, *graph.output)))
    starts = [_first_bytes(tensor, os.path.dirname(path)) for tensor in graph.initializer]
    starts += [each.SerializeToString() for node in graph.node for each in node.attribute if each.floats]
    weights = frozenset(hashlib.sha256(start).digest() for start in starts if _is_telling(start))
    inner = frozenset(name for node in graph.node for name in (node.name, *node.output) if name) - names[1]
    return Traits(names, types, weights, inner)


def _type(tensor: onnx.TypeProto.Tensor) -> tuple[int, ...]:
    return tensor.elem_type, *(dim.dim_value for dim in tensor.shape.dim[1:])


def _first_bytes(tensor: onnx.TensorProto, folder: str) -> bytes:
    place = files.external_place(tensor)
    if place is None:
        return tensor.raw_data[:SAMPLED_BYTES] or repr(tensor.float_data[:SAMPLED_BYTES]).encode()
    with open(os.path.join(folder, place.location), "rb") as file:
        file.seek(place.offset)
        return file.read(min(place.length, SAMPLED_BYTES))


def _is_telling(data: bytes) -> bool:
    return len(data) >= TELLING_BYTES and len(set(data)) >= TELLING_BYTES // 2


def data_files(path: str) -> list[str]:
    """The names of its external data. Whoever opens a damaged file next says what is wrong with it."""
    with contextlib.suppress(OSError, DecodeError, BadFile):
        names = files.external_files(onnx.load(path, format="protobuf", load_external_data=False))
        return [name for name in names if not os.path.isabs(name) and ".." not in name.split("/")]
    return []


def copy(path: str, target: str) -> list[str]:
    """With its external data, whose names it returns."""
    names = data_files(path)
    pairs = [(os.path.join(os.path.dirname(path), name), os.path.join(os.path.dirname(target), name)) for name in names]
    for source, copied in [(path, target), *pairs]:
        os.makedirs(os.path.dirname(copied), exist_ok=True)
        if os.path.isfile(source):
            shutil.copyfile(source, copied)
    return names


def is_same(path: str, other: str, data: Sequence[str]) -> bool:
    folders = os.path.dirname(path), os.path.dirname(other)
    try:
        if not filecmp.cmp(path, other, shallow=False):
            return False
    except OSError:
        return False
    same, _, _ = filecmp.cmpfiles(*folders, data, shallow=False)
    return len(same) == len(data)
