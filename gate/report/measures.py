"""A model's task metrics, and what was tried on it, as lines of plain text."""

from gate.model.result import Measured, ModelResult
from gate.report import summary

MOST_SIZES = 6  # of one axis; more are given as a range


def metrics(model: ModelResult) -> list[str]:
    return [_metric(each) for each in model.metrics]


def _metric(metric: Measured) -> str:
    name = " of ".join(filter(None, (metric.name, metric.output)))
    if context := summary.context(metric):
        name += f" ({context})"
    if metric.value is None:
        return f"{name}: no value, where the floor is {metric.min:g}"
    side = "at or above" if metric.status == "pass" else "below"
    return f"{name}: {metric.value:.6g}, {side} the floor of {metric.min:g}"


def tried(model: ModelResult) -> str:
    """Empty where no sample ran."""
    if model.tried is None:
        return ""
    parts = [summary.count(model.tried.samples, "sample")]
    parts += [f"{axis} {_sizes(sizes)}" for axis, sizes in model.tried.sizes.items() if sizes]
    if model.tried.values:
        parts.append(f"values: {', '.join(model.tried.values)}")
    if model.tried.left_out:
        parts.append(f"left out for its cost: {', '.join(model.tried.left_out)}")
    return "; ".join(parts)


def has_left_out(model: ModelResult) -> bool:
    return model.tried is not None and bool(model.tried.left_out)


def _sizes(sizes: tuple[int, ...]) -> str:
    ordered = sorted(set(sizes))
    if len(ordered) > MOST_SIZES:
        return f"at {len(ordered)} sizes from {ordered[0]} to {ordered[-1]}"
    return f"at {', '.join(map(str, ordered))}"


def labelled(model: ModelResult) -> list[tuple[str, str]]:
    lines = [("metric", text) for text in metrics(model)]
    if text := tried(model):
        lines.append(("tried", text))
    return lines
