"""Whether two arrays hold the same values, and which array of one call goes with which of another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gate.judge.graph.refs import dtype_of, is_float, size_of
from gate.judge.numerics.compare import compare
from gate.judge.numerics.tolerance import Rules
from gate.model.plan import Bound, Budget, Tolerance
from gate.worker import values
from gate.worker.protocol import Feed, Ref

AS_FLOAT32: Ref = {"dtype": "float32"}  # Python's floats have more digits than the model gave them


@dataclass(frozen=True)
class Agreement:
    """The app's code chooses its own types and axes of 1, so neither counts."""

    budget: Budget | None = None
    bound: Bound | None = None  # the config's, for every output

    def __call__(self, got: Ref, want: Ref) -> bool:
        ours, theirs = values.load(got), values.load(want)
        if ours is None or theirs is None:
            return ours is theirs
        ours, theirs = np.squeeze(ours), np.squeeze(theirs)
        if not (ours.size or theirs.size):
            return True
        if "O" in (ours.dtype.kind, theirs.dtype.kind) or not {ours.dtype.kind, theirs.dtype.kind} & {"f", "c"}:
            return ours.shape == theirs.shape and bool((ours == theirs).all())
        rules = Rules(Tolerance(every_output=self.bound), self.budget)
        rule = rules.for_output("any" if self.bound else None, [AS_FLOAT32, want])
        return compare(_as_floats(ours), _as_floats(theirs), replace(rule, any_float=True)).ok

    def of_results(self, got: Feed, want: Feed) -> bool:
        return got.keys() == want.keys() and all(self(got[place], want[place]) for place in want)


def _as_floats(array: Any) -> Any:
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


def paired(ours: Feed, theirs: Feed, agrees: Agreement, *, of_any_size: bool) -> dict[str, str]:
    """Each of a session's names to the original's, where it has a counterpart.

    With `of_any_size`, equal names pair whatever the sizes, and so does the one array that is left on each side.
    """

    def has_same_size(one: str, other: str) -> bool:
        return size_of(ours[one]) == size_of(theirs[other])

    def by_name(one: str, other: str) -> bool:
        return one == other and (of_any_size or has_same_size(one, other))

    def by_values(one: str, other: str) -> bool:  # integers are often equal by chance
        return is_float(dtype_of(ours[one])) and by_order(one, other) and agrees(ours[one], theirs[other])

    def by_order(one: str, other: str) -> bool:
        return has_same_size(one, other) and _kind(ours[one]) == _kind(theirs[other])

    ours = {name: ref for name, ref in ours.items() if size_of(ref)}  # an empty cache
    found: dict[str, str] = {}
    for goes_with in (by_name, by_values, by_order):
        _add_pairs(found, ours, theirs, goes_with)
    ours_left = [name for name in ours if name not in found]
    theirs_left = [name for name, ref in theirs.items() if name not in found.values() and size_of(ref) > 1]
    if of_any_size and len(ours_left) == len(theirs_left) == 1:
        found[ours_left[0]] = theirs_left[0]
    return {name: found[name] for name in ours if name in found}


def _add_pairs(
    found: dict[str, str], ours: Mapping[str, Ref], theirs: Mapping[str, Ref], goes_with: Callable[[str, str], bool]
) -> None:
    for one in [name for name in ours if name not in found]:
        free = (name for name in theirs if name not in found.values())
        if (other := next((name for name in free if goes_with(one, name)), None)) is not None:
            found[one] = other


def _kind(ref: Ref) -> str:
    dtype = dtype_of(ref)
    if dtype == "bool" and size_of(ref) == 1:  # a setting, such as `use_cache`
        return "flag"
    return "float" if is_float(dtype) else "text" if dtype == "string" else "integer"
