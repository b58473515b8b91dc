"""Apply `defaults` and expand `matrix`, on nodes, so that every value keeps the line it was written on."""

import itertools
import math
from collections.abc import Iterator

from gate.config import limits
from gate.config.document import Invalid, Node
from gate.config.keys import MODEL

Choice = dict[str, Node]  # a matrix's dotted keys, each with one of its values


def merge(under: Node, over: Node) -> Node:
    """Mappings merge, anything else replaces, and `null` unsets."""
    if not (isinstance(under.value, dict) and isinstance(over.value, dict)):
        return over
    merged = dict(under.value)
    for key, node in over.value.items():
        if node.value is None and key in merged:
            del merged[key]
        else:
            merged[key] = merge(merged[key], node) if key in merged else node
    return Node(merged, over.line)


def axes(model: Node, path: str) -> dict[str, list[Node]]:
    matrix = model.value.get("matrix")
    if matrix is None or matrix.value is None:
        return {}
    MODEL["matrix"][0].parse(matrix, f"{path}.matrix")
    found = {k: n.value if isinstance(n.value, list) else [n] for k, n in matrix.value.items() if n.value is not None}
    if any(key.count(".") >= limits.NESTING or key.split(".")[0] == "matrix" for key in found):
        raise Invalid((matrix.line, f"{path}.matrix has a key that names no setting of a model."))
    if math.prod(map(len, found.values())) > limits.MODELS:
        raise Invalid((matrix.line, f"{path}.matrix has more combinations than the limit of {limits.MODELS:,}."))
    return found


def expand(name: str, model: Node, matrix: dict[str, list[Node]]) -> Iterator[tuple[str, Node, Choice]]:
    ends = [key.rpartition(".")[2] for key in matrix]
    labels = [end if ends.count(end) == 1 else key for key, end in zip(matrix, ends, strict=True)]
    for values in itertools.product(*matrix.values()):
        variant = Node({key: node for key, node in model.value.items() if key != "matrix"}, model.line)
        for key, value in zip(matrix, values, strict=True):
            variant = _assign(variant, key.split("."), value)
        label = ",".join(f"{label}={_spell(value)}" for label, value in zip(labels, values, strict=True))
        yield f"{name}[{label}]" if matrix else name, variant, dict(zip(matrix, values, strict=True))


def _assign(node: Node | None, keys: list[str], value: Node) -> Node:
    if not keys:
        return value
    mapping = node.value if node and isinstance(node.value, dict) else {}
    return Node({**mapping, keys[0]: _assign(mapping.get(keys[0]), keys[1:], value)}, (node or value).line)


def _spell(node: Node) -> str:
    if isinstance(node.value, dict):
        return "{" + ",".join(f"{key}:{_spell(item)}" for key, item in node.value.items()) + "}"
    if isinstance(node.value, list):
        return "[" + ",".join(map(_spell, node.value)) + "]"
    return node.text or "null"
