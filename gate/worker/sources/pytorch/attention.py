"""torch's fused attention kernels zero padded positions, and no exporter can translate them."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch

NOTE = (
    "torch's fast path for attention is turned off, as no exporter translates it. With it, the model's own results "
    "may differ at padded positions; torch.backends.mha.set_fastpath_enabled(False) gives what was compared"
)


def has_fast_path(model: Any) -> bool:
    """torch takes it only for attention with the batch first."""
    if not _is_enabled():
        return False
    return any(isinstance(module, torch.nn.MultiheadAttention) and module.batch_first for module in model.modules())


@contextlib.contextmanager
def without_fast_path() -> Iterator[None]:
    if not _is_enabled():
        yield
        return
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(True)


def _is_enabled() -> bool:
    """False in a torch that is too old to have the switch."""
    return hasattr(torch.backends, "mha") and bool(torch.backends.mha.get_fastpath_enabled())
