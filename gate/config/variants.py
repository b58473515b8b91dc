"""Apply `defaults` and expand `matrix`, on nodes, so that every value keeps the line it was written on."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from gate.config import kinds, limits
from gate.config.document import Invalid, Node
from gate.config.keys import MODEL

Choice = dict[str, Node]  # a matrix's dotted keys, each with one of its values


@dataclass(frozen=True)
class Variant:
    name: str
    base: str  # the name in the config
    own: Node  # as it was written
    node: Node  # with defaults and the choice applied
    choice: Choice

    @property
    def path(self) -> str:
        return f"models.{self.base}"


def of(defaults: Node, models: Node, problems: list[tuple[int, str]]) -> Iterator[Variant]:
    """Every model of the config. The limits are checked before any matrix is expanded."""
    entries, count, values, inherited = [], 0, 0, defaults.size()
    for name, own in models.value.items():
        path, variants = f"models.{name}", 1
        try:
            if not isinstance(own.value, dict) or not name.strip():
                raise kinds.refuse(own, path, "a named mapping with a 'source'")
            node = merge(defaults, own)
            matrix = axes(node, path)
            entries.append((name, own, node, matrix))
            variants = math.prod(map(len, matrix.values()))
            # A variant holds one value of each axis, not the whole matrix.
            unused = sum(sum(sizes := [each.size() for each in axis]) - max(sizes) for axis in matrix.values())
            values += variants * (Node({name: node}, 0).size() - unused)
        except Invalid as invalid:
            problems += invalid.problems
            values += inherited
        if (count := count + variants) > limits.MODELS:
            raise Invalid((own.line, f"with its matrices, the config passes the limit of {limits.MODELS:,} models."))
        if values > limits.PLAN_VALUES:
            limit = f"the limit of {limits.PLAN_VALUES:,} values"
            raise Invalid((own.line, f"with defaults and matrices applied, the models together pass {limit}."))
    for name, own, node, matrix in entries:
        yield from (Variant(label, name, own, each, choice) for label, each, choice in expand(name, node, matrix))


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
    if len(found) > limits.MATRIX_KEYS or math.prod(map(len, found.values())) > limits.MODELS:
        most = f"{limits.MATRIX_KEYS} keys or {limits.MODELS:,} combinations"
        raise Invalid((matrix.line, f"{path}.matrix passes the limit of {most}."))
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
