"""How large a generated sample is, and how large it may be."""

import math
from collections.abc import Mapping

from gate.model.plan import Input

BYTES = {"bool": 1, "string": 8, "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}
BYTES |= {f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)}
SAMPLE_BYTES = 1 << 30  # docs/config.md lists it among the limits


def sample_bytes(inputs: Mapping[str, Input], sizes: Mapping[str, int]) -> int:
    """An axis without a size counts as 1, and so does an empty one."""
    total = 0
    for spec in inputs.values():
        elements = math.prod(max(1, _size(axis, sizes)) for axis in spec.shape)
        total += BYTES.get(spec.dtype, 1) * elements
    return total


def check_sample_size(inputs: Mapping[str, Input], sizes: Mapping[str, int]) -> None:
    """Raises ValueError past the limit."""
    total = sample_bytes(inputs, sizes)
    if total > SAMPLE_BYTES:
        raise ValueError(
            f"one generated sample would take {total:,} bytes, past the limit of {SAMPLE_BYTES:,}. "
            "Use smaller sizes, or give 'samples'."
        )


def _size(axis: int | str, sizes: Mapping[str, int]) -> int:
    if isinstance(axis, str):
        return sizes.get(axis, 1)
    return axis
