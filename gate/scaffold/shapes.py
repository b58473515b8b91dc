"""Guess an input from the layers that it goes through. What cannot be told is left as a blank to fill in."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gate.scaffold import code
from gate.scaffold.layers import UNKNOWN, Layer

KEEPS_SHAPE = re.compile(
    r"(?i)size|dim|len|float|long|to|contiguous|clamp|identity|dropout.*|.*norm.*|.*elu6?|silu|tanh|sigmoid|.*softmax"
)
FLATTENS = re.compile(r"(?i)flatten|view|reshape")
ANY_SIZE = re.compile(r"(?i)adaptive.*|mean|amax|sum")
SEQUENTIAL = re.compile(r"LSTM|GRU|RNN|MultiheadAttention|Transformer.*")
USUAL_SIDES = (28, 32, 64, 96, 128, 224, 256, 16, 8, *range(1, 1025))
FREE_SIDE = {1: 256, 2: 224, 3: 32}
BLANK_SIDES = {1: ("<length>",), 2: ("<height>", "<width>"), 3: ("<depth>", "<height>", "<width>")}
LENGTH = 16
TAKE_SIZES = ("rand", "randn", "zeros", "ones", "empty", "Tensor", "FloatTensor")
DTYPES = {"long": "int64", "int": "int32", "double": "float64", "half": "float16", "float": "float32"}


@dataclass(frozen=True)
class Guess:
    shape: tuple[int | str, ...] = ("batch", "<sizes>")
    basis: str = ""
    vocabulary: int | None = None
    dtype: str | None = None

    @property
    def complete(self) -> bool:
        return not any(str(size).startswith("<") for size in self.shape)


def guess(layers: Sequence[Layer], examples: Sequence[tuple[int, ...]] = ()) -> Guess:
    """`examples` are the shapes of tensors that scripts using the model make."""
    found = _from_layers([layer for layer in layers if not KEEPS_SHAPE.fullmatch(layer.name)])
    if found.shape[0] != "batch" or found.vocabulary:
        return found
    is_only_clue = len(examples) == 1 and not found.basis
    for shape in examples:
        agrees = len(shape) == len(found.shape) and shape[1] == found.shape[1]
        if agrees or is_only_clue:
            return Guess(("batch", *shape[1:]), "an example tensor in the code")
    return found


def of_example(made: ast.expr, names: Mapping[str, ast.expr]) -> Guess | None:
    """From a call such as `torch.zeros(1, 3, side, side)`. `names` has the values of variables."""
    if not isinstance(made, ast.Call):
        return None
    maker, arguments = code.last_name(made.func), made.args
    vocabulary = None
    if maker == "randint" and len(arguments) > 1:
        vocabulary = _number(arguments[-2], names)
        arguments = arguments[-1:]
    elif maker not in TAKE_SIZES:
        return None
    if len(arguments) == 1 and isinstance(arguments[0], ast.Tuple | ast.List):
        arguments = arguments[0].elts
    sizes = [_number(argument, names) for argument in arguments[1:]]
    if not sizes or None in sizes or (maker == "randint" and not vocabulary):
        return None
    dtype = next((code.last_name(each.value) for each in made.keywords if each.arg == "dtype"), "")
    return Guess(
        ("batch", *filter(None, sizes)), "its example_input_array", vocabulary, DTYPES.get(dtype, dtype or None)
    )


def _number(node: ast.expr, names: Mapping[str, ast.expr]) -> int | None:
    value = getattr(names.get(code.dotted(node), node), "value", None)
    if isinstance(value, int):
        return value
    return None


def _from_layers(layers: list[Layer]) -> Guess:
    if not layers:
        return Guess()
    first, *rest = layers
    if FLATTENS.fullmatch(first.name):
        if rest and rest[0].name == "Linear":
            return _from_layers(rest)
        return Guess()
    keywords = ("in_features", "in_channels", "input_size", "num_embeddings")
    width = next(filter(None, (first.get(0, keyword) for keyword in keywords)), None)
    if not isinstance(width, int):
        return Guess()
    basis = f"its {first.name}({width}, ...)"
    if first.name == "Linear":
        if any(SEQUENTIAL.fullmatch(layer.name) for layer in layers):
            return Guess(("batch", LENGTH, width), basis)
        return Guess(("batch", width), basis)
    if first.name == "Embedding":
        return Guess(("batch", LENGTH), basis, width)
    if first.name in ("LSTM", "GRU", "RNN"):
        if first.get(4, "batch_first"):
            return Guess(("batch", LENGTH, width), basis)
        return Guess((LENGTH, "batch", width), basis)
    if match := re.fullmatch(r"Conv([123])d", first.name):
        rank = int(match[1])
        if side := _side(layers, rank):
            return Guess(("batch", width, *[side] * rank), basis)
        return Guess(("batch", width, *BLANK_SIDES[rank]), basis)
    return Guess()


def _side(layers: list[Layer], rank: int) -> int | None:
    """A Linear after flattened convolutions takes one size only."""
    for place, layer in enumerate(layers):
        if ANY_SIZE.fullmatch(layer.name):
            return FREE_SIDE[rank]
        if layer.name == "Linear":
            wanted = layer.get(0, "in_features")
            fitting = (side for side in USUAL_SIDES if wanted and _features(layers[:place], side, rank) == wanted)
            return next(fitting, None)
    # An unknown part at the end may hold such a Linear; one before another convolution does not.
    if layers[-1].name == UNKNOWN or any(FLATTENS.fullmatch(layer.name) for layer in layers):
        return None
    return FREE_SIDE[rank]


def _features(layers: list[Layer], side: int, rank: int) -> int | None:
    channels = 0
    for layer in layers:
        if re.fullmatch(r"Conv\dd", layer.name):
            channels = layer.get(1, "out_channels")
            window = [layer.get(2, "kernel_size"), layer.get(3, "stride", 1), layer.get(4, "padding", 0)]
        elif re.fullmatch(r"(?i)(max|avg)_?pool\dd", layer.name):
            kernel = layer.get(0, "kernel_size")
            window = [kernel, layer.get(1, "stride", kernel), layer.get(2, "padding", 0)]
        elif FLATTENS.fullmatch(layer.name):
            continue
        else:
            return None
        kernel, stride, padding = map(_same_on_all_axes, window)
        if padding != "same":
            if not (all(isinstance(n, int) for n in (kernel, stride, padding)) and stride):
                return None
            side = (side + 2 * padding - kernel) // stride + 1
    if side <= 0 or not isinstance(channels, int):
        return None
    return int(channels * side**rank)


def _same_on_all_axes(size: Any) -> Any:
    """(3, 3) as 3."""
    if isinstance(size, tuple) and len(set(size)) == 1:
        return size[0]
    return size
