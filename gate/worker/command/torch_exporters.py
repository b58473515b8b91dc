"""Catch torch's exporters. This is imported while torch still is, so it leaves the rest to `torch_call`."""

from __future__ import annotations

import functools
import importlib
import inspect
from typing import Any

from .messages import Settings

EXPORTERS = ("export", "_export", "dynamo_export")


def catch(module: Any, settings: Settings) -> None:
    for name in EXPORTERS:
        exporter = getattr(module, name, None)
        is_only_a_front = name == "_export" and module.__name__ == "torch.onnx"  # with no parameters of its own
        if inspect.isfunction(exporter) and not is_only_a_front:
            setattr(module, name, _caught_when_called(exporter, settings))


def _caught_when_called(exporter: Any, settings: Settings) -> Any:
    @functools.wraps(exporter)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return importlib.import_module(".torch_call", __package__).caught(exporter, settings)(*args, **kwargs)

    return wrapper
