"""Tensors within dicts, lists, tuples and other objects, each under a dotted name such as `obs.goal` or `levels.0`."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, Iterator

import numpy as np
import torch

from ..arrays import cache_parts


def is_array(value: Any) -> bool:
    return isinstance(value, (torch.Tensor, np.ndarray, np.generic))


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Depth first: the arrays, and the constants among them."""
    parts = _parts(value)
    if parts is None:
        yield name, value
        return
    for key, part in parts:
        yield from leaves(part, f"{name}.{key}")


def arrays(value: Any, name: str) -> dict[str, Any]:
    return {place: leaf for place, leaf in leaves(value, name) if is_array(leaf)}


def _parts(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, (list, tuple)):
        return list(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if (layers := cache_parts(value)) is not None:
        return list(enumerate(layers))
    return None


def filled(template: Any, name: str, tensors: Mapping[str, Any]) -> Any:
    """A new nest like `template`, as a model may change the one that it is given."""
    if is_array(template):
        return tensors[name]
    parts = _parts(template)
    if parts is None:
        return template
    made = {key: filled(part, f"{name}.{key}", tensors) for key, part in parts}
    if isinstance(template, dict) and type(template) is not dict:
        same_kind = copy.copy(template)
        for key, part in made.items():
            same_kind[key] = part
        return same_kind
    if isinstance(template, Mapping):
        return made
    if hasattr(template, "_fields"):
        return type(template)(*made.values())
    if isinstance(template, (list, tuple)):
        return type(template)(made.values())
    if dataclasses.is_dataclass(template):
        record = copy.copy(template)
        for key, part in made.items():
            object.__setattr__(record, key, part)  # it may be frozen
        return record
    # A KV cache: copying it puts the new tensors wherever it keeps the old ones.
    return copy.deepcopy(template, {id(old): tensors[place] for place, old in arrays(template, name).items()})


def from_places(places: Mapping[str, Any]) -> dict[str, Any]:
    """The nests that dotted names spell out. Keys that count from 0 make a list."""
    groups: dict[str, dict[str, Any]] = {}
    for place, value in places.items():
        head, _, rest = place.partition(".")
        groups.setdefault(head, {})[rest] = value
    return {head: _nest(group) for head, group in groups.items()}


def _nest(group: dict[str, Any]) -> Any:
    if "" in group:
        return group[""]
    inner = from_places(group)
    numbers = [str(number) for number in range(len(inner))]
    if set(inner) == set(numbers):
        return [inner[number] for number in numbers]
    return inner
