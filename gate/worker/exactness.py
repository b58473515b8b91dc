"""Which floats no rounding has touched. Every measurement of rounding leaves these as they are."""

from __future__ import annotations

from typing import Any


def is_exact(array: Any) -> Any:
    """True at whole numbers and halves, in an array of numpy or a tensor of torch.

    They are labels, sizes, the ones of a mask, or values that lie on purpose where an op steps.
    """
    return array * 2 == (array * 2).round()
