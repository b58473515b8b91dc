"""Rows that reach every leaf of a tree ensemble, and that lie at its thresholds, from the file's own splits."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import shape_of
from gate.worker import values

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
Cell = tuple[str, int]  # an input, and a column of it


class Column(NamedTuple):
    """A feature of the trees is (cell - offset) * factor."""

    cell: Cell
    offset: float = 0.0
    factor: float = 1.0

    @property
    def is_exact(self) -> bool:
        return (self.offset, self.factor) == (0, 1)


class Split(NamedTuple):
    column: Column | None  # None where the feature is computed
    mode: str
    threshold: float  # in the cell's own units
    children: tuple[int | None, int | None]  # for true and for false; None is a leaf
    members: tuple[float, ...] = ()  # the categories for which a BRANCH_MEMBER is true


class Limits(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    equal: float | None = None


class Rows(NamedTuple):
    leaves: list[dict[Cell, Limits]]
    splits: list[tuple[dict[Cell, Limits], Split]]  # each with the way to it


def of(graph: Graph, tables: Mapping[str, list[Cell]]) -> Rows:
    """`tables` has the cells of each of the graph's inputs that is a table."""
    columns: dict[str, list[Column | None]] = {name: list(map(Column, cells)) for name, cells in tables.items()}
    rows = Rows([], [])
    for node in graph.nodes:
        if op_kinds.is_tree(node) and node.input[0] in columns:
            splits, roots = _splits(_attributes(node), columns[node.input[0]])
            for root in roots:
                _descend(splits, root, rows)
        elif node.input and node.output and (found := _columns_after(graph, node, columns)):
            columns[node.output[0]] = found
    return rows


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    found = {held.name.removesuffix("_as_tensor"): helper.get_attribute_value(held) for held in node.attribute}
    tensors = {name: value for name, value in found.items() if isinstance(value, onnx.TensorProto)}
    return found | {name: numpy_helper.to_array(tensor).tolist() for name, tensor in tensors.items()}


def _columns_after(
    graph: Graph, node: onnx.NodeProto, columns: Mapping[str, list[Column | None]]
) -> list[Column | None] | None:
    if node.op_type == "Concat" and all(name in columns for name in node.input):
        return [column for name in node.input for column in columns[name]]
    given = columns.get(node.input[0])
    if given is None:
        return None
    if node.op_type in ("Cast", "Identity", "Reshape", "Flatten", "Imputer"):
        return given
    if node.op_type == "ArrayFeatureExtractor" and shape_of(graph.weights.get(node.input[1])) is not None:
        return [given[position] for position in values.load(graph.weights[node.input[1]]).reshape(-1)]
    if node.op_type != "Scaler":
        return None
    held = _attributes(node)
    offsets, factors = (np.resize(held.get(key, usual), len(given)) for key, usual in (("offset", 0), ("scale", 1)))
    scaled = zip(given, offsets.tolist(), factors.tolist(), strict=True)
    return [Column(old.cell, *new) if old and old.is_exact and new[1] > 0 else None for old, *new in scaled]


def _splits(held: Mapping[str, Any], columns: Sequence[Column | None]) -> tuple[dict[int, Split], list[int]]:
    """By their position in the attributes, and the positions of the roots."""
    if "tree_roots" in held:
        modes = [MODES[mode] for mode in held["nodes_modes"]]
        thresholds, roots = held["nodes_splits"], list(held["tree_roots"])
        sides = [
            zip(held[f"nodes_{side}nodeids"], held[f"nodes_{side}leafs"], strict=True) for side in ("true", "false")
        ]
        children = [[None if is_leaf else child for child, is_leaf in side] for side in sides]
    else:
        modes = [mode.decode() for mode in held["nodes_modes"]]
        trees, thresholds = held["nodes_treeids"], held["nodes_values"]
        keys = list(zip(trees, held["nodes_nodeids"], strict=True))
        inner = {key: position for position, key in enumerate(keys) if modes[position] != "LEAF"}
        sides = [zip(trees, held[f"nodes_{side}nodeids"], strict=True) for side in ("true", "false")]
        children = [[inner.get(key) for key in side] for side in sides]
        below = {child for side in children for position, child in enumerate(side) if modes[position] != "LEAF"}
        roots = [position for position in inner.values() if position not in below]
    splits = {}
    members = iter(held.get("membership_values", ()))  # each set ends in a NaN
    for position, mode in enumerate(modes):
        if mode != "LEAF":
            column = columns[held["nodes_featureids"][position]]
            threshold = thresholds[position] / column.factor + column.offset if column else 0.0
            own = itertools.takewhile(lambda each: not math.isnan(each), members) if mode == "BRANCH_MEMBER" else ()
            splits[position] = Split(
                column, mode, threshold, (children[0][position], children[1][position]), tuple(own)
            )
    return splits, roots


def _descend(splits: dict[int, Split], root: int, rows: Rows) -> None:
    waiting: list[tuple[int | None, dict[Cell, Limits]]] = [(root, {})]
    while waiting:
        position, way = waiting.pop()
        if position not in splits:
            rows.leaves.append(way)
            continue
        split = splits.pop(position)  # so that a malformed file cannot lead round in a circle
        rows.splits.append((way, split))
        for child, holds in zip(split.children, (True, False), strict=True):
            waiting.append((child, _narrowed(way, split, holds)))


def _narrowed(way: dict[Cell, Limits], split: Split, holds: bool) -> dict[Cell, Limits]:
    if split.column is None or not math.isfinite(split.threshold):
        return way
    cell = split.column.cell
    limits = way.get(cell, Limits())
    if split.mode == "BRANCH_MEMBER":
        if not (split.members and split.column.is_exact):
            return way
        return way | {cell: limits._replace(equal=split.members[0] if holds else max(split.members) + 1)}
    if split.mode in ("BRANCH_EQ", "BRANCH_NEQ"):
        is_equal = holds == (split.mode == "BRANCH_EQ")
        return way | {cell: limits._replace(equal=split.threshold)} if is_equal else way
    if holds == (split.mode in ("BRANCH_LEQ", "BRANCH_LT")):
        return way | {cell: limits._replace(high=min(limits.high, split.threshold))}
    return way | {cell: limits._replace(low=max(limits.low, split.threshold))}


def inside(limits: Limits) -> float:
    """A value well within them."""
    if limits.equal is not None:
        return limits.equal
    if math.isinf(limits.low):
        return limits.high - max(1.0, abs(limits.high)) / 2
    if math.isinf(limits.high):
        return limits.low + max(1.0, abs(limits.low)) / 2
    return (limits.low + limits.high) / 2


def beside(threshold: float) -> Iterator[float]:
    """Far enough for a threshold that was rounded to float32 to make no difference."""
    step = 2 * float(np.spacing(np.float32(max(abs(threshold), 1e-30))))
    yield threshold - step
    yield threshold + step


def is_round(threshold: float) -> bool:
    """Then it was not rounded on its way into the file, and data may well lie on it."""
    return threshold * 4 == round(threshold * 4) and abs(threshold) < 1 << 14
