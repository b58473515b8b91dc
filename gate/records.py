"""Frozen dataclasses to and from JSON, for whatever crosses a process boundary or is stored."""

import dataclasses
import functools
import hashlib
import json
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def dump(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [dump(item) for item in value]
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: dump(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


def digest(value: Any) -> str:
    """Equal for equal values, in any process. The order of a mapping counts, as that of a model's inputs does."""
    return hashlib.sha256(json.dumps(dump(value)).encode()).hexdigest()


def load(kind: type[T], data: Any) -> T:
    """Unknown keys are ignored, so that newer files open. Raises TypeError where `data` has another form."""
    return typing.cast(T, _load(kind, data))


def with_texts(value: T, change: Callable[[str], str]) -> T:
    """The value with `change` applied to each of its free texts. A field with fixed choices is no free text."""
    return typing.cast(T, _with_texts(value, change))


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, (list, tuple)):
        return type(value)([_with_texts(item, change) for item in value])
    if isinstance(value, dict):
        return {_with_texts(key, change): _with_texts(item, change) for key, item in value.items()}
    if not hasattr(value, "__dataclass_fields__"):
        return value
    kind: Any = type(value)
    texts = {name: _with_texts(getattr(value, name), change) for name in _fields_with_text(kind)}
    return kind(**(vars(value) | texts))


@functools.cache
def _fields_with_text(kind: Any) -> list[str]:
    return [name for name, annotation in _form(kind)[1].items() if _may_hold_text(annotation)]


def _may_hold_text(annotation: Any) -> bool:
    if hasattr(annotation, "__dataclass_fields__"):
        return bool(_fields_with_text(annotation))
    return annotation in (str, Any) or any(map(_may_hold_text, typing.get_args(annotation)))


@functools.cache
def _form(kind: Any) -> tuple[Any, Any]:
    if dataclasses.is_dataclass(kind):
        return dataclasses.dataclass, typing.get_type_hints(kind)
    return typing.get_origin(kind), typing.get_args(kind)


def _load(kind: Any, data: Any) -> Any:
    if kind is Any or type(data) is kind:
        return data
    origin, parts = _form(kind)
    if origin is dataclasses.dataclass and isinstance(data, dict):
        return kind(**{key: _load(parts[key], item) for key, item in data.items() if key in parts})
    if origin in (types.UnionType, typing.Union):
        if type(data) in parts:
            return data
        return _load(parts[0], data)
    if origin is typing.Literal and isinstance(data, str):  # a newer version may know more of them
        return data
    if origin is tuple and isinstance(data, list):
        return tuple(_load(parts[0], item) for item in data)
    if origin is dict and isinstance(data, dict):
        return {key: _load(parts[1], item) for key, item in data.items()}
    if kind is float and type(data) is int:
        return float(data)
    raise TypeError(f"expected {getattr(kind, '__name__', kind)}, found {type(data).__name__}")
