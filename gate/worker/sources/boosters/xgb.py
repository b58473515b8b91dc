"""XGBoost. Its own `predict` is the truth, and it says itself which leaves a row reaches."""

from __future__ import annotations

import copy
import functools
import json
from typing import Any

import numpy as np
import xgboost

from ... import edits
from ...protocol import Json, Split, TreePath
from .. import Context
from .source import BoosterSource, register_with_skl2onnx, with_label

GIVES_PROBABILITIES = ("binary:logistic", "multi:softprob")
UNNAMED = "onnxmltools refuses features with names, so a copy without them was exported: the columns go by their order"


class XgbEnsemble:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.booster = _booster_of(model)
        self.width = int(self.booster.num_features())
        self.columns = list(self.booster.feature_names or ())

    @functools.cached_property
    def _learner(self) -> Any:
        return json.loads(self.booster.save_raw("json"))["learner"]

    @property
    def _forest(self) -> Any:
        booster = self._learner["gradient_booster"]
        return booster.get("gbtree", booster)["model"]  # DART wraps its trees

    def categories(self) -> dict[int, int]:
        kinds = self.booster.feature_types or ()
        counts = {column: len(self.labels(column) or [0]) for column, kind in enumerate(kinds) if kind == "c"}
        if not counts:
            return {}
        for tree in self._forest["trees"]:
            for node, codes in _category_sets(tree).items():
                column = tree["split_indices"][node]
                counts[column] = max(counts[column], max(codes, default=0) + 2)  # one more, which goes the other way
        return counts

    def labels(self, column: int) -> list[Any] | None:
        """XGBoost keeps them since 3.1: numbers as they are, and texts as bytes with their offsets."""
        kept = self._forest.get("cats", {}).get("enc", [])
        if column >= len(kept) or not kept[column].get("values"):
            return None
        found = kept[column]
        if "offsets" not in found:
            return list(found["values"])
        text, offsets = bytes(byte & 0xFF for byte in found["values"]), found["offsets"]
        return [text[start:end].decode(errors="replace") for start, end in zip(offsets, offsets[1:])]

    def answers(self, table: Any) -> list[Any]:
        objective = json.loads(self.booster.save_config())["learner"]["objective"]["name"]
        if self.model is not self.booster:
            answers = [self.model.predict(table, validate_features=False)]
            if hasattr(self.model, "predict_proba"):
                answers.append(self.model.predict_proba(table, validate_features=False))
            return answers
        predicted = self._predict(table)
        if objective in GIVES_PROBABILITIES:
            return with_label(predicted)
        if objective == "multi:softmax":
            return [predicted.astype(np.int64), self._predict(table, output_margin=True)]
        return [predicted]

    def convert(self, settings: Json) -> Any:
        import onnxmltools

        model = onnxmltools.convert_xgboost(_unnamed(self.model), **settings)
        if self.columns:
            edits.record(model, "features", UNNAMED)
        return model

    def paths(self, row: Any) -> list[TreePath]:
        rounds = 0  # all
        if self.model is not self.booster and hasattr(self.model, "best_iteration"):
            rounds = self.model.best_iteration + 1
        leaves = self._predict(row, pred_leaf=True, iteration_range=(0, rounds)).reshape(-1)
        return [_path(tree, int(leaf)) for tree, leaf in zip(self._forest["trees"], leaves)]

    def _predict(self, table: Any, **settings: Any) -> Any:
        matrix = xgboost.DMatrix(table, feature_types=self.booster.feature_types, enable_categorical=True)
        return self.booster.predict(matrix, validate_features=False, **settings)


wrap = XgbEnsemble


def adopt(built: Any, context: Context) -> BoosterSource | None:
    if not isinstance(built, (xgboost.Booster, xgboost.XGBModel)):
        return None
    return BoosterSource("xgboost", XgbEnsemble(built), context)


def register(kind: type) -> None:
    from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost

    def convert(scope: Any, operator: Any, container: Any) -> None:
        unnamed = copy.copy(operator)
        unnamed.raw_operator = _unnamed(operator.raw_operator)
        convert_xgboost(scope, unnamed, container)

    register_with_skl2onnx(kind, convert)


def _booster_of(model: Any) -> Any:
    return model if isinstance(model, xgboost.Booster) else model.get_booster()


def _unnamed(model: Any) -> Any:
    if not _booster_of(model).feature_names:
        return model
    unnamed = copy.deepcopy(model)
    _booster_of(unnamed).feature_names = None
    return unnamed


def _category_sets(tree: Any) -> dict[int, list[int]]:
    """By node, the categories that go right."""
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"])
    return {node: tree["categories"][start : start + size] for node, start, size in spans}


def _path(tree: Any, leaf: int) -> TreePath:
    sets = _category_sets(tree)
    splits: list[Split] = []
    node = leaf
    while node:
        node = tree["parents"][node]
        feature, threshold = tree["split_indices"][node], tree["split_conditions"][node]
        if node in sets:
            splits.insert(0, {"feature": feature, "threshold": None, "rule": f"x[{feature}] in {sets[node]}"})
        else:
            splits.insert(0, {"feature": feature, "threshold": threshold, "rule": f"x[{feature}] < {threshold:.9g}"})
    has_one_value = int(tree["tree_param"].get("size_leaf_vector", 1)) <= 1
    value = tree["split_conditions"][leaf] if has_one_value else None
    return {"splits": splits, "leaf": leaf, "value": value, "is_linear": False}
