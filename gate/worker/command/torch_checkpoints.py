"""Remember the weights that a lenient `load_state_dict` has missed. This is imported while torch still is."""

from __future__ import annotations

import functools
import hashlib
import sys
import weakref
from typing import Any, Iterator, NamedTuple

from .. import frames
from .messages import MissedWeight, Settings


class _Miss(NamedTuple):
    tensor: weakref.ref[Any]
    shape: tuple[int, ...]
    digest: bytes
    is_constant: bool  # as a norm's ones, which any other model has too
    about: MissedWeight


_misses: list[_Miss] = []


def catch(module: Any, settings: Settings) -> None:
    load = module.Module.load_state_dict

    @functools.wraps(load)
    def load_state_dict(self: Any, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        result = load(self, state_dict, *args, **kwargs)
        if _misses or (result.missing_keys and result.unexpected_keys):
            from . import visit  # which imports numpy

            with visit.contained(settings):
                _note_load(self, state_dict, result.missing_keys, result.unexpected_keys)
        return result

    module.Module.load_state_dict = load_state_dict


def still_missed(model: Any) -> Iterator[tuple[Any, MissedWeight]]:
    """The model's tensors that are as such a load left them. It may be a copy of the model that was loaded."""
    shapes = {miss.shape for miss in _misses}
    for name, tensor in _weights(model).items() if shapes else ():
        if tuple(tensor.shape) not in shapes:
            continue
        digest = _digest(tensor)
        for miss in _misses:
            if miss.digest == digest and (miss.tensor() is tensor or not miss.is_constant):
                yield tensor, {**miss.about, "name": name}
                break


def _note_load(model: Any, checkpoint: Any, missing: list[str], unexpected: list[str]) -> None:
    weights = _weights(model)
    loaded = {id(tensor) for name, tensor in weights.items() if name in checkpoint}
    _misses[:] = [miss for miss in _misses if id(miss.tensor()) not in loaded]
    unused = {key: checkpoint[key] for key in unexpected if key in checkpoint and _holds_floats(checkpoint[key])}
    unused_digests = {_digest(tensor) for tensor in unused.values()} if missing else set()
    place = frames.innermost_anywhere(frames.calling(sys._getframe()))
    for name in missing:
        tensor = weights.get(name)
        if tensor is None or id(tensor) in loaded:  # it may be tied to one that was loaded
            continue
        alike = [key for key, other in unused.items() if other.shape == tensor.shape]
        if not alike or (digest := _digest(tensor)) in unused_digests:
            continue
        key = next((key for key in alike if key.endswith(name) or name.endswith(key)), alike[0])
        about: MissedWeight = {"name": name, "unused": key, "source": frames.op_at("load_state_dict", place)}
        is_constant = bool(tensor.min() == tensor.max())
        _misses.append(_Miss(weakref.ref(tensor), tuple(tensor.shape), digest, is_constant, about))


def _weights(model: Any) -> dict[str, Any]:
    named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
    return {name: tensor for name, tensor in named if _holds_floats(tensor)}


def _holds_floats(value: Any) -> bool:
    torch = sys.modules["torch"]
    if type(value) not in (torch.Tensor, torch.nn.Parameter):  # such as a lazy or a sharded one
        return False
    return bool(value.is_floating_point() and value.layout == torch.strided and value.numel() and not value.is_meta)


def _digest(tensor: Any) -> bytes:
    floats = tensor.detach().cpu().float().contiguous().numpy()
    return hashlib.sha256(floats.reshape(-1).data).digest()
