"""Arrays into a module's arguments, and whatever it returns into a flat list of tensors."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ... import values
from ...failures import Misconfigured
from ...pairing import is_crosswise
from ...protocol import Feed, Ref
from ..arrays import cache_parts


def tensors(feed: Feed, model: Any) -> dict[str, Any]:
    """Fresh copies, as a model may write to its inputs."""
    device = next((parameter.device for parameter in model.parameters()), "cpu")
    made = {}
    for name, ref in feed.items():
        if ref is None or ref.get("dtype") in (None, "string"):
            raise Misconfigured(f"input '{name}' is not a numeric tensor, and torch takes no other")
        made[name] = tensor(ref).to(device)
    return made


def tensor(ref: Ref) -> Any:
    made = torch.from_numpy(np.array(values.load(ref, bits=True)))
    if ref and ref["dtype"] == "bfloat16":
        return made.view(torch.bfloat16)
    return made


def save(tensor: Any, store: values.Store) -> Ref:
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if tensor.is_complex():  # ONNX exporters give complex numbers a last axis of two
        tensor = torch.view_as_real(tensor)
    tensor = tensor.contiguous()
    if tensor.dtype == torch.bfloat16:
        return store.save(tensor.view(torch.int16).numpy(), "bfloat16")
    return store.save(tensor.numpy())


def parameters_of(model: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(model.forward).parameters.values())
    except (TypeError, ValueError):  # a scripted module
        return []


def bind(model: Any, named: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """By name where names match, otherwise by order. Positional wherever that means the same."""
    parameters = parameters_of(model)
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    kinds = {p.kind for p in parameters}
    takes_any_name = (
        inspect.Parameter.VAR_KEYWORD in kinds
        and inspect.Parameter.VAR_POSITIONAL not in kinds
        and all(p.name in named for p in positional if p.default is p.empty)
        and (not positional or any(name in names for name in named))
    )
    binds_by_name = set(named) <= set(names) or takes_any_name
    is_in_order = [p.name for p in positional[: len(named)]] == list(named)
    if binds_by_name and not is_in_order:
        return (), dict(named)
    if not binds_by_name and is_crosswise(list(named), names):
        return (), _renamed(named, parameters, names)
    return tuple(named.values()), {}


def _renamed(named: dict[str, Any], parameters: list[inspect.Parameter], names: list[str]) -> dict[str, Any]:
    """In the same order, with the one name that `forward` lacks changed to that of the one parameter left."""
    strangers = [name for name in named if name not in names]
    required = [p.name for p in parameters if p.name in names and p.default is p.empty]
    left = [name for name in required if name not in named]
    left = left or [name for name in names[: len(named)] if name not in named]
    if len(strangers) != 1 or len(left) != 1:
        raise Misconfigured(
            f"forward takes {', '.join(names)}, but the inputs are {', '.join(named)}. "
            "The names that both have are in another order, so the others cannot be paired: name them alike"
        )
    renaming = {strangers[0]: left[0]}
    return {renaming.get(name, name): value for name, value in named.items()}


def flatten(result: Any) -> list[Any]:
    """Depth first, without None."""
    if result is None or isinstance(result, str):
        return []
    if isinstance(result, (torch.Tensor, bool, int, float, np.ndarray, np.generic, torch.SymInt, torch.SymFloat)):
        return [result]
    return [leaf for part in _parts(result) for leaf in flatten(part)]


def keys(result: Any) -> list[str | None]:
    """For each leaf of `flatten`, its key where it is the whole value of an entry of a dict."""
    if not isinstance(result, Mapping):
        return [None] * len(flatten(result))
    found: list[str | None] = []
    for key, value in result.items():
        count = len(flatten(value))
        found += [str(key)] if count == 1 else [None] * count
    return found


def _parts(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        return list(result.values())
    if isinstance(result, (list, tuple)):
        return list(result)
    if dataclasses.is_dataclass(result):
        return [getattr(result, field.name) for field in dataclasses.fields(result)]
    if (layers := cache_parts(result)) is not None:
        return layers
    leaves = torch.utils._pytree.tree_leaves(result)
    if len(leaves) == 1 and leaves[0] is result:
        raise TypeError(f"the model returns a {type(result).__name__}, which holds no tensors that the gate can find")
    return list(leaves)
