"""What differs between the releases of torch, from 2.1 on."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import re
from typing import Any, Iterator

import torch

from ...failures import Misconfigured, chain, frames_of

VERSION = tuple(map(int, re.findall(r"\d+", str(torch.__version__))[:2]))
OLDEST = (2, 1)
FIRST_WITH_DYNAMO = (2, 5)
# Before it, dynamo fixes an axis that is given by its name, and crashes on batch norm with a new onnxscript.
FIRST_WITH_SOUND_DYNAMO = (2, 7)
FIRST_WITH_DYNAMO_AS_DEFAULT = (2, 9)
EXPORTER = re.compile(r"torch\.onnx|onnxscript|onnx_ir")
INSTEAD = "Set export.exporter to torchscript, or upgrade to torch 2.7 or newer"


def default_exporter() -> str:
    if VERSION >= FIRST_WITH_DYNAMO_AS_DEFAULT:
        return "dynamo"
    if VERSION >= FIRST_WITH_SOUND_DYNAMO and importlib.util.find_spec("onnxscript"):
        return "dynamo"
    return "torchscript"


def require(*, dynamo: bool, opset: int | None) -> None:
    """Raises Misconfigured for what this release cannot do, which is no fault of the model."""
    this = f"torch {torch.__version__}"
    if VERSION < OLDEST:
        raise Misconfigured(f"{this} is too old: the gate exports with 2.1 or newer. Upgrade it")
    if dynamo and VERSION < FIRST_WITH_DYNAMO:
        raise Misconfigured(f"{this} has no dynamo exporter. {INSTEAD}")
    if not dynamo and opset and VERSION < FIRST_WITH_SOUND_DYNAMO:
        highest = _highest_opset()
        if opset > highest:
            raise Misconfigured(f"{this} exports up to opset {highest}. Lower export.opset, or upgrade torch")


def _highest_opset() -> int:
    constants = importlib.import_module("torch.onnx._constants")
    return int(constants.ONNX_MAX_OPSET)


def as_dimensions(axes: dict[str, dict[int, str]]) -> dict[str, dict[int, Any]]:
    if VERSION >= FIRST_WITH_SOUND_DYNAMO:
        return axes
    names = {name for found in axes.values() for name in found.values()}
    dimensions = {name: torch.export.Dim(re.sub(r"\W|^(?=\d)", "_", name)) for name in names}
    return {name: {axis: dimensions[each] for axis, each in found.items()} for name, found in axes.items()}


@contextlib.contextmanager
def early_dynamo_excused() -> Iterator[None]:
    """Where it crashes in onnxscript, the two releases do not fit, and nothing is known of the model."""
    try:
        yield
    except Exception as error:
        cause = list(chain(error))[-1]
        modules = [str(frame.f_globals.get("__name__")) for frame, _ in frames_of(cause)]
        is_a_misfit = isinstance(cause, (AttributeError, ImportError)) and any(map(EXPORTER.match, modules[:1]))
        if VERSION < FIRST_WITH_SOUND_DYNAMO and is_a_misfit:
            message = f"the dynamo exporter of torch {torch.__version__} crashes with this onnxscript ({cause})"
            raise Misconfigured(f"{message}. {INSTEAD}") from None
        raise
