"""torch's fused attention kernels zero padded positions, and no exporter can translate them."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Iterator

import torch

ATTENTION_MODULES = ("torch.nn.modules.activation", "torch.nn.modules.transformer")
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
    if not _has_switch():
        with _as_if_overridden():
            yield
        return
    if not _is_enabled():
        yield
        return
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(True)


def _is_enabled() -> bool:
    return not _has_switch() or bool(torch.backends.mha.get_fastpath_enabled())


def _has_switch() -> bool:
    return hasattr(torch.backends, "mha")


@contextlib.contextmanager
def _as_if_overridden() -> Iterator[None]:
    """Before the switch, these modules left the fast path only for tensors that override torch's functions."""
    real = torch.overrides.has_torch_function

    def has_torch_function(tensors: Any) -> bool:
        return sys._getframe(1).f_globals.get("__name__") in ATTENTION_MODULES or bool(real(tensors))

    torch.overrides.has_torch_function = has_torch_function
    try:
        yield
    finally:
        torch.overrides.has_torch_function = real
