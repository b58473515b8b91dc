"""What changed since the baseline, worded once for every format."""

from collections.abc import Iterable

from gate.model.result import Change, ModelResult, Report
from gate.report import summary

COMMIT_LETTERS = 12
MOST_NAMED = 3


def title(report: Report) -> str:
    """The line above the changes, or all that is said where there is none. Empty if no file was compared."""
    if report.baseline is None:
        return ""
    against = "the baseline"
    if report.baseline.commit:
        against += f" (commit {report.baseline.commit[:COMMIT_LETTERS]})"
    if any(model.changes for model in report.models):
        return f"Changes against {against}"
    compared = report.baseline.compared
    if compared == len(report.models):
        return f"No change against {against}."
    if compared:
        return (
            f"No change against {against} in the {compared:,} of {len(report.models):,} models that could be compared."
        )
    if report.baseline.notes and not report.baseline.commit:
        return ""
    return f"No model's file could be compared with {against}."


def notes(report: Report) -> list[str]:
    if report.baseline is None:
        return []
    return [f"Baseline: {note}" for note in report.baseline.notes]


def listed(models: Iterable[ModelResult]) -> list[tuple[str, Change]]:
    """With whose they are, the breaking ones first. Models with the same change share a line."""
    sharing: dict[Change, list[ModelResult]] = {}
    for model in models:
        for change in model.changes:
            sharing.setdefault(change, []).append(model)
    found = [(_whose(owners), change) for change, owners in sharing.items()]
    return sorted(found, key=lambda pair: not pair[1].breaking)


def _whose(models: list[ModelResult]) -> str:
    if len(models) == 1:
        return models[0].name
    entries = list(dict.fromkeys(model.base or model.name for model in models))
    named = ", ".join(entries[:MOST_NAMED]) + (", ..." if entries[MOST_NAMED:] else "")
    return named if len(models) == len(entries) <= MOST_NAMED else f"{named}, {summary.count(len(models), 'model')}"


def labelled(change: Change) -> str:
    if change.breaking:
        return f"breaking: {change.message}"
    return change.message
