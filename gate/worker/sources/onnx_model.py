"""An ONNX model as the source. The judge runs it, in onnxruntime; here it is only saved, and lent to user code."""

from __future__ import annotations

import copy
from typing import Any

from .. import protos, values
from ..failures import ExportError
from ..protocol import Description, Feed
from . import Context


class OnnxSource:
    def __init__(self, path: str) -> None:
        self.file = path

    @property
    def model(self) -> Any:
        return protos.load(self.file)

    def describe(self) -> Description:
        return {"framework": "onnx", "path": self.file}

    def blame(self, error: Exception) -> ExportError:
        return ExportError([])

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        return self.model, {name: copy.deepcopy(values.load(ref)) for name, ref in feed.items()}


def adopt(built: Any, context: Context) -> OnnxSource | None:
    if not protos.is_model(built):
        return None
    path = context.store.new_path(".onnx")
    protos.save(built, path)
    return OnnxSource(path)


def open_file(path: str, context: Context) -> OnnxSource:
    return OnnxSource(path)
