"""Measure what rounding alone does to the original, by running each op again in float64 beside the real run.

One shadow is exact. The others also nudge every op's inputs, which shows how the op magnifies an error of one ulp.
The nudge is a millionth of an ulp and the response is scaled back up, so that a jump (floor, a comparison) stands
out as absurd and is left out: a jump is not rounding.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_map

from ...exactness import is_exact
from ...recording import Recording
from .recorder import Recorder, tensors_in

SHRINK = 2.0**-20
FLOAT32_EPSILON = 2.0**-23  # the least nudge, since an export may compute a float64 model in float32
CASTS = {"float", "half", "bfloat16"}
SIZE_QUERIES = {"size", "dim", "__len__"}
TENSOR_PROPERTIES = {"T", "mT", "data"}
MEDIAN_SAMPLES = 999  # about so many elements stand for a tensor's typical value


class Shadow(Recorder):
    def __init__(self, model: Any, ops: list[int] | None, wanted: list[int], rounds: int) -> None:
        super().__init__(model, Recording(), None)
        self.ops = None if ops is None else set(ops)
        self.wanted, self.rounds = set(wanted), rounds
        self.generator = torch.Generator().manual_seed(0)
        self.typical = 0.0  # the largest typical value so far: a result may be nothing but the rounding of those
        self.deviations: dict[int, Any] = {}

    def before(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Returns the call's tensors for each turn, or None where it has no shadow."""
        if not self._is_shadowed(func):
            return None
        state = torch.get_rng_state()
        try:
            results = [self._run_wide(func, args, kwargs, turn) for turn in range(1 + self.rounds)]
            is_random = not torch.equal(state, torch.get_rng_state())
        except Exception:  # no float64 kernel: later ops start again from the real value
            return None
        finally:
            torch.set_rng_state(state)
        if is_random:
            return None
        return results

    def _is_shadowed(self, func: Any) -> bool:
        if self.ops is not None and len(self.recording.ops) not in self.ops:
            return False
        name = getattr(func, "__name__", "")
        if name == "__get__":
            return getattr(func.__self__, "__name__", "") in TENSOR_PROPERTIES
        return name not in SIZE_QUERIES

    def _run_wide(self, func: Any, args: Any, kwargs: Any, turn: int) -> list[Any]:
        wide_args, wide_kwargs = tree_map(lambda value: self.widen(value, turn), (args, kwargs))
        if getattr(func, "__name__", "") in CASTS:  # the shadow stays in float64
            return tensors_in(wide_args[0])
        return tensors_in(func(*wide_args, **wide_kwargs))

    def widen(self, value: Any, turn: int) -> Any:
        """An argument in float64: exact in turn 0, and nudged in the later ones."""
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        if not isinstance(value, torch.Tensor):
            return value
        if not value.is_floating_point():
            return value.clone()  # the op may write to it
        live = self.live.get(id(value))
        if live is None:  # a weight, which both sides hold exactly
            return value.to(torch.float64, copy=True)
        start = live.shadows[turn] if live.shadows else value
        wide = start.to(torch.float64, copy=True)
        if turn == 1 and wide.numel():
            self.typical = max(self.typical, _median_magnitude(wide))
        if turn > 0:
            nudge = torch.rand(wide.shape, generator=self.generator, dtype=torch.float64).to(wide.device) * 2 - 1
            ulp = max(torch.finfo(value.dtype).eps, FLOAT32_EPSILON)
            nudge[is_exact(value)] = 0
            wide *= 1 + nudge * (ulp * SHRINK)
        return wide

    def after(self, prepared: Any, returned: list[Any]) -> None:
        if not prepared:
            return
        turns = [result for result in prepared if len(result) == len(returned)]
        for position, real in enumerate(returned):
            live = self.live.get(id(real))
            shadows = [result[position] for result in turns]
            if not (live and shadows and real.is_floating_point()):
                continue
            if any(shadow.shape != real.shape for shadow in shadows):
                continue
            live.shadows = shadows
            if live.index in self.wanted:
                self.deviations[live.index] = _deviation(real, shadows, self.typical)


def _finite(tensor: Any) -> Any:
    return tensor.nan_to_num(0, 0, 0)


def _median_magnitude(tensor: Any) -> float:
    stride = 1 + tensor.numel() // MEDIAN_SAMPLES
    return float(_finite(tensor.flatten()[::stride].abs()).median())


def _deviation(real: Any, shadows: list[Any], typical: float) -> Any:
    exact = shadows[0].double()
    deviation = _finite((real.double() - exact).abs())
    if not real.numel():
        return deviation.cpu().numpy()
    # A response above this is a jump.
    plausible = 8 * deviation.max() + _finite(exact).abs().mean() / 4 + typical / 1000
    for nudged in shadows[1:]:
        response = _finite((nudged - exact).abs() / SHRINK)
        deviation = torch.maximum(deviation, response.masked_fill(response > plausible, 0))
    return deviation.cpu().numpy()
