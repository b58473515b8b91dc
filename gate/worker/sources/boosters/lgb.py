"""LightGBM. Its own `predict` is the truth, and it says itself which leaves a row reaches."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import lightgbm

from ...protocol import Json, Split, TreePath
from .. import Context
from .source import BoosterSource, register_with_skl2onnx, with_label

GIVES_PROBABILITIES = ("binary", "multiclass")


class LgbEnsemble:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.booster = model if isinstance(model, lightgbm.Booster) else model.booster_
        self.width = int(self.booster.num_feature())
        self.columns = list(self.booster.feature_name())

    @functools.cached_property
    def _header(self) -> Any:
        return self.booster.dump_model(num_iteration=1)

    def categories(self) -> dict[int, int]:
        about = self._header["feature_infos"]
        seen = {column: about.get(name, {}).get("values") for column, name in enumerate(self.columns)}
        return {column: max(codes) + 1 for column, codes in seen.items() if codes}

    def labels(self, column: int) -> list[Any] | None:
        """It lists those of the DataFrame's categorical columns, and does not say which these were."""
        kept, columns = self.booster.pandas_categorical or [], list(self.categories())
        if len(kept) != len(columns) or column not in columns:
            return None
        return list(kept[columns.index(column)])

    def answers(self, table: Any) -> list[Any]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            predicted = self.model.predict(table)
            if hasattr(self.model, "predict_proba"):
                return [predicted, self.model.predict_proba(table)]
        if self.model is self.booster and self._header.get("objective", "").startswith(GIVES_PROBABILITIES):
            return with_label(predicted)
        return [predicted]

    def convert(self, settings: Json) -> Any:
        import onnxmltools

        return onnxmltools.convert_lightgbm(self.model, **settings)

    def paths(self, row: Any) -> list[TreePath]:
        leaves = self.booster.predict(row, pred_leaf=True).reshape(-1)
        trees = [tree["tree_structure"] for tree in self.booster.dump_model()["tree_info"]]
        return [_path(tree, int(leaf)) for tree, leaf in zip(trees, leaves)]


wrap = LgbEnsemble


def adopt(built: Any, context: Context) -> BoosterSource | None:
    if not isinstance(built, (lightgbm.Booster, lightgbm.LGBMModel)):
        return None
    return BoosterSource("lightgbm", LgbEnsemble(built), context)


def register(kind: type) -> None:
    from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm

    register_with_skl2onnx(kind, convert_lightgbm)


def _path(root: Any, leaf: int) -> TreePath:
    waiting: list[tuple[Any, list[Split]]] = [(root, [])]
    while waiting:
        node, splits = waiting.pop()
        if "split_feature" in node:
            waiting += [(node[side], [*splits, _split(node)]) for side in ("left_child", "right_child")]
        elif node.get("leaf_index", 0) == leaf:
            is_linear = bool(node.get("leaf_coeff"))
            value = node["leaf_value"] if is_linear else node.get("leaf_const", node["leaf_value"])
            return {"splits": splits, "leaf": leaf, "value": value, "is_linear": is_linear}
    raise LookupError(f"the tree has no leaf {leaf}")


def _split(node: Any) -> Split:
    feature, threshold = node["split_feature"], node["threshold"]
    if node["decision_type"] == "==":
        codes = str(threshold).replace("||", ", ")
        return {"feature": feature, "threshold": None, "rule": f"x[{feature}] in [{codes}]"}
    rule = f"x[{feature}] <= {threshold!r}"
    if node["missing_type"] == "Zero":
        rule += ", with 0 as missing"
    return {"feature": feature, "threshold": threshold, "rule": rule}
