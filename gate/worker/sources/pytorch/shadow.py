"""Measure what rounding alone does to the original, by running each op again in float64 beside the real run.

One shadow is exact. The others also nudge every op's inputs, which shows how the op magnifies an error of one ulp.
The nudge is a millionth of an ulp and the response is scaled back up, so that a jump (floor, a comparison) stands
out as absurd and is left out: a jump is not rounding.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_map

from ...recording import Recording
from .recorder import Recorder, tensors_in

SHRINK = 2.0**-20
CASTS = {"float", "half", "bfloat16"}


class Shadow(Recorder):
    def __init__(self, model: Any, ops: list[int] | None, wanted: list[int], rounds: int) -> None:
        super().__init__(model, Recording(), None)
        self.ops = None if ops is None else set(ops)
        self.wanted, self.rounds = set(wanted), rounds
        self.generator = torch.Generator().manual_seed(0)
        self.typical = 0.0  # the largest typical value so far: a result may be nothing but the rounding of those
        self.deviations: dict[int, Any] = {}

    def before(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = getattr(func, "__name__", "")
        if (self.ops is not None and len(self.recording.ops) not in self.ops) or name in ("size", "dim", "__len__"):
            return None
        if name == "__get__" and getattr(func.__self__, "__name__", "") not in ("T", "mT", "data"):
            return None
        state = torch.get_rng_state()
        try:
            results = []
            for turn in range(1 + self.rounds):
                wide_args, wide_kwargs = tree_map(lambda value, turn=turn: self.widen(value, turn), (args, kwargs))
                results.append(tensors_in(wide_args[0] if name in CASTS else func(*wide_args, **wide_kwargs)))
            return results if torch.equal(state, torch.get_rng_state()) else None
        except Exception:  # no float64 kernel: later ops start again from the real value
            return None
        finally:
            torch.set_rng_state(state)

    def widen(self, value: Any, turn: int) -> Any:
        if isinstance(value, torch.dtype):
            return torch.float64 if value.is_floating_point else value
        if not isinstance(value, torch.Tensor):
            return value
        if not value.is_floating_point():
            return value.clone()  # the op may write to it
        live = self.live.get(id(value))
        wide = (live.shadows[turn] if live and live.shadows else value).to(torch.float64, copy=True)
        if turn == 1 and live and wide.numel():
            self.typical = max(
                self.typical, float(wide.flatten()[:: 1 + wide.numel() // 999].abs().nan_to_num(0, 0, 0).median())
            )
        if turn and live:
            nudge = torch.rand(wide.shape, generator=self.generator, dtype=torch.float64).to(wide.device) * 2 - 1
            wide *= 1 + nudge * (max(torch.finfo(value.dtype).eps, 2.0**-23) * SHRINK)
        return wide

    def after(self, prepared: Any, returned: list[Any]) -> None:
        for position, real in enumerate(returned if prepared else ()):
            live = self.live.get(id(real))
            shadows = [result[position] for result in prepared if len(result) == len(returned)]
            if live and shadows and real.is_floating_point() and all(s.shape == real.shape for s in shadows):
                live.shadows = shadows
                if live.index in self.wanted:
                    self.deviations[live.index] = _deviation(real, shadows, self.typical)


def _deviation(real: Any, shadows: list[Any], typical: float) -> Any:
    exact = shadows[0].double()
    deviation = (real.double() - exact).abs().nan_to_num(0, 0, 0)
    plausible = 8 * deviation.max() + exact.nan_to_num(0, 0, 0).abs().mean() / 4 + typical / 1000 if real.numel() else 0
    for nudged in shadows[1:]:
        response = ((nudged - exact).abs() / SHRINK).nan_to_num(0, 0, 0)
        deviation = torch.maximum(deviation, response * (response <= plausible))
    return deviation.cpu().numpy()
