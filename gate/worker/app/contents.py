"""The arrays within any nest of Python values, each under its dotted place."""

from __future__ import annotations

import dataclasses
import enum
import os
from collections.abc import Mapping
from typing import Any, Iterator

import numpy as np

from ..failures import Misconfigured
from ..sources import arrays

SCALARS = (bool, int, float, complex, str, np.generic)


def of_result(value: Any) -> dict[str, Any]:
    """Equal for two ways to spell one result: a list or an array, a tuple or a list. Raises Misconfigured."""
    found = {}
    for place, leaf in _leaves(value, "result"):
        found[place] = None if leaf is None else _array(leaf)
        if leaf is not None and found[place] is None:
            raise Misconfigured(f"it returned a {type(leaf).__name__}. Return arrays, numbers or text, also nested")
    return found


def of_values(named: Mapping[str, Any]) -> dict[str, Any]:
    """Whatever is no array, number or text is left out."""
    found = {place: _array(leaf) for name, value in named.items() for place, leaf in _leaves(value, name)}
    return {place: array for place, array in found.items() if array is not None}


def _leaves(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    parts = _parts(value)
    if parts is None:
        yield place, value
        return
    for key, part in parts:
        yield from _leaves(part, f"{place}.{key}" if place else str(key))


def _parts(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if hasattr(value, "columns"):
        return [(name, np.asarray(value[name]).reshape(-1, 1)) for name in value.columns]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, (set, frozenset)):
        return list(enumerate(sorted(value, key=repr)))
    if isinstance(value, (list, tuple)):
        return None if _table_shape(value) is not None else list(enumerate(value))
    if (layers := arrays.cache_parts(value)) is not None:
        return list(enumerate(layers))
    return None


def _table_shape(value: Any) -> tuple[Any, ...] | None:
    """Of a list that stands for one array: its sizes, and last whether it holds text."""
    if isinstance(value, SCALARS):
        return (isinstance(value, str),)
    if not isinstance(value, (list, tuple)):
        return None
    shapes = {_table_shape(item) for item in value} or {(False,)}
    inner = shapes.pop()
    return None if shapes or inner is None else (len(value), *inner)


def _array(leaf: Any) -> Any:
    """None where it is none."""
    if isinstance(leaf, enum.Enum):
        return _array(leaf.value)
    if isinstance(leaf, os.PathLike):
        return np.array(os.fsdecode(leaf))
    if isinstance(leaf, (bytes, bytearray)):
        return np.frombuffer(leaf, np.uint8)
    if str(getattr(leaf, "dtype", "")) == "torch.bfloat16":
        leaf = leaf.float()
    try:
        array = arrays.as_array(leaf)
    except (Misconfigured, TypeError, ValueError, RuntimeError):
        return None
    return array if array.dtype.kind in "biufcOUS" else None
