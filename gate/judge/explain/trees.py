"""Which tree, and which split or leaf of it, makes an ensemble differ on a row."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gate.judge.align.alignment import Alignment
from gate.judge.execute.live_original import LiveOriginal
from gate.judge.observe.op import FileOp
from gate.worker import values
from gate.worker.protocol import Split, TreePath

ENSEMBLES = ("TreeEnsembleRegressor", "TreeEnsembleClassifier")
TESTS = {
    "BRANCH_LEQ": ("<=", operator.le),
    "BRANCH_LT": ("<", operator.lt),
    "BRANCH_GTE": (">=", operator.ge),
    "BRANCH_GT": (">", operator.gt),
    "BRANCH_EQ": ("==", operator.eq),
    "BRANCH_NEQ": ("!=", operator.ne),
}
SAME_VALUE = 1e-6  # the file holds a leaf's value in float32
LONGEST_ROW = 12  # of a wider one, only the features on the row's way are shown


@dataclass(frozen=True)
class Branch:
    feature: int
    mode: str
    threshold: float
    if_true: int
    if_false: int
    missing_is_true: bool

    def holds(self, row: np.ndarray) -> bool:
        value = float(row[self.feature])
        return bool(TESTS[self.mode][1](value, self.threshold)) or (math.isnan(value) and self.missing_is_true)

    def __str__(self) -> str:
        return f"x[{self.feature}] {TESTS[self.mode][0]} {self.threshold:.9g}"


@dataclass
class Tree:
    root: int
    branches: dict[int, Branch] = field(default_factory=dict)
    leaves: dict[int, float] = field(default_factory=dict)

    def way(self, row: np.ndarray) -> list[int]:
        """The nodes that the row visits, the leaf last."""
        visited = [self.root]
        while (branch := self.branches.get(visited[-1])) and len(visited) <= len(self.branches):
            visited.append(branch.if_true if branch.holds(row) else branch.if_false)
        return visited

    def has_below(self, node: int, value: float) -> bool:
        waiting, seen = [node], set()
        while waiting:
            node = waiting.pop()
            if node in self.branches and node not in seen:
                seen.add(node)
                waiting += [self.branches[node].if_true, self.branches[node].if_false]
            elif node in self.leaves and _is_same(self.leaves[node], value):
                return True
        return False


def explain(judged: FileOp, *, shows_values: bool) -> str | None:
    """None unless the op's values differ, it is a booster, and the original tells its leaves."""
    alignment, region = judged.aligned.alignment, judged.op.region
    original = judged.aligned.stage.original
    nodes = [node for index in region.nodes if (node := alignment.graph.nodes[index]).op_type in ENSEMBLES]
    if judged.op.fault != "values" or not nodes or not region.ops or not isinstance(original, LiveOriginal):
        return None
    table = values.load(alignment.fed.get(nodes[0].input[0]))
    number = _worst_row(alignment, region.results)
    if number is None or not isinstance(table, np.ndarray) or table.ndim != 2 or number >= len(table):
        return None
    paths = original.tree_paths(alignment.trace, region.ops[-1], number)
    if not paths:
        return None
    trees = [tree for node in nodes for tree in _trees(node)]
    if len(trees) != len(paths):
        return f"The file has {len(trees)} trees, and the original uses {len(paths)}"
    difference, splits = _first_difference(trees, paths, table[number])
    if not shows_values:
        return f"{difference}. Row {number} shows it"
    return f"{difference}. Row {number} shows it: {_spelled(table[number], splits)}"


def _worst_row(alignment: Alignment, results: Sequence[str]) -> int | None:
    """By the last result that can tell, as probabilities follow labels."""
    for name in reversed(results):
        got, want = values.load(alignment.made.get(name)), alignment.trace.load(alignment.pairs[name].tensor)
        if not (isinstance(got, np.ndarray) and isinstance(want, np.ndarray)):
            continue
        if (
            not got.ndim
            or not got.size
            or got.size != want.size
            or want.dtype.kind not in "fiub"
            or got.dtype == object
        ):
            continue
        errors = np.abs(got.astype(np.float64) - want.reshape(got.shape)).reshape(len(got), -1).max(axis=1)
        if errors.any():
            return int(errors.argmax())
    return None


def _first_difference(trees: list[Tree], paths: list[TreePath], row: np.ndarray) -> tuple[str, list[Split]]:
    """In words, with the original's splits on the row's way through that tree."""
    for position, (tree, path) in enumerate(zip(trees, paths, strict=True)):
        if how := _in_tree(tree, path, row):
            return f"In tree {position}, {how}", path["splits"]
    outside = "so the fault is in the base value, in how the trees are summed, or in the function after that"
    return f"All {len(trees)} trees give the original's values, {outside}", []


def _in_tree(tree: Tree, path: TreePath, row: np.ndarray) -> str | None:
    way = tree.way(row)
    got, want, leaf = tree.leaves.get(way[-1], 0.0), path["value"], path["leaf"]
    if want is None:
        return f"leaf {leaf} holds a value for each target, and the file has one"
    if _is_same(got, want) and not path["is_linear"]:
        return None
    if not _is_same(got, want) and (branch := _wrong_turn(tree, way, want)):
        ours = f"the split {branch} sends the row the other way"
        if split := _counterpart(branch, path["splits"]):
            return f"{ours} than the original's {split['rule']}"
        return f"{ours} than the original, which reaches leaf {leaf}"
    if path["is_linear"]:
        return f"leaf {leaf} holds a linear model, and the file has only the constant {got:.7g}"
    return f"leaf {leaf} gives {want:.7g}, and the file {got:.7g}"


def _wrong_turn(tree: Tree, way: list[int], value: float) -> Branch | None:
    """The last branch on the way from which a leaf with this value could have been reached."""
    for node in reversed(way[:-1]):
        if tree.has_below(node, value):
            return tree.branches[node]
    return None


def _counterpart(branch: Branch, splits: list[Split]) -> Split | None:
    alike = [split for split in splits if split["feature"] == branch.feature]
    return min(alike, key=lambda split: abs((split["threshold"] or 0) - branch.threshold), default=None)


def _is_same(ours: float, theirs: float) -> bool:
    return math.isclose(ours, theirs, rel_tol=SAME_VALUE, abs_tol=1e-12)


def _spelled(row: np.ndarray, splits: list[Split]) -> str:
    if len(row) <= LONGEST_ROW:
        return f"x = [{', '.join(f'{value:.9g}' for value in row)}]"
    features = sorted({split["feature"] for split in splits} or range(LONGEST_ROW))
    return ", ".join(f"x[{feature}] = {row[feature]:.9g}" for feature in features) + ", ..."


def _trees(node: onnx.NodeProto) -> list[Tree]:
    """In the order of their ids."""
    found = {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            value = numpy_helper.to_array(value).tolist()
        found[attribute.name.removesuffix("_as_tensor")] = value
    tracks_true = found.get("nodes_missing_value_tracks_true") or [0] * len(found["nodes_nodeids"])
    trees: dict[int, Tree] = {}
    for position, (number, own) in enumerate(zip(found["nodes_treeids"], found["nodes_nodeids"], strict=True)):
        tree = trees.setdefault(number, Tree(own))
        mode = found["nodes_modes"][position].decode()
        if mode in TESTS:
            feature, threshold = found["nodes_featureids"][position], found["nodes_values"][position]
            if_true, if_false = found["nodes_truenodeids"][position], found["nodes_falsenodeids"][position]
            tree.branches[own] = Branch(feature, mode, threshold, if_true, if_false, bool(tracks_true[position]))
    kind = "class" if "class_weights" in found else "target"
    weights = zip(found[f"{kind}_treeids"], found[f"{kind}_nodeids"], found[f"{kind}_weights"], strict=True)
    for number, leaf, weight in weights:
        trees[number].leaves[leaf] = trees[number].leaves.get(leaf, 0.0) + weight
    return [trees[number] for number in sorted(trees)]
