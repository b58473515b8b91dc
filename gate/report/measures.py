"""A model's task metrics, and what was tried on it, as lines of plain text."""

from gate.model.result import Measured, ModelResult, Tried
from gate.report import summary
from gate.report.markup import clip

MOST_AXES, LONGEST_AXIS, LONGEST_LEFT_OUT = 3, 20, 40


def metrics(model: ModelResult) -> list[str]:
    found = [_metric(each) for each in model.metrics]
    if app := model.app:
        found.append(f"the app's results agree in {app.cases - app.differing:,} of {summary.count(app.cases, 'case')}")
    return found


def _metric(metric: Measured) -> str:
    name = " of ".join(filter(None, (metric.name, metric.output)))
    if context := summary.context(metric):
        name += f" ({context})"
    if metric.value is None:
        return f"{name}: no value, where the floor is {metric.min:g}"
    side = "at or above" if metric.status == "pass" else "below"
    return f"{name}: {metric.value:.6g}, {side} the floor of {metric.min:g}"


def tried(model: ModelResult) -> list[str]:
    """One line, of the file that ships; or of the last that left something out."""
    files = _files(model)
    shown = [file for file in files if file.left_out][-1:] or files[-1:]
    return [_tried(file) if file is files[-1] else f"{_label(file)}: {_tried(file)}" for file in shown]


def _files(model: ModelResult) -> list[Tried]:
    return [*model.tried_earlier, model.tried] if model.tried else []


def _label(file: Tried) -> str:
    return f"after {file.step}" if file.step else "the export"


def _tried(file: Tried) -> str:
    """Short. The JSON report has every size and kind of values."""
    varied = [(axis, sizes) for axis, sizes in file.sizes.items() if sizes]
    varied.sort(key=lambda entry: len(set(entry[1])) == 1)
    parts = [summary.count(file.samples, "input"), *(_sizes(axis, sizes) for axis, sizes in varied[:MOST_AXES])]
    if rest := varied[MOST_AXES:]:
        parts.append(f"{len(rest):,} more {'axis' if len(rest) == 1 else 'axes'}")
    if file.left_out:
        more = f" and {len(file.left_out) - 1:,} more" if file.left_out[1:] else ""
        parts.append(f"too costly to try: {clip(file.left_out[0], LONGEST_LEFT_OUT)}{more}")
    return "; ".join(parts)


def has_left_out(model: ModelResult) -> bool:
    return any(file.left_out for file in _files(model))


def _sizes(axis: str, sizes: tuple[int, ...]) -> str:
    span = f"{min(sizes)}" if min(sizes) == max(sizes) else f"{min(sizes)} to {max(sizes)}"
    return f"{clip(axis, LONGEST_AXIS)} {span}"


def labelled(model: ModelResult) -> list[tuple[str, str]]:
    return [("metric", text) for text in metrics(model)] + [("tried", text) for text in tried(model)]
