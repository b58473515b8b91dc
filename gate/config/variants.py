"""Apply `defaults` and expand `matrix`, on nodes, so that every value keeps the line it was written on."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from gate.config import kinds, limits
from gate.config.document import Invalid, Node, Problem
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


def of(defaults: Node, models: Node, problems: list[Problem]) -> Iterator[Variant]:
    """Every model of the config. The limits are checked before any matrix is expanded."""
    entries = []
    count = values = 0
    inherited = defaults.size()
    for name, own in models.value.items():
        path = f"models.{name}"
        variants = 1
        try:
            if not isinstance(own.value, dict) or not name.strip():
                raise kinds.refuse(own, path, "a named mapping with a 'source'")
            node = merge(defaults, own)
            matrix = axes(node, path)
            entries.append((name, own, node, matrix))
            variants = math.prod(map(len, matrix.values()))
            values += variants * _largest_variant(name, node, matrix)
        except Invalid as invalid:
            problems += invalid.problems
            values += inherited
        count += variants
        if count > limits.MODELS:
            raise Invalid((own.line, f"with its matrices, the config passes the limit of {limits.MODELS:,} models."))
        if values > limits.PLAN_VALUES:
            limit = f"the limit of {limits.PLAN_VALUES:,} values"
            raise Invalid((own.line, f"with defaults and matrices applied, the models together pass {limit}."))
    for name, own, node, matrix in entries:
        for label, expanded, choice in expand(name, node, matrix):
            yield Variant(label, name, own, expanded, choice)


def _largest_variant(name: str, model: Node, matrix: dict[str, list[Node]]) -> int:
    """In values. A variant holds one value of each axis, not the whole matrix."""
    size = Node({name: model}, 0).size()
    for axis in matrix.values():
        sizes = [value.size() for value in axis]
        size -= sum(sizes) - max(sizes)
    return size


def merge(under: Node, over: Node) -> Node:
    """Mappings merge, anything else replaces, and `null` unsets."""
    if not (isinstance(under.value, dict) and isinstance(over.value, dict)):
        return over
    merged = dict(under.value)
    for key, node in over.value.items():
        if key not in merged:
            merged[key] = node
        elif node.value is None:
            del merged[key]
        else:
            merged[key] = merge(merged[key], node)
    return Node(merged, over.line)


def axes(model: Node, path: str) -> dict[str, list[Node]]:
    matrix = model.value.get("matrix")
    if matrix is None or matrix.value is None:
        return {}
    MODEL["matrix"][0].parse(matrix, f"{path}.matrix")
    found = {key: node.as_list() for key, node in matrix.value.items() if node.value is not None}
    if any(key.count(".") >= limits.NESTING or key.split(".")[0] == "matrix" for key in found):
        raise Invalid((matrix.line, f"{path}.matrix has a key that names no setting of a model."))
    if len(found) > limits.MATRIX_KEYS or math.prod(map(len, found.values())) > limits.MODELS:
        most = f"{limits.MATRIX_KEYS} keys or {limits.MODELS:,} combinations"
        raise Invalid((matrix.line, f"{path}.matrix passes the limit of {most}."))
    return found


def expand(name: str, model: Node, matrix: dict[str, list[Node]]) -> Iterator[tuple[str, Node, Choice]]:
    shared = Node({key: node for key, node in model.value.items() if key != "matrix"}, model.line)
    if not matrix:
        yield name, shared, {}
        return
    labels = _labels(list(matrix))
    for values in itertools.product(*matrix.values()):
        choice = dict(zip(matrix, values, strict=True))
        variant = shared
        for key, value in choice.items():
            variant = _assign(variant, key.split("."), value)
        settings = ",".join(f"{labels[key]}={_spell(value)}" for key, value in choice.items())
        yield f"{name}[{settings}]", variant, choice


def _labels(keys: list[str]) -> dict[str, str]:
    """In a variant's name, a dotted key is shortened to its last part, unless another key ends the same."""
    ends = [key.rpartition(".")[2] for key in keys]
    return {key: end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)}


def _assign(node: Node, keys: list[str], value: Node) -> Node:
    if not keys:
        return value
    key, *deeper = keys
    mapping = node.as_mapping()
    child = mapping.get(key, Node({}, value.line))
    return Node({**mapping, key: _assign(child, deeper, value)}, node.line)


def _spell(node: Node) -> str:
    if isinstance(node.value, dict):
        return "{" + ",".join(f"{key}:{_spell(item)}" for key, item in node.value.items()) + "}"
    if isinstance(node.value, list):
        return "[" + ",".join(map(_spell, node.value)) + "]"
    return node.text or "null"
