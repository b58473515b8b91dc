"""Which earlier file one of a command's was made from."""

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
from gate.judge.ledger import Event
from gate.worker.protocol import Feed

FEW_NAMES = 50
TELLING_BYTES = 16  # smaller tensors, and those of few distinct bytes, are alike in unrelated models
SAMPLED_BYTES = 4096
SIGNS = 64
FLOAT_BYTES: dict[int, int] = {onnx.TensorProto.FLOAT: 4, onnx.TensorProto.FLOAT16: 2, onnx.TensorProto.BFLOAT16: 2}


@dataclass(frozen=True)
class Traits:
    names: tuple[frozenset[str], frozenset[str]]  # of the inputs, and of the outputs
    types: tuple[object, ...]  # of both, in order
    weights: frozenset[bytes]
    signs: frozenset[bytes]  # of the first values of each float weight, which a cast to float16 keeps
    inner_names: frozenset[str]

    def shared_with(self, other: "Traits") -> tuple[int, int]:
        """The number of weights that both have: exactly, and in any precision."""
        return len(self.weights & other.weights), len(self.signs & other.signs)


def before_writing(path: str, events: Sequence[Event]) -> Sequence[Event]:
    return events[: last_write(path, events)]


def last_write(path: str, events: Sequence[Event]) -> int:
    """Its place among the events. A write that Python did not see is taken to be the last."""
    writes = [place for place, event in enumerate(events) if (event.kind, event.path) == ("wrote", path)]
    return max(writes, default=len(events))


def calibration_of(path: str, events: Sequence[Event]) -> list[Feed]:
    """The batches of the last calibration before the file was written."""
    names = [event.path for event in before_writing(path, events) if event.kind == "calibrated"]
    batches = []
    for name in names:
        if os.path.dirname(name) == os.path.dirname(names[-1]):
            with open(name, encoding="utf-8") as file:
                batches.append(json.load(file))
    return batches


def parent_of(path: str, own: Traits, candidates: Sequence[tuple[str, Traits]], earlier: Sequence[Event]) -> int | None:
    """The place of the file that it is a conversion of. `candidates` have the path that the command knew them by.

    A conversion keeps the inputs and outputs. Among files that have them, one that was read for it comes first: two
    conversions of one file share more with each other than with it. Then shared weights tell, and then the order.
    """
    touched = {event.path: place for place, event in enumerate(earlier)}
    leading_up = itertools.takewhile(lambda event: event.kind != "wrote" or event.path == path, reversed(earlier))
    just_read = {event.path for event in leading_up if event.kind == "read"}
    names = {name for name, _ in candidates}
    writes = [place for place, event in enumerate(earlier) if event.kind == "wrote" and event.path in names]
    read_since = {event.path for event in earlier[max(writes, default=-1) + 1 :] if event.kind == "read"}
    most_shared = max((own.shared_with(other) for _, other in candidates), default=(0, 0))
    ranked = []
    for place, (name, other) in enumerate(candidates):
        shared = own.shared_with(other)
        is_related = any(shared) or bool(own.inner_names & other.inner_names)
        is_renamed = own.types == other.types and any(shared)
        was_read = is_related and name in read_since
        has_other_floats = most_shared[1] > 0 and not any(shared)
        is_only_alike = shared < most_shared and (has_other_floats or not was_read)  # as another model of its class
        if not is_only_alike and (is_renamed or (own.names == other.names and (is_related or name in just_read))):
            other_names = len(own.inner_names ^ other.inner_names)
            ranked.append((was_read, shared, touched.get(name, -1), -other_names, place))
    return max(ranked)[-1] if ranked else None


def may_contain(own: Traits, other: Traits, *, was_read: bool) -> bool:
    """Whether one has most of the other's weights. Without weights in common, most of its names, maybe prefixed."""
    for ours, theirs in ((own.weights, other.weights), (own.signs, other.signs)):
        if 2 * len(ours & theirs) > min(len(ours), len(theirs)):
            return True
    if not was_read:
        return False
    fewer, more = sorted((own.inner_names, other.inner_names), key=len)
    if len(fewer) > FEW_NAMES:
        return 2 * len(fewer & more) > len(fewer)
    return 2 * sum(any(each.endswith(name) for each in more) for name in fewer) > len(fewer)


@functools.cache
def traits(path: str) -> Traits | None:
    """None for a file that cannot be read."""
    try:
        model = files.read(path)
    except BadFile:
        return None
    graph, nodes = model.graph, list(files.all_nodes(model))
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in stored]
    names = frozenset(value.name for value in inputs), frozenset(value.name for value in graph.output)
    types = (len(inputs), *(_type(value.type.tensor_type) for value in (*inputs, *graph.output)))
    tensors = [
        *graph.initializer,
        *(each for node in nodes for body in files.subgraphs(node) for each in body.initializer),
    ]
    starts = [_first_bytes(tensor, os.path.dirname(path)) for tensor in tensors]
    signs = frozenset(filter(None, (_signs(tensor, start) for tensor, start in zip(tensors, starts, strict=True))))
    starts += [each.SerializeToString() for node in nodes for each in node.attribute if each.floats]
    weights = frozenset(hashlib.sha256(start).digest() for start in starts if _is_telling(start))
    inner = frozenset(name for node in nodes for name in (node.name, *node.output) if name) - names[1]
    return Traits(names, types, weights, signs, inner)


def _type(tensor: onnx.TypeProto.Tensor) -> tuple[int, ...]:
    return tensor.elem_type, *(dim.dim_value for dim in tensor.shape.dim[1:])


def _first_bytes(tensor: onnx.TensorProto, folder: str) -> bytes:
    place = files.external_place(tensor)
    if place is None:
        return tensor.raw_data[:SAMPLED_BYTES] or repr(tensor.float_data[:SAMPLED_BYTES]).encode()
    with open(os.path.join(folder, place.location), "rb") as file:
        file.seek(place.offset)
        return file.read(min(place.length, SAMPLED_BYTES))


def _signs(tensor: onnx.TensorProto, start: bytes) -> bytes | None:
    width = FLOAT_BYTES.get(tensor.data_type)
    if not width or len(start) < SIGNS * width or not (tensor.raw_data or files.external_place(tensor)):
        return None
    signs = bytes(byte >> 7 for byte in start[width - 1 : SIGNS * width : width])
    return signs if SIGNS // 4 < sum(signs) < SIGNS - SIGNS // 4 else None


def _is_telling(data: bytes) -> bool:
    return len(data) >= TELLING_BYTES and len(set(data)) >= TELLING_BYTES // 2


def data_files(path: str) -> list[str]:
    """The names of its external data. Whoever opens a damaged file next says what is wrong with it."""
    with contextlib.suppress(OSError, DecodeError, BadFile):
        names = files.external_files(onnx.load(path, format="protobuf", load_external_data=False))
        return [name for name in names if not os.path.isabs(name) and ".." not in name.split("/")]
    return []


def size(path: str) -> int:
    """In bytes, with its external data."""
    parts = [path, *(os.path.join(os.path.dirname(path), name) for name in data_files(path))]
    return sum(os.path.getsize(part) for part in parts if os.path.isfile(part))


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
