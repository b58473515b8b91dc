"""Catch Keras's `Model.export` and tf2onnx's `from_keras`. tf2onnx is also used without Keras, so this imports none."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from . import calls
from .messages import Settings


def catch(module: Any, settings: Settings) -> None:
    if module.__name__ != "keras":
        module.from_keras = calls.caught(module.from_keras, settings, _from_keras)
    elif _is_keras_3(module):
        module.Model.export = calls.caught(module.Model.export, settings, _export)


def _is_keras_3(keras: Any) -> bool:
    return hasattr(keras, "Operation")


def _export(settings: Settings, given: calls.Arguments) -> calls.ExporterCall | None:
    if given.get("format") != "onnx":
        return None
    call: calls.ExporterCall = importlib.import_module(".keras_call", __package__).Export(settings, given)
    return call


def _from_keras(settings: Settings, given: calls.Arguments) -> calls.ExporterCall | None:
    keras: Any = sys.modules.get("keras")
    if not _is_keras_3(keras) or not isinstance(given["model"], keras.Model):
        return None
    call: calls.ExporterCall = importlib.import_module(".keras_call", __package__).FromKeras(settings, given)
    return call
