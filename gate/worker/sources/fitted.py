"""What a fitted scikit-learn model tells of each column of the table that it was fitted on."""

from __future__ import annotations

import math
from typing import Any, List, Optional

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from ..protocol import Column
from .boosters.source import library_of

Features = List[Optional[Column]]  # of a step's input: the table's column that each is, or None for a computed one
MOST_WORDS = 4096
UNSEEN = "unseen"
# Attributes that hold rows, or one row, in the units of a step's input.
ROWS = ("cluster_centers_", "support_vectors_", "_fit_X", "theta_", "means_", "X_train_")
KEEPS_UNITS = ("FunctionTransformer",)  # without a function, as "passthrough" becomes


def columns_of(model: Any) -> list[Column]:
    """Only those of which something is known."""
    count = getattr(model, "n_features_in_", 1)  # a text vectorizer takes one column, and does not say so
    columns: list[Column] = [{"position": position} for position in range(count)]
    _learn(model, list(columns))
    known = [column for column in columns if len(column) > 1]
    names = getattr(model, "feature_names_in_", None)
    for column in known if names is not None else ():
        column["name"] = str(model.feature_names_in_[column["position"]])
    return known


def _learn(step: Any, features: Features) -> Features:
    """Note what the step tells of its input. Returns the same for its output; a short list is padded with None."""
    if hasattr(step, "steps"):
        for _, part in step.steps:
            features = _learn(part, features)
        return features
    if hasattr(step, "transformers_"):
        return _of_column_transformer(step, features)
    for part in _parts(step):
        _learn(part, features)
    if step is None or isinstance(step, str) or (type(step).__name__ in KEEPS_UNITS and step.func is None):
        return features
    if hasattr(step, "missing_values"):
        return _of_imputer(step, features)
    for learn in (_of_encoder, _of_vectorizer, _of_scaler, _of_rows, _of_tree):
        learn(step, features)
    if library_of(step) or hasattr(step, "_bin_mapper"):  # a booster has a side for a gap at every split
        for column in filter(None, features):
            column["takes_nan"] = True
    # A scaler hands each column on, with its gaps.
    return features if isinstance(step, OneToOneFeatureMixin) and not hasattr(step, "categories_") else []


def _parts(step: Any) -> list[Any]:
    """The estimators inside that get the step's own input, as in a forest, a vote or a grid search."""
    if hasattr(step, "estimators_features_"):  # each gets other columns
        return []
    parts = [part for _, part in getattr(step, "transformer_list", ())]
    parts += [getattr(step, name) for name in ("best_estimator_", "regressor_") if hasattr(step, name)]
    inner = getattr(step, "estimators_", ())
    return parts + list(inner.flat if isinstance(inner, np.ndarray) else inner)


def _of_column_transformer(step: Any, features: Features) -> Features:
    made: Features = []
    for name, part, _ in step.transformers_:
        chosen = step._transformer_to_input_indices.get(name, ())
        if not len(chosen) or (isinstance(part, str) and part == "drop"):
            continue
        results = _learn(part, [features[position] if position < len(features) else None for position in chosen])
        places = step.output_indices_[name]
        width = places.stop - places.start
        made += [*results, *[None] * width][:width]
    return made


def _each(features: Features, facts: Any) -> list[tuple[Column, Any]]:
    return [(column, fact) for column, fact in zip(features, facts) if column is not None]


def _of_imputer(step: Any, features: Features) -> Features:
    marker = step.missing_values
    for column in filter(None, features):
        if isinstance(marker, (str, int, float)) and marker == marker:
            column.setdefault("rare", []).append(marker)
        else:
            column["takes_nan"] = True
    filled = getattr(step, "statistics_", None)
    if filled is None:
        return []
    for column, value in _each(features, filled):
        if isinstance(value, float) and math.isfinite(value) and step.strategy != "constant":
            column.setdefault("center", float(value))
    return features if all(value == value for value in filled) else []  # it drops a column that had no value


def _of_encoder(step: Any, features: Features) -> None:
    for column, found in _each(features, getattr(step, "categories_", ())):
        categories = np.asarray(found).tolist()
        known = [each for each in categories if each is not None and each == each]
        if not known or not all(isinstance(each, (str, int, float)) for each in known):
            continue
        column["values"] = known
        if isinstance(known[0], str):
            unseen: Any = UNSEEN + "_" * max(map(len, known)) * (UNSEEN in known)
        else:
            unseen = max(known) + 1
            column["takes_nan"] = column.get("takes_nan", False) or len(known) < len(categories)
        if getattr(step, "handle_unknown", None) != "error" and not isinstance(known[0], bool):
            column.setdefault("rare", []).append(unseen)


def _of_vectorizer(step: Any, features: Features) -> None:
    if not (hasattr(step, "vocabulary_") and hasattr(step, "analyzer") and features and features[0] is not None):
        return
    terms = sorted(map(str, step.vocabulary_), key=lambda term: (term.isascii(), term))
    features[0]["words"] = terms[:: len(terms) // MOST_WORDS + 1]


def _of_scaler(step: Any, features: Features) -> None:
    if hasattr(step, "data_min_"):
        _note_spans(features, step.data_min_, step.data_max_)
    elif hasattr(step, "max_abs_"):
        _note_spans(features, -step.max_abs_, step.max_abs_)
    elif hasattr(step, "bin_edges_"):
        _note_spans(features, [edges[0] for edges in step.bin_edges_], [edges[-1] for edges in step.bin_edges_])
    elif (center := getattr(step, "mean_", getattr(step, "center_", None))) is not None and np.ndim(center) == 1:
        spread = getattr(step, "scale_", None)
        spread = np.maximum(np.abs(center) / 4, 1) if spread is None else spread
        _note_spans(features, center - 2 * spread, center + 2 * spread)


def _of_rows(step: Any, features: Features) -> None:
    for rows in (getattr(step, name, None) for name in ROWS):
        if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind == "f" and rows.size:
            _note_spans(features, rows.min(axis=0), rows.max(axis=0))


def _note_spans(features: Features, lows: Any, highs: Any) -> None:
    for column, (low, high) in _each(features, zip(lows, highs)):
        if "spread" not in column and math.isfinite(high - low) and high > low:
            column["center"], column["spread"] = float(low + high) / 2, float(high - low) / 4


def _of_tree(step: Any, features: Features) -> None:
    """A tree that was fitted on no gaps in a column sends them to the larger child of each of its splits."""
    tree: Any = getattr(step, "tree_", None)
    if not hasattr(tree, "missing_go_to_left"):
        return
    is_split = tree.children_left >= 0
    left, right = (tree.n_node_samples[side[is_split]] for side in (tree.children_left, tree.children_right))
    has_met_gaps = tree.missing_go_to_left[is_split].astype(bool) != (left > right)
    has_met_gaps |= np.isinf(tree.threshold[is_split])
    for position in np.unique(tree.feature[is_split][has_met_gaps]):
        column = features[position] if position < len(features) else None
        if column is not None:
            column["takes_nan"] = True
