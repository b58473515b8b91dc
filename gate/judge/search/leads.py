"""Samples that the original and the file give away: at their limits on sizes, at their constants, and with gaps."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from gate.judge.graph.refs import is_float, is_integer
from gate.judge.inputs import kinds
from gate.judge.inputs.kinds import Described
from gate.judge.inputs.recipes import Recipe, is_free
from gate.judge.inputs.sizes import Sizes
from gate.worker.protocol import InputUse, Uses

LEAST_LIMIT, MOST_LIMIT = 3, 1 << 20  # smaller numbers are ranks and axes, and larger ones mean "no end"
WIDE_WINDOW = 64
MOST_IDS = 4096
PAST_A_BOUND = 3  # times the scale at which the largest value would just reach it
REACHED_ANYWAY = 30  # a scale that the general samples have
GAPS = 0.3  # of the values
Inputs = Mapping[str, Described]


def joined(several: Sequence[Uses]) -> Uses:
    """Of the original and of the file. An export that has dropped an op keeps no trace of its numbers."""
    inputs: dict[str, InputUse] = {}
    for uses in several:
        for name, use in uses["inputs"].items():
            known = inputs.setdefault(name, {})
            known["compared"] = [*known.get("compared", ()), *use.get("compared", ())]
            known["takes_nan"] = known.get("takes_nan", False) or use.get("takes_nan", False)
            if use.get("is_of_weights"):
                known.setdefault("rows", use["rows"])  # the original's, where the file's table has been cut
    limits = [limit for uses in several for limit in uses["limits"]]
    return {"inputs": inputs, "limits": limits, "bounds": [bound for uses in several for bound in uses["bounds"]]}


def sizes_around(limits: Iterable[int]) -> dict[int, int]:
    """Each size to try, to its limit. Past it comes first, as the export was made below it.

    Just past a window, one position among thousands is lost, which may not show. So a size well past it follows.
    """
    usable = sorted(limit for limit in set(limits) if LEAST_LIMIT <= limit <= MOST_LIMIT)
    found = {limit + 1: limit for limit in usable}
    found |= {limit + limit // 4: limit for limit in usable if limit >= WIDE_WINDOW}
    return found | {limit + step: limit for step in (0, -1) for limit in usable if limit + step not in found}


def spanning(inputs: Inputs, uses: Uses, sizes: Sizes, seed: int) -> Iterator[Recipe]:
    """For integers that the config leaves open: all of the table that they index, or of their 8 bits."""
    arrays = {}
    for name, spec in inputs.items():
        if not is_free(spec) or spec.range or is_float(spec.dtype):
            continue
        if isinstance(spec.kind, kinds.Between):
            arrays[name] = np.stack([_spread(spec.kind.low, high, seed) for high in spec.kind.highs], axis=1)
        elif rows := uses["inputs"].get(name, {}).get("rows"):
            arrays[name] = _spread(0, rows - 1, seed)
        elif spec.dtype in ("uint8", "int8"):
            arrays[name] = _spread(int(np.iinfo(spec.dtype).min), int(np.iinfo(spec.dtype).max), seed)
    if arrays:
        yield Recipe(sizes, arrays=arrays, about=f"the whole span of {', '.join(arrays)}")


def _spread(low: int, high: int, seed: int) -> np.ndarray:
    """Both ends come first, so that the smallest sample has them too."""
    return np.concatenate([[high, low], np.random.default_rng(seed).integers(low, high, MOST_IDS, endpoint=True)])


def at_constants(inputs: Inputs, uses: Uses, sizes: Sizes) -> Iterator[Recipe]:
    for name, spec in inputs.items():
        if not is_free(spec):
            continue
        is_whole = is_integer(spec.dtype)
        numbers = [number for number in uses["inputs"].get(name, {}).get("compared", ()) if math.isfinite(number)]
        for number in dict.fromkeys(math.floor(number) if is_whole else number for number in numbers):
            step = 1 if is_whole else max(abs(number) / 2, 1)
            near = [each for each in (number, number + step, number - step) if _is_allowed(each, spec)]
            if is_whole and number >= 0 and spec.kind is not kinds.AS_DECLARED:  # nothing says that it has a sign
                near = [each for each in near if each >= 0]
            for each in near:
                yield Recipe(sizes, arrays={name: each}, about=f"{name} at {each:g}")
            if len(near) > 1 and any(axis != 1 for axis in spec.shape):
                yield Recipe(sizes, arrays={name: np.array(near)}, about=f"{name} around {number:g}")


def _is_allowed(number: float, spec: Described) -> bool:
    if spec.range:
        return bool(spec.range[0] <= number <= spec.range[1])
    if is_float(spec.dtype):
        return abs(number) <= MOST_LIMIT
    return max(np.iinfo(spec.dtype).min, -MOST_LIMIT) <= number <= min(np.iinfo(spec.dtype).max, MOST_LIMIT)


def with_gaps(inputs: Inputs, uses: Uses, sizes: Sizes) -> Iterator[Recipe]:
    """NaN in each input that is tested for it."""
    for name, spec in inputs.items():
        if is_free(spec) and is_float(spec.dtype) and uses["inputs"].get(name, {}).get("takes_nan"):
            yield Recipe(sizes, only=name, gaps=GAPS, about=f"NaN in {name}")


def past_lost_bounds(inputs: Inputs, uses: Uses, in_file: Iterable[float], sizes: Sizes) -> Iterator[Recipe]:
    """Values large enough to reach each bound inside the original that the file has no number for."""
    if not any(is_free(spec) and is_float(spec.dtype) and not spec.range for spec in inputs.values()):
        return
    known = list(in_file)
    for bound, largest in uses["bounds"]:
        scale = PAST_A_BOUND * abs(bound) / largest
        if REACHED_ANYWAY < scale <= MOST_LIMIT and not np.isclose(known, abs(bound)).any():
            known.append(abs(bound))
            yield Recipe(sizes, "normal", float(f"{scale:.2g}"))
