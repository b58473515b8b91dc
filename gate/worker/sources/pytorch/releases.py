"""What differs between the releases of torch, from 2.1 on."""

from __future__ import annotations

import importlib
import importlib.util
import re
from typing import Any

import torch

from ...failures import Unavailable

VERSION = tuple(map(int, re.findall(r"\d+", str(torch.__version__))[:2]))
OLDEST = (2, 1)
FIRST_WITH_DYNAMO = (2, 6)  # 2.5 has its first form, which can neither optimize nor leave a size open
FIRST_WITH_NAMED_AXES = (2, 7)
FIRST_WITH_DYNAMO_AS_DEFAULT = (2, 9)


def default_exporter() -> str:
    if VERSION >= FIRST_WITH_DYNAMO_AS_DEFAULT:
        return "dynamo"
    if VERSION >= FIRST_WITH_DYNAMO and importlib.util.find_spec("onnxscript"):
        return "dynamo"
    return "torchscript"


def require(*, dynamo: bool, opset: int | None) -> None:
    """Raises Unavailable for what this release cannot do, which is no fault of the model."""
    this = f"torch {torch.__version__}"
    if VERSION < OLDEST:
        raise Unavailable(f"{this} is too old: the gate exports with 2.1 or newer. Upgrade it")
    if dynamo and VERSION < FIRST_WITH_DYNAMO:
        raise Unavailable(
            f"{this} has no working dynamo exporter. Set export.exporter to torchscript, or upgrade to 2.6 or newer"
        )
    if not dynamo and opset and VERSION < FIRST_WITH_DYNAMO:
        highest = _highest_opset()
        if opset > highest:
            raise Unavailable(f"{this} exports up to opset {highest}. Lower export.opset, or upgrade torch")


def _highest_opset() -> int:
    constants = importlib.import_module("torch.onnx._constants")
    return int(constants.ONNX_MAX_OPSET)


def as_dimensions(axes: dict[str, dict[int, str]]) -> dict[str, dict[int, Any]]:
    """2.6 takes an axis that is given by its name to be fixed."""
    if VERSION >= FIRST_WITH_NAMED_AXES:
        return axes
    return {name: dict.fromkeys(found, torch.export.Dim.DYNAMIC) for name, found in axes.items()}
