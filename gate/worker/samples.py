"""What a `samples` callable returns, as a list of mappings."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Callable, Protocol, runtime_checkable

import numpy as np

from . import sample_names
from .failures import Misconfigured
from .protocol import Feed, Json

MOST_BATCHES = 8  # of a DataLoader, which may hold a whole training set
WANTED = "a dict of arrays, an array, a tuple, a DataFrame, a list of these, or a DataLoader"


@runtime_checkable
class TakesArguments(Protocol):
    """A source whose model takes more than arrays: nests of them, and constants."""

    def set_constants(self, constants: Json) -> None: ...

    def feeds(self, samples: list[Json], names: list[str], notes: list[str], *, are_batches: bool) -> list[Feed]:
        """Flat, with dotted names. `names` are those of the inputs, where they are known."""


def listed(made: Any, reference: str, notes: list[str], conform: Callable[[Any], Any]) -> list[dict[str, Any]]:
    """`conform` is the source's, and sees each sample as the user gave it."""
    if is_loader(made):
        batches = list(itertools.islice(made, MOST_BATCHES + 1))
        if len(batches) > MOST_BATCHES:
            notes.append(f"the samples are the first {MOST_BATCHES} batches of the DataLoader")
        made = batches[:MOST_BATCHES]
    elif _is_one_sample(made):
        made = [made]
    return [_mapping(conform(sample), reference) for sample in list(made)]


def is_loader(made: Any) -> bool:
    return hasattr(made, "dataset") and hasattr(made, "batch_size")


def _is_one_sample(made: Any) -> bool:
    if isinstance(made, tuple):
        return not all(hasattr(item, "items") for item in made)
    return hasattr(made, "items") or hasattr(made, "shape") or isinstance(made, str) or not isinstance(made, Iterable)


def _mapping(sample: Any, reference: str) -> dict[str, Any]:
    if hasattr(sample, "columns"):
        return {str(name): np.asarray(sample[name]).reshape(-1, 1) for name in sample.columns}
    if hasattr(sample, "shape") and not isinstance(sample, Mapping):
        return sample_names.unnamed([sample])
    if hasattr(sample, "items"):
        return {str(name): value for name, value in sample.items()}
    if not isinstance(sample, (list, tuple)):
        raise Misconfigured(f"{reference} must return {WANTED}, but gave a {type(sample).__name__}")
    if sample and hasattr(sample[0], "columns"):  # rows, and their labels
        return _mapping(sample[0], reference)
    return sample_names.unnamed(sample)


def as_array(value: Any) -> Any:
    """For a model that takes nothing but arrays."""
    if hasattr(value, "detach"):
        return value.detach().cpu().numpy()
    if isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        return value  # a sequence input
    if value is None:
        return None
    if hasattr(value, "asnumpy"):
        return value.asnumpy()
    if hasattr(value, "toarray"):  # a sparse matrix
        return value.toarray()
    return np.asarray(value)
