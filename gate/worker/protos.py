"""ModelProtos in a worker, with protobuf's 2 GB limit kept in one place."""

from __future__ import annotations

import os
from typing import Any

INLINE_BYTES = 1 << 30


def is_model(value: Any) -> bool:
    return type(value).__name__ == "ModelProto"


def is_large(model: Any) -> bool:
    return sum(len(tensor.raw_data) for tensor in model.graph.initializer) > INLINE_BYTES


def load(path: str) -> Any:
    import onnx

    return onnx.load(path)


def save(model: Any, path: str) -> None:
    import onnx

    if not is_large(model):
        onnx.save(model, path)
    else:
        onnx.save(model, path, save_as_external_data=True, location=os.path.basename(path) + ".data")
