"""Catch `torch.onnx.export`. This is imported while torch still is, so it leaves the rest to `torch_call`."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any

from .messages import Settings


def catch(module: Any, settings: Settings) -> None:
    export = getattr(module, "export", None)
    if export is None or isinstance(export, ModuleType):
        return

    @functools.wraps(export)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return importlib.import_module(".torch_call", __package__).caught(export, settings)(*args, **kwargs)

    module.export = wrapper
