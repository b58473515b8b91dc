"""Shapes, dtypes and contents of inputs, in the spellings that people use."""

import math
import re
from dataclasses import replace
from typing import Any

from gate.config import kinds, limits
from gate.config.document import Node, scalar
from gate.errors import suggest
from gate.model import axes
from gate.model.plan import Input
from gate.model.sample_size import BYTES

SPELLINGS = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "bf16": "bfloat16"}
SPELLINGS |= {"str": "string", "boolean": "bool", "bool_": "bool"}
LARGEST_SIZE = 2**63 - 1  # ONNX holds sizes as int64
LARGEST_FLOATS = {"float16": 65504, "bfloat16": 3.41e38, "float32": 3.41e38, "float64": 1e308}
SHORT_FORMS = {"fp": "float", "f": "float", "i": "int", "u": "uint"}


def _dtype(word: str) -> str:
    name = re.sub(r"^(torch|np|numpy|tf|(onnx\.)?tensorproto)\.|^tensor\(|\)$", "", word.lower())
    name = SPELLINGS.get(name) or re.sub(r"^(fp|f|i|u)(?=8|16|32|64)", lambda short: SHORT_FORMS[short[1]], name)
    if name == "int":
        raise ValueError("a dtype with a width", " 'int' is int32 in torch and int64 in numpy: write one of those.")
    if name not in BYTES:
        raise ValueError(f"one of {', '.join(BYTES)}", suggest(name, BYTES))
    return name


def _axis(node: Node, path: str) -> int | str:
    word = (node.text or "").strip()
    size = scalar(word)
    if type(size) in (int, float) and 0 <= size <= LARGEST_SIZE and size == int(size):
        return int(size)
    if axes.operands(word):
        return word
    if word.isidentifier() and word.lower() not in ("none", "null", "true", "false"):
        return word
    raise kinds.refuse(node, path, "a size or the name of a dynamic axis", " Name a dynamic axis: [batch, 3].")


def _split(node: Node, path: str) -> list[Node]:
    """A shape written as text: `(1, 3)`, `1 3` or `1x3`."""
    text = (node.text or "").strip("()[], ")
    if not text:
        return []
    if "," in text and re.search(r"[+/]|\s[-*]\s", text):  # some axes are arithmetic
        return [Node(word, node.line, word) for word in text.split(",")]
    words = re.split(r"\s*[,*\u00d7]\s*|\s+[xX]\s+|\s+", text)
    if len(words) == 1:
        # An x separates only beside a digit or between capitals, so that `batchx3` splits and `max_length` does not.
        words = re.split(r"(?<=\d)[xX](?=.)|(?<=.)[xX](?=\d)|(?<=[A-Z])x(?=[A-Z])", text)
        if len(words) > 1 and any("x" in word[1:-1].lower() for word in words):
            raise kinds.refuse(node, path, "a list", " It is not clear which x separates: write [batch, 3, height].")
    return [Node(word, node.line, word) for word in words]


def _shape(node: Node, path: str) -> tuple[int | str, ...]:
    items = node.value
    if node.text is not None:
        items = _split(node, path)
    if isinstance(items, list) and len(items) == 1 and re.match(r"\d+[xX ]", items[0].text or ""):  # [1x3x8]
        items = _split(items[0], path)
    if not isinstance(items, list) or len(items) > limits.RANK:
        raise kinds.refuse(node, path, f"a list of at most {limits.RANK} sizes")
    return tuple(kinds.gather((kinds.Kind(_axis, {}), item, f"{path}[{i}]") for i, item in enumerate(items)))


DTYPE = kinds.text(_dtype, {"type": "string", "examples": list(BYTES)})
SHAPE = kinds.Kind(_shape, {"type": ["array", "string"], "items": {"type": ["integer", "string"], "minimum": 0}})


def _layout(value: Any) -> tuple[tuple[int, ...], list[Any]]:
    """The shape and the elements of nested lists."""
    if not isinstance(value, list):
        return (), [value]
    if not value:
        return (0,), []
    rows = [_layout(row) for row in value]
    if len({shape for shape, _ in rows}) > 1:
        raise ValueError("the rows of 'value' differ in length.")
    row_shape, _ = rows[0]
    return (len(rows), *row_shape), [element for _, elements in rows for element in elements]


def _typed(node: Node, dtype: str) -> Any:
    """Text stays as it was typed, and a quoted number is a number."""
    if isinstance(node.value, list):
        return [_typed(item, dtype) for item in node.value]
    if node.text is None or node.value is None:
        return node.plain()
    if dtype == "string":
        return node.text
    return scalar(node.text.strip())


def _fits(element: Any, dtype: str) -> bool:
    if dtype == "string":
        return isinstance(element, str)
    if not isinstance(element, (int, float)):
        return False
    if dtype in LARGEST_FLOATS:
        return not math.isfinite(element) or abs(element) <= LARGEST_FLOATS[dtype]
    least, most = _integer_range(dtype)
    return least <= element <= most and element == int(element)


def _integer_range(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    count = 256 ** BYTES[dtype]
    if dtype.startswith("int"):
        return -count // 2, count // 2 - 1
    return 0, count - 1


def build_partial_input(**keys: Any) -> Input:
    """Beside a command, whose export has the shape and the dtype."""
    unsaid = tuple(key for key in ("shape", "dtype") if key not in keys)
    has_a_shape = "shape" in keys or "value" in keys
    return replace(build_input(**keys) if has_a_shape else build_input(shape=(), **keys), unsaid=unsaid)


def build_input(**keys: Any) -> Input:
    contents = [key for key in ("range", "values", "value") if key in keys]
    if len(contents) > 1:
        raise ValueError(f"set only one of {' and '.join(contents)}.")
    dtype = keys.get("dtype", Input.dtype)
    if "values" in keys:
        keys["values"] = tuple(_typed(node, dtype) for node in keys["values"])
    if "value" in keys:
        keys["value"] = _typed(keys["value"], dtype)
    elements = [*keys.get("range", ()), *keys.get("values", ())]
    if "value" in keys:
        shape, elements = _layout(keys["value"])
        wanted = keys.setdefault("shape", shape)
        if shape and shape != wanted and not all(isinstance(size, int) for size in wanted):
            raise ValueError("'value' fixes the shape, so it cannot have a dynamic axis.")
        if shape and len(elements) != math.prod(wanted):
            raise ValueError(f"'value' has shape {list(shape)}, but 'shape' is {list(wanted)}.")
    if "shape" not in keys:
        raise ValueError("it needs the key 'shape'.")
    spec = Input(**keys)
    if spec.range and (dtype == "string" or spec.range[0] > spec.range[1]):
        raise ValueError("'range' is [lowest, highest] of a numeric input. For text use 'values'.")
    if spec.padding and ((contents and set(elements) != {0, 1}) or "value" in keys or dtype == "string"):
        raise ValueError("'padding' makes it a mask of 0 and 1, which the gate draws. Leave its values out.")
    for element in elements:
        if not _fits(element, dtype):
            raise ValueError(f"{element!r:.80} is not a value of dtype {dtype}.")
    return spec
