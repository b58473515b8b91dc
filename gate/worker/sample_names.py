"""Which entries of a sample are inputs. The judge and the sources go by the same rules."""

from __future__ import annotations

from typing import Iterable, Mapping, Sequence, TypeVar

T = TypeVar("T")
LABELS = ("label", "labels")
TARGETS = (*LABELS, "y", "target", "targets")


def unnamed(parts: Iterable[T]) -> dict[str, T]:
    """As `numpy.savez` names them."""
    return {f"arr_{place}": part for place, part in enumerate(parts)}


def is_unnamed(sample: Mapping[str, T]) -> bool:
    return list(sample) == list(unnamed(sample))


def fit(sample: Mapping[str, T], names: Sequence[str]) -> tuple[dict[str, T], list[str]]:
    """The entries that are for inputs of these names, and the keys of the others."""
    if set(names) <= sample.keys():
        extra = [key for key in sample if key not in names]
    elif is_unnamed(sample):
        return dict(zip(names, sample.values())), [f"item {place}" for place in range(len(names), len(sample))]
    else:
        extra = [key for key in sample if key in TARGETS and key not in names]
        if len(sample) - len(extra) < len(names):
            extra = []
    return {key: value for key, value in sample.items() if key not in extra}, extra


def left_out(keys: Sequence[str]) -> str:
    return f"left out of the samples, as no input of the model: {', '.join(keys)}"


def narrowed(dtype: str) -> str:
    return f"the samples' float64 arrays are taken as {dtype}. To keep them, give their dtype under 'inputs'"
