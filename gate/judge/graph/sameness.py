"""Whether two files hold the same model, and differ only in what they say about it."""

import numpy as np
import onnx
from google.protobuf.message import Message

from gate.judge.graph.load import Graph
from gate.judge.graph.refs import dtype_of, shape_of
from gate.worker import values
from gate.worker.protocol import Ref

REMARKS = ("doc_string", "metadata_props", "producer_name", "producer_version")  # stack traces are among them


def is_same_model(one: Graph, other: Graph) -> bool:
    if one.weights.keys() != other.weights.keys() or _without_remarks(one.model) != _without_remarks(other.model):
        return False
    return all(_is_same_tensor(ref, other.weights[name]) for name, ref in one.weights.items())


def _without_remarks(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    waiting: list[Message] = [copy]
    while waiting:
        message = waiting.pop()
        for field, value in message.ListFields():
            if field.name in REMARKS:
                message.ClearField(field.name)
            elif isinstance(value, Message):
                waiting.append(value)
            elif field.message_type:
                waiting += value
    return copy


def _is_same_tensor(one: Ref, other: Ref) -> bool:
    is_alike = (dtype_of(one), shape_of(one)) == (dtype_of(other), shape_of(other))
    return is_alike and np.array_equal(values.load(one, bits=True), values.load(other, bits=True))
