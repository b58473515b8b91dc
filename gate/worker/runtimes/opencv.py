"""OpenCV's DNN module, through its own reader of ONNX."""

from __future__ import annotations

import copy
import os
import re
from typing import Any

import cv2
import numpy as np
import onnx

from ..failures import Unavailable
from ..protocol import RuntimeDescription
from . import Session, Settings

OWN_SOURCE_LINE = re.compile(r"OpenCV\([^)]*\) \S+:\d+: error: \(-?\d+:[^)]*\) |in function '[^']*'|^> ", re.MULTILINE)
NO_EXTERNAL_DATA = "OpenCV 4 reads no external data. Keep the weights inside the file, as with external_data=False"


class OpenCv:
    def describe(self) -> RuntimeDescription:
        return {"version": cv2.__version__, "provider": "cpu", "generic": False, "options": {}, "falls_back": False}

    def load(self, model: str | bytes, optimize: bool) -> Session:
        """A whole file is read by its path, as an app would. A piece, whose outputs have no shapes, is completed."""
        if isinstance(model, str):
            proto = onnx.load(model, load_external_data=False)
        else:
            proto = onnx.load_from_string(model)
        is_whole = all(output.type.tensor_type.HasField("shape") for output in proto.graph.output)
        if isinstance(model, str) and not is_whole:
            onnx.load_external_data_for_model(proto, os.path.dirname(model))
        if cv2.__version__.startswith("4.") and any(tensor.external_data for tensor in proto.graph.initializer):
            raise RuntimeError(NO_EXTERNAL_DATA)  # it would take them for empty, and may crash
        if not is_whole:
            proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
        outputs = {output.name: copy.copy(output.type.tensor_type) for output in proto.graph.output}
        net = _plainly(cv2.dnn.readNetFromONNX, model if is_whole and isinstance(model, str) else _buffer(proto))
        if net.empty():
            raise RuntimeError("it folds all nodes into constants, which it cannot hand out")

        def run(feed: dict[str, Any]) -> list[Any]:
            for name, value in feed.items():
                _plainly(net.setInput, np.array(value, order="C"), name)
            results = _plainly(net.forward, list(outputs))
            return [_as_declared(result, declared) for result, declared in zip(results, outputs.values())]

        return run


def open_runtime(settings: Settings) -> OpenCv:
    settings.refuse_extras("opencv")
    if (settings.provider or "cpu").lower() != "cpu":
        raise Unavailable(f"the opencv runtime has no provider {settings.provider}, only cpu")
    cv2.setNumThreads(settings.threads)
    return OpenCv()


def _buffer(proto: onnx.ModelProto) -> Any:
    """OpenCV 4 refuses an output that has no shape or type, and makes no use of them."""
    for output in proto.graph.output:
        output.type.tensor_type.shape.SetInParent()
        output.type.tensor_type.elem_type = output.type.tensor_type.elem_type or onnx.TensorProto.FLOAT
    return np.frombuffer(proto.SerializeToString(), np.uint8)


def _as_declared(result: Any, declared: onnx.TypeProto.Tensor) -> Any:
    """OpenCV 4 has no tensor of under two axes, and hands integers out as floats. Neither changes a value."""
    if result is None:  # an empty Mat
        result = np.zeros(0, np.float32)
    array = np.array(result)
    shape = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in declared.shape.dim]
    is_a_vector = sum(size != 1 for size in array.shape) <= len(shape) < 2
    is_empty = not array.size and 0 in shape and -1 not in shape
    if declared.HasField("shape") and (is_a_vector or is_empty):
        array = array.reshape(shape if is_empty else [-1] * len(shape))
    if not declared.elem_type:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))
    is_exact = converted.dtype.kind not in "biu" or np.array_equal(converted, array)
    return converted if is_exact else array


def _plainly(function: Any, *args: Any) -> Any:
    """Its error on one line, and without the lines of its own source through which that has come."""
    try:
        return function(*args)
    except cv2.error as error:
        raise RuntimeError(" ".join(OWN_SOURCE_LINE.sub("", str(error)).split())) from None
