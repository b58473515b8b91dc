"""Samples on their way into a callable of any framework, and its results on their way out."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, Iterator, Mapping, NamedTuple

import numpy as np

from .. import values
from ..failures import Misconfigured
from ..pairing import is_crosswise, pair_names
from ..protocol import Feed

BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Result(NamedTuple):
    key: str | None  # where the callable returns a dict
    value: Any


def loaded(feed: Feed) -> dict[str, Any]:
    """Copies, which the user's code may write to."""
    return {name: _copy(values.load(ref)) for name, ref in feed.items()}


def _copy(value: Any) -> Any:
    if isinstance(value, list):
        return [_copy(item) for item in value]
    return None if value is None else np.array(value)


def call(function: Any, inputs: Mapping[str, Any]) -> Any:
    args, kwargs = arguments(function, inputs)
    return function(*args, **kwargs)


def arguments(function: Any, inputs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """By name where the names are the parameters', and otherwise by order, but never crosswise."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # native code need not have a signature
        return list(inputs.values()), {}
    by_name = [
        name for name, each in parameters.items() if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    ]
    positional = [name for name, each in parameters.items() if each.kind in BY_POSITION]
    only_keywords = [each.kind for each in parameters.values()] == [inspect.Parameter.VAR_KEYWORD]
    if only_keywords or set(inputs) <= set(by_name):
        return [], dict(inputs)
    wanted = positional[: len(inputs)]
    if not is_crosswise(wanted, list(inputs)):
        return list(inputs.values()), {}
    paired = pair_names(wanted, inputs)
    if paired is None:
        raise Misconfigured(
            f"it takes {', '.join(positional)}, and the sample has {', '.join(inputs)}. Name them alike"
        )
    return [inputs[paired[name]] for name in wanted], {}


def flattened(result: Any, key: str | None = None) -> Iterator[Result]:
    """In the order in which they were returned, without those that are None."""
    if dataclasses.is_dataclass(result) and not hasattr(result, "__array__"):
        result = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    if isinstance(result, Mapping):
        for name, item in result.items():
            yield from flattened(item, str(name) if key is None else f"{key}.{name}")
    elif isinstance(result, (list, tuple)) and not _is_table(result):
        for item in result:
            yield from flattened(item)
    elif result is not None:
        yield Result(key, result)


def _is_table(items: Any) -> bool:
    """A list of plain numbers or texts, at any depth, stands for one array."""
    if not isinstance(items, list) or not items:
        return False
    return all(isinstance(item, (int, float, str, np.generic)) or _is_table(item) for item in items)


def as_array(tensor: Any) -> Any:
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
    if hasattr(tensor, "toarray"):  # a sparse matrix
        return tensor.toarray()
    if hasattr(tensor, "asnumpy"):
        return tensor.asnumpy()
    if callable(getattr(tensor, "numpy", None)):
        return np.asarray(tensor.numpy())
    array = np.asarray(tensor)
    if array.dtype == object and not all(isinstance(item, (str, bytes)) for item in array.flat):
        raise Misconfigured(f"it gave a {type(tensor).__name__}, which is no array: numpy.asarray cannot read it")
    return array


def cache_parts(value: Any) -> list[Any] | None:
    """Of a KV cache of transformers; None for anything else."""
    if hasattr(value, "self_attention_cache"):
        return [value.self_attention_cache, value.cross_attention_cache]
    if hasattr(value, "layers") and hasattr(value, "get_seq_length"):
        return [(layer.keys, layer.values) for layer in value.layers]
    if hasattr(value, "to_legacy_cache"):
        return list(value.to_legacy_cache())
    return None
