"""Another opset, by onnx's version converter."""

from __future__ import annotations

import os

import onnx
import onnx.version_converter

from .. import protos
from ..protocol import Json


def convert(source: str, target: str, options: Json) -> None:
    model = protos.load(source)
    if protos.is_large(model):  # the converter serializes its argument, so leave the weights on disk
        model = onnx.load(source, load_external_data=False)
    model = onnx.version_converter.convert_version(model, **options)
    onnx.load_external_data_for_model(model, os.path.dirname(source))
    protos.save(model, target)
