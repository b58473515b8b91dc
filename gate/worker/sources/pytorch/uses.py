"""Watch an eager run, and learn how the model uses each input and what it compares its sizes with."""

from __future__ import annotations

import math
import operator
from typing import Any, Callable, NamedTuple

import torch

from ...protocol import InputUse, Uses
from .recorder import tensors_in

COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "gt", "ge", "lt", "le")}
BOUNDING = {"clamp", "clip", "clamp_min", "clamp_max", "minimum", "maximum", "hardtanh"}
WRAPPING = {"remainder", "fmod", "mod"}
FOR_NAN = {"isnan", "nan_to_num", "isfinite", "nanmean", "nansum", "nanmedian"}
HANDS_ON = {"getitem", "max", "min", "amax", "amin", "abs", "sort", "clone", "detach", "contiguous", "as_tensor"}
HANDS_ON |= {"to", "cpu", "type", "type_as", "float", "double", "half", "long", "int", "bool", "byte"}
HANDS_ON |= {"view", "reshape", "unsqueeze", "squeeze", "flatten", "expand", "expand_as", "repeat", "broadcast_to"}
HANDS_ON |= {"transpose", "permute", "t", "unbind", "chunk", "split", "view_as", "repeat_interleave"}
# For a call `f(table, axis, index)`, whether the index must not repeat.
ALONG_AN_AXIS = {"index_select": False, "gather": False, "index_add": False, "scatter_add": False}
ALONG_AN_AXIS.update(scatter_reduce=False, scatter=True, index_copy=True)
TAKE_A_SIZE = {"split", "unfold", "narrow", "tril", "triu"}
MASK_FILL = 1e4  # a factor from here on makes scores vanish in a softmax


class Held(NamedTuple):
    """A tensor that holds `scale * v + offset`, where v are an input's values or the positions along an axis."""

    input: str | None
    positions: int = 0
    scale: float = 1.0
    offset: float = 0.0
    is_flag: bool = False  # it is the result of a comparison, and the formula holds only for v of 0 and 1
    column: int | None = None  # it holds only this one of the input's last axis

    def at(self, value: float) -> float:
        return self.scale * value + self.offset

    def times(self, factor: float) -> Held:
        return self._replace(scale=self.scale * factor, offset=self.offset * factor)

    def plus(self, number: float) -> Held:
        return self._replace(offset=self.offset + number)


ARITHMETIC: dict[str, Callable[[Held, float], Held]] = {
    "add": Held.plus,
    "radd": Held.plus,
    "sub": lambda held, number: held.plus(-number),
    "rsub": lambda held, number: held.times(-1).plus(number),
    "mul": Held.times,
    "rmul": Held.times,
    "div": lambda held, number: held.times(1 / number),
    "truediv": lambda held, number: held.times(1 / number),
}


class _Telling:
    """A number that tells what it is compared with, or divided by."""

    tell: Callable[[float], None]


class WatchedInt(_Telling, int):
    __hash__ = int.__hash__


class WatchedFloat(_Telling, float):
    __hash__ = float.__hash__


def _telling(kind: type, name: str) -> Callable[[_Telling, Any], Any]:
    def method(self: _Telling, other: Any) -> Any:
        if type(other) in (int, float) and math.isfinite(other):
            self.tell(other)
        return getattr(kind, name)(self, other)

    return method


for _name in (*COMPARISONS, "mod", "floordiv", "truediv"):
    setattr(WatchedInt, f"__{_name}__", _telling(int, f"__{_name}__"))
    setattr(WatchedFloat, f"__{_name}__", _telling(float, f"__{_name}__"))


def _watched(number: float, tell: Callable[[float], None]) -> Any:
    watched = WatchedInt(number) if isinstance(number, int) else WatchedFloat(number)
    watched.tell = tell
    return watched


class UseWatcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, inputs: dict[str, Any], *, follows_numbers: bool) -> None:
        """With `follows_numbers`, the model gets numbers of our own types, which it may keep in a cache."""
        super().__init__()
        self.found: Uses = {"inputs": {name: {} for name in inputs}, "limits": [], "bounds": []}
        self._follows_numbers = follows_numbers
        self._inputs = inputs
        self._held = {id(tensor): Held(name) for name, tensor in inputs.items()}
        # For a tensor, the inputs that it was computed from with no learned layer between.
        self._raw = {id(tensor): {name} for name, tensor in inputs.items() if tensor.is_floating_point()}
        self._alive = list(inputs.values())  # so that no id is reused

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        called = getattr(func, "__name__", "")
        name = called.strip("_")
        # Before the call, which may reject the very values that these notes will mend.
        if args:
            self._note_indices(name, args, kwargs)
            self._note_masks(name, args, kwargs)
            self._note_values(name, args, kwargs)
            self._note_pieces(name, args, kwargs)
        result = func(*args, **kwargs)
        self._hand_on(name, args, result)
        self._follow_raw(tensors_in([args, kwargs]), result)
        return self._as_watched(called, args, result) if self._follows_numbers else result

    def _of(self, value: Any) -> Held | None:
        return self._held.get(id(value))

    def _use(self, value: Any) -> InputUse:
        """That of the input whose values the tensor holds. Any other tensor gets one that is not kept."""
        held = self._of(value)
        if held is None or held.input is None:
            return {}
        return self.found["inputs"][held.input]

    def _hand_on(self, name: str, args: Any, result: Any) -> None:
        made = tensors_in(result)[: 1 if name in ("max", "min", "sort") else None]  # the others are positions
        if not made:
            return
        held = Held(None, made[0].numel()) if name == "arange" else self._after(name, args)
        for tensor in made:
            if held is None:
                self._held.pop(id(tensor), None)  # it may have been written in place
            else:
                self._held[id(tensor)] = held
                self._alive.append(tensor)

    def _follow_raw(self, given: list[Any], result: Any) -> None:
        names = {name for tensor in given for name in self._raw.get(id(tensor), ())}
        is_learned = any(isinstance(tensor, torch.nn.Parameter) for tensor in given)
        for tensor in tensors_in(result):  # each new tensor passes here, so an id that is used again is set anew
            self._raw[id(tensor)] = set() if is_learned else names

    def _after(self, name: str, args: Any) -> Held | None:
        held = self._of(args[0]) if args else None
        if held is None:
            return None
        if name == "getitem" and held.input and args[0] is self._inputs[held.input]:
            return held._replace(column=_column(args[0], args[1]))
        if name in HANDS_ON | BOUNDING | WRAPPING:
            return held
        if name in ("invert", "logical_not"):
            return held.times(-1).plus(1)._replace(is_flag=True)
        other = args[1] if len(args) > 1 else None
        if name in ("add", "sub") and (positions := self._of(other)) and positions.input is None:
            return held
        number = None if self._of(other) else _number(other)
        if number is None:
            return None
        if name in COMPARISONS:
            low, high = (float(COMPARISONS[name](held.at(value), number)) for value in (0, 1))
            return held._replace(scale=high - low, offset=low, is_flag=True)
        if name in ARITHMETIC and number:
            return ARITHMETIC[name](held, number)
        return None

    def _note_indices(self, name: str, args: Any, kwargs: Any) -> None:
        if name in ("embedding", "embedding_bag") and len(args) > 1:
            index, table = sorted(args[:2], key=lambda tensor: tensor.is_floating_point())  # torch has both orders
            self._note_index(index, table, 0)
            offsets = self._use(kwargs.get("offsets", args[2] if len(args) > 2 else None))
            if name == "embedding_bag" and index.dim() == 1:
                offsets["offsets_into"] = index.numel()
                offsets["has_last_offset"] = bool(kwargs.get("include_last_offset"))
        elif name in ALONG_AN_AXIS and len(args) > 2 and type(args[1]) is int:
            self._note_index(args[2], args[0], args[1], must_differ=ALONG_AN_AXIS[name])
        elif name in ("getitem", "setitem"):
            for axis, part in _indexed_axes(args[0], args[1]):
                self._note_index(part, args[0], axis, must_differ=name == "setitem")
        elif name == "one_hot" and (classes := kwargs.get("num_classes", args[-1])) and type(classes) is int:
            self._note_rows(args[0], classes)
        elif name == "pack_padded_sequence" and len(args) > 2:
            self._use(args[1])["lengths_of"] = int(args[0].shape[1 if args[2] else 0])
        elif name in ("lt", "ge", "gt", "le") and len(args) > 1:
            positions, lengths = args[:2] if name in ("lt", "ge") else args[1::-1]
            if (held := self._of(positions)) and held.input is None:
                self._use(lengths)["lengths_of"] = held.positions

    def _note_index(self, index: Any, table: Any, axis: int, *, must_differ: bool = False) -> None:
        if self._of(index) is None or index.dtype == torch.bool or not -table.dim() <= axis < table.dim():
            return
        self._note_rows(index, int(table.shape[axis]))
        use = self._use(index)
        if "rows" not in use:
            return
        use["is_of_weights"] = use.get("is_of_weights", False) or isinstance(table, torch.nn.Parameter)
        use["must_differ"] = use.get("must_differ", False) or must_differ

    def _note_rows(self, index: Any, rows: int) -> None:
        held, use = self._of(index), self._use(index)
        if held and held.scale == 1 and not held.is_flag and rows > held.offset >= 0:
            rows -= int(held.offset)
            use["rows"] = min(rows, use.get("rows", rows))
            if held.column is not None:
                use.setdefault("rows_by_column", []).append([held.column, rows])

    def _note_masks(self, name: str, args: Any, kwargs: Any) -> None:
        if name == "masked_fill" and len(args) > 1:
            fill = _number(kwargs.get("value", args[-1]))
            self._note_mask(args[1], hides_where=True, is_for_scores=fill is None or fill <= -MASK_FILL)
        elif name == "scaled_dot_product_attention":
            mask = kwargs.get("attn_mask", args[3] if len(args) > 3 else None)
            self._note_mask(mask, hides_where=False, is_for_scores=True)
        elif name == "multi_head_attention_forward":
            self._note_mask(kwargs.get("key_padding_mask"), hides_where=True, is_for_scores=True)
        elif name in ("mul", "rmul") and len(args) > 1:
            for mask, other in (args[:2], args[1::-1]):
                factor = _number(other)
                if factor is not None and abs(factor) >= MASK_FILL:
                    self._note_mask(mask, hides_where=True, is_for_scores=True)
                elif factor is None and isinstance(other, torch.Tensor) and other.is_floating_point():
                    self._note_mask(mask, hides_where=False, is_for_scores=False)

    def _note_mask(self, mask: Any, *, hides_where: bool, is_for_scores: bool) -> None:
        held, use = self._of(mask), self._use(mask)
        if held is None or {held.at(0), held.at(1)} != {0, 1}:
            return
        use.setdefault("mask_keeps", int(bool(held.at(1)) != hides_where))
        use["masks_scores"] = use.get("masks_scores", False) or is_for_scores

    def _note_values(self, name: str, args: Any, kwargs: Any) -> None:
        if name in FOR_NAN or (name == "ne" and args[0] is args[-1]):
            for each in self._raw.get(id(args[0]), ()):  # further in, such a test only guards against an overflow
                self.found["inputs"][each]["takes_nan"] = True
        if name not in {*COMPARISONS, *BOUNDING, *WRAPPING}:
            return
        held = self._of(args[0])
        for number in map(_number, [*args[1:], *kwargs.values()]):
            if number is not None and held is not None:
                self._note_compared(held, number)
            elif number and name in BOUNDING and self._follows_numbers:
                self._note_bound(args[0], number)

    def _note_compared(self, held: Held, number: float) -> None:
        if held.is_flag or not held.scale:
            return
        number = (number - held.offset) / held.scale
        if held.input is None:
            self._note_limit(held.positions, abs(number))
        else:
            self.found["inputs"][held.input].setdefault("compared", []).append(number)

    def _note_bound(self, tensor: Any, bound: float) -> None:
        if isinstance(tensor, torch.Tensor) and tensor.is_floating_point() and tensor.numel():
            largest = float(tensor.detach().abs().max())
            if 0 < largest < abs(bound):
                self.found["bounds"].append([bound, largest])

    def _note_pieces(self, name: str, args: Any, kwargs: Any) -> None:
        """A piece, a diagonal or the end of a slice that lies past the tensor does nothing until the tensor grows."""
        if name not in (*TAKE_A_SIZE, "getitem") or not isinstance(args[0], torch.Tensor):
            return
        numbers = [*args[1:], *kwargs.values()]
        if name == "getitem":
            parts = args[1] if isinstance(args[1], tuple) else args[1:]
            numbers = [end for part in parts if isinstance(part, slice) for end in (part.start, part.stop)]
        for number in (abs(each) for each in numbers if type(each) is int):
            for size in args[0].shape:
                if number > size:
                    self._note_limit(size, number)

    def _note_limit(self, size: int, limit: float) -> None:
        entry = [int(size), int(limit)]
        if entry not in self.found["limits"]:
            self.found["limits"].append(entry)

    def _as_watched(self, called: str, args: Any, result: Any) -> Any:
        """Sizes, and numbers that Python reads from an input, go on to tell what they are compared with."""
        if isinstance(result, torch.Size):
            return torch.Size([self._watched_size(size) for size in result])
        if called == "size" and type(result) is int:
            return self._watched_size(result)
        held = self._of(args[0]) if args else None
        if held and called == "item" and type(result) in (int, float):
            return _watched(result, lambda number: self._note_compared(held, number))
        return result

    def _watched_size(self, size: int) -> Any:
        return _watched(size, lambda limit: self._note_limit(size, limit))


def _number(value: Any) -> float | None:
    """Of a finite Python number, or of a tensor without axes."""
    if isinstance(value, torch.Tensor) and not value.dim() and not value.is_complex() and not value.is_meta:
        value = value.item()
    if isinstance(value, (int, float)) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    return None


def _column(tensor: Any, index: Any) -> int | None:
    """Of a subscript such as `[:, 3]`."""
    if not (isinstance(index, tuple) and len(index) == tensor.dim() == 2 and type(index[1]) is int):
        return None
    return int(index[1] % tensor.shape[1])


def _indexed_axes(table: Any, index: Any) -> list[tuple[int, Any]]:
    """The tensors in a subscript, each with the axis that it indexes."""
    parts = [part for part in (index if isinstance(index, tuple) else (index,)) if part is not None]
    ellipsis = next((place for place, part in enumerate(parts) if part is ...), len(parts))
    axes = [place if place < ellipsis else place - len(parts) for place in range(len(parts))]
    return [(axis, part) for axis, part in zip(axes, parts) if isinstance(part, torch.Tensor)]
