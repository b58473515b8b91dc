"""Infer each input's kind, from how the original uses it and from an example. Its name is only a hint."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.graph.refs import Shape, is_float, is_integer
from gate.judge.inputs import kinds
from gate.judge.inputs.kinds import Extent, Kind, Side
from gate.model.plan import Input
from gate.worker.protocol import InputUse

POSITIONS = re.compile(r"(position_ids|pos_ids|positions|cache_position)$")
LENGTHS = re.compile(r"(lengths?|lens?)$")
FOR_ATTENTION = re.compile(r"attention|attn|pad")
SIGNALS = ("uint8", "int8", "int16")  # the types of pixels and of sound
BOTH: tuple[Side, ...] = ("right", "left")


@dataclass(frozen=True)
class Evidence:
    """What is known of a model's inputs."""

    inputs: Mapping[str, Input]
    shapes: Mapping[str, Shape]  # on which `uses` were seen
    uses: Mapping[str, InputUse]
    examples: Mapping[str, Any]  # by input, where there is an example or a real sample

    def extent(self, size: int, *, besides: str, only_dynamic: bool = False) -> Extent | None:
        """An axis of another input that has this size. Dynamic ones come first, and of those the inner ones."""
        found = []
        for name, spec in self.inputs.items():
            for position, (axis, own) in enumerate(zip(spec.shape, self.shapes[name], strict=False)):
                is_dynamic = isinstance(axis, str)
                if name != besides and own == size and (is_dynamic or not only_dynamic):
                    found.append((not is_dynamic, position == 0, Extent(size, name, position)))
        return min(found, key=lambda each: each[:2])[-1] if found else None


def kind_of(name: str, evidence: Evidence) -> Kind:
    spec, use, example = evidence.inputs[name], evidence.uses.get(name, {}), evidence.examples.get(name)
    if name in evidence.examples and not (isinstance(example, np.ndarray) and example.dtype.kind not in "Oc"):
        return kinds.AS_DECLARED if spec.values or spec.value is not None else kinds.Kept(example)
    if spec.value is not None or spec.dtype == "string":
        return kinds.AS_DECLARED
    if mask := _as_mask(name, evidence):
        return mask
    if is_integer(spec.dtype) and (offsets := _as_offsets(name, evidence)):
        return offsets
    if spec.range or spec.values:
        return kinds.AS_DECLARED
    if is_integer(spec.dtype):
        return _of_integers(name, spec, use, evidence)
    if example is None:
        return kinds.AS_DECLARED
    return kinds.Flags() if spec.dtype == "bool" else _of_floats(spec, example)


def _of_floats(spec: Input, example: np.ndarray) -> Kind:
    numbers = example if example.dtype.kind == "f" else example.astype(np.float32)
    if not numbers.size:
        return kinds.FloatsLike(numbers)
    finite = numbers[np.isfinite(numbers)]
    low, high = numbers.min(), numbers.max()
    has_two_values = bool(((numbers == low) | (numbers == high)).all())
    is_added_mask = has_two_values and low <= -thresholds.MASK_FILL
    if is_added_mask or not finite.size:
        return kinds.Kept(example)
    if all(axis == 1 for axis in spec.shape):
        return kinds.Setting(float(low))
    if has_two_values and (low, high) == (0, 1):
        return kinds.Flags()
    return kinds.FloatsLike(np.where(np.isfinite(numbers), numbers, finite[0]))


def _of_integers(name: str, spec: Input, use: InputUse, evidence: Evidence) -> Kind:
    example = evidence.examples.get(name)
    if positions := _as_positions(name, evidence):
        return positions
    if "rows_by_column" in use and isinstance(spec.shape[-1], int) and not use.get("must_differ"):
        rows = [[own for column, own in use["rows_by_column"] if column == each] for each in range(spec.shape[-1])]
        return kinds.Between(0, tuple(min(each, default=use["rows"]) - 1 for each in rows))
    if "rows" in use:
        tied = None if use.get("is_of_weights") else evidence.extent(use["rows"], besides=name, only_dynamic=True)
        if use.get("must_differ"):
            return kinds.PlacesToWrite(tied or Extent(use["rows"]))
        return kinds.IndexIntoInput(tied) if tied else kinds.Index(Extent(use["rows"]))
    if lengths := _as_lengths(name, evidence):
        return lengths
    if spec.dtype in SIGNALS and (len(spec.shape) > 1 or math.prod(evidence.shapes[name]) > kinds.FEW_NUMBERS):
        return kinds.Between(int(np.iinfo(spec.dtype).min), (int(np.iinfo(spec.dtype).max),))
    if example is None:
        return kinds.AS_DECLARED
    is_sorted = example.size > kinds.FEW_NUMBERS and example.max() > example.min() and _ascends(example)
    return kinds.Kept(example) if is_sorted else kinds.IntegersLike(example)


def _ascends(array: np.ndarray) -> bool:
    return bool((np.diff(array.astype(np.int64)) >= 0).all())


def _as_positions(name: str, evidence: Evidence) -> Kind | None:
    example, is_named = evidence.examples.get(name), bool(POSITIONS.search(name.lower()))
    if example is None or not example.size:
        return kinds.Positions(Extent(0)) if is_named else None
    steps = np.diff(np.atleast_1d(example).astype(np.int64))
    counts_up = bool((steps == 1).all())
    is_an_index = evidence.uses.get(name, {}).get("is_of_weights")  # people also take `arange` for made-up ids
    if not (counts_up or not example.any() if is_named else counts_up and steps.shape[-1] > 1 and not is_an_index):
        return None
    start = int(example.flat[0])
    own_axes = evidence.inputs[name].shape
    past = evidence.extent(start, besides=name, only_dynamic=True)
    if past and past.input and past.position and evidence.inputs[past.input].shape[past.position] not in own_axes:
        return kinds.Positions(past)
    return kinds.Positions(Extent(start))


def _as_offsets(name: str, evidence: Evidence) -> Kind | None:
    use, example = evidence.uses.get(name, {}), evidence.examples.get(name)
    if "offsets_into" in use:
        total = use["offsets_into"]
        return kinds.Offsets(evidence.extent(total, besides=name) or Extent(total), use.get("has_last_offset", False))
    if example is None or example.ndim != 1 or len(example) < 2 or example[0] or "rows" in use:
        return None
    is_cumulative = _ascends(example) and example[-1] >= len(example)
    extent = evidence.extent(int(example[-1]), besides=name) if is_cumulative else None
    return kinds.Offsets(extent, has_last=True) if extent else None


def _as_lengths(name: str, evidence: Evidence) -> Kind | None:
    use, example, shape = evidence.uses.get(name, {}), evidence.examples.get(name), evidence.shapes[name]
    if any(size != 1 for size in shape[1:]):
        return None
    if "lengths_of" in use and (extent := evidence.extent(use["lengths_of"], besides=name)):
        return kinds.Lengths(extent)
    is_named = bool(LENGTHS.search(name.lower()))
    if example is not None and example.size:
        extent = evidence.extent(int(example.max()), besides=name, only_dynamic=not is_named)
        if extent and extent.position:
            return kinds.Lengths(extent)
    if not is_named:
        return None
    for other, spec in evidence.inputs.items():
        inner = [position for position, axis in enumerate(spec.shape) if position and isinstance(axis, str)]
        if other != name and len(inner) == 1:
            return kinds.Lengths(Extent(evidence.shapes[other][inner[0]], other, inner[0]))
    return None


def _as_mask(name: str, evidence: Evidence) -> Kind | None:
    spec, use, example = evidence.inputs[name], evidence.uses.get(name, {}), evidence.examples.get(name)
    if not _is_mask(name, evidence):
        return None
    hint = name.lower()
    keeps = 1 if "attention_mask" in hint else use.get("mask_keeps", int("pad" not in hint))
    has_rows = len(spec.shape) > 1 and sum(axis != 1 for axis in spec.shape[1:]) == 1
    if not has_rows:
        has_a_structure = example is not None and example.ndim > 1 and example.any() and not example.all()
        return kinds.Kept(example) if has_a_structure else kinds.Flags(keeps)
    is_for_attention = use.get("masks_scores", False) or bool(FOR_ATTENTION.search(hint))
    mask = kinds.Padding(keeps, BOTH if spec.padding in (None, "both") else (spec.padding,), is_for_attention)
    has_holes = example is not None and not spec.padding and padded_sides(mask.kept(example)) is None
    return kinds.Flags(keeps) if has_holes else mask


def _is_mask(name: str, evidence: Evidence) -> bool:
    spec, use, example = evidence.inputs[name], evidence.uses.get(name, {}), evidence.examples.get(name)
    if spec.padding:
        return True
    pool = spec.values or spec.range
    if (pool and set(pool) != {0, 1}) or (example is not None and not np.isin(example, (0, 1)).all()):
        return False
    is_open_float = is_float(spec.dtype) and not pool
    if "mask" in name.lower():  # float zeros may as well be added to the scores
        return not is_open_float or (example is not None and (bool(example.any()) or "mask_keeps" in use))
    if "mask_keeps" not in use or "rows" in use or len(spec.shape) < 2:
        return False
    if not is_float(spec.dtype):
        return True
    # Floats of 0 and 1 may be a dummy for any data, unless they lie over the sequences of another input.
    shape = evidence.shapes[name]
    others = [other for other, own in evidence.shapes.items() if other != name and own[: len(shape)] == shape]
    is_over_sequences = any(len(evidence.shapes[each]) > len(shape) or _has_ids(evidence, each) for each in others)
    return is_over_sequences and (example is not None or bool(spec.values))


def _has_ids(evidence: Evidence, name: str) -> bool:
    return is_integer(evidence.inputs[name].dtype)


def padded_sides(kept: np.ndarray) -> set[Side] | None:
    """Those on which some row is padded. None where a row has a hole. A row that is hidden whole is a dummy."""
    sides: set[Side] = set()
    for row in kept[kept.any(axis=1)]:
        places = np.flatnonzero(row)
        if places[-1] - places[0] >= len(places):
            return None
        if places[0]:
            sides.add("left")
        if places[-1] < len(row) - 1:
            sides.add("right")
    return sides
