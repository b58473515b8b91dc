"""A model's task metrics, and what was tried on it, as lines of plain text."""

from gate.model.result import Measured, ModelResult, Tried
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


def tried(model: ModelResult) -> list[str]:
    """A line for each file of the model, or one for all where they were tried alike."""
    files = _files(model)
    lines = [_tried(each) for each in files]
    if len(set(lines)) <= 1:
        return lines[:1]
    labels = [_label(each) for each in files]
    if len(set(labels)) == 1:  # the graphs of a merged file
        labels = [f"part {number}" for number in range(1, len(files) + 1)]
    return [f"{label}: {line}" for label, line in zip(labels, lines, strict=True)]


def _files(model: ModelResult) -> list[Tried]:
    return [*model.tried_earlier, model.tried] if model.tried else []


def _label(file: Tried) -> str:
    return f"after {file.step}" if file.step else "the export"


def _tried(file: Tried) -> str:
    parts = [summary.count(file.samples, "sample")]
    parts += [f"{axis} {_sizes(sizes)}" for axis, sizes in file.sizes.items() if sizes]
    if file.values:
        parts.append(f"values: {', '.join(file.values)}")
    if file.left_out:
        parts.append(f"left out for its cost: {', '.join(file.left_out)}")
    return "; ".join(parts)


def has_left_out(model: ModelResult) -> bool:
    return any(file.left_out for file in _files(model))


def _sizes(sizes: tuple[int, ...]) -> str:
    ordered = sorted(set(sizes))
    if len(ordered) > MOST_SIZES:
        return f"at {len(ordered)} sizes from {ordered[0]} to {ordered[-1]}"
    return f"at {', '.join(map(str, ordered))}"


def labelled(model: ModelResult) -> list[tuple[str, str]]:
    return [("metric", text) for text in metrics(model)] + [("tried", text) for text in tried(model)]
