"""What an estimator answers, in the form that skl2onnx gives its outputs under each of its options."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..protocol import Json

OPTIONS = ("raw_scores", "nocl", "zipmap")


def options_of(model: Any, given: dict[Any, Any]) -> Json:
    """Those that are for the last step. skl2onnx takes them plainly, or by a step's class, `id` or name."""
    step, path = model, []
    groups = [given, given.get(type(step)), given.get(id(step))]
    while hasattr(step, "steps"):
        name, step = step.steps[-1]
        path.append(name)
        prefix = "__".join(path)
        by_prefix = {name: given[f"{prefix}__{name}"] for name in OPTIONS if f"{prefix}__{name}" in given}
        groups += [given.get(type(step)), given.get(id(step)), given.get(prefix), by_prefix]
    return {name: group[name] for group in groups if isinstance(group, dict) for name in OPTIONS if name in group}


def count(model: Any, options: Json) -> int:
    if not hasattr(model, "predict_proba"):
        return 1
    return 1 + len(model.classes_) if options.get("zipmap") == "columns" else 2


def of(model: Any, data: Any, options: Json) -> list[Any]:
    if not hasattr(model, "predict"):
        return [model.transform(data)]
    labels = model.predict(data)
    if options.get("nocl") and hasattr(model, "classes_"):
        labels = np.searchsorted(model.classes_, labels)
    if getattr(labels, "dtype", None) == np.bool_:
        labels = labels.astype(np.int64)
    if not hasattr(model, "predict_proba"):
        return [labels]
    if options.get("raw_scores") and hasattr(model, "decision_function"):
        scores = model.decision_function(data)
        if scores.ndim == 1:  # of two classes
            scores = np.column_stack([-scores, scores])
    else:
        scores = model.predict_proba(data)
    if options.get("zipmap") == "columns":
        return [labels, *scores.T]
    return [labels, scores]
