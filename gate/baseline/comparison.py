"""Compare a report with an earlier one, usually the base branch's, and enforce `stable_interface`.

The earlier report is untrusted data.
"""

from collections.abc import Sequence
from dataclasses import replace

from gate.baseline import contents, failures, gone, interface
from gate.errors import GateError
from gate.model.result import Baseline, Change, Finding, ModelResult, Report
from gate.process import secrets
from gate.report import json_report

NEW_MODEL = "the baseline does not have this model, so there is nothing to compare it with"
NO_FILE = "the baseline does not describe this model's file, so its interface was not compared"
NO_SENSE = "the baseline's figures for this model make no sense, so it was not compared"
UNSTABLE = "stable_interface is set, and this change breaks it"


def apply(report: Report, path: str | None, *, allow_breaking: bool) -> Report:
    """The report with its changes against the one at `path`. Without a path, it says that nothing was enforced."""
    if path is None:
        return report if report.baseline else _unenforced(report, "there is no baseline")
    try:
        earlier = secrets.redacted(json_report.read(path))
    except GateError as error:
        return _without_its_baseline(report, str(error).rstrip("."))
    if not earlier.models:
        return _without_its_baseline(report, f"{path} holds no model")
    return compare(report, earlier, allow_breaking=allow_breaking)


def compare(report: Report, earlier: Report, *, allow_breaking: bool) -> Report:
    before = {model.name: model for model in earlier.models}
    models = [_with_changes(_as_judged(model), before.get(model.name)) for model in report.models]
    models = gone.noted(models, gone.names(report, earlier), before.keys())
    compared = sum(1 for model in models if model.file and not {NEW_MODEL, NO_FILE, NO_SENSE} & set(model.notes))
    report = replace(report, baseline=Baseline(earlier.commit, compared))
    if damaged := [model.name for model in models if model.stable_interface and NO_SENSE in model.notes]:
        report = _with_no_verdict(report, f"the baseline's figures for {damaged[0]} make no sense")
    return replace(report, models=tuple(_held_stable(model, allow_breaking) for model in models))


def _without_its_baseline(report: Report, why: str) -> Report:
    models = tuple(map(_as_judged, report.models))
    report = replace(report, models=models, baseline=Baseline(notes=(f"nothing was compared: {why}",)))
    if any(model.stable_interface for model in models):
        return _with_no_verdict(_unenforced(report, "the baseline cannot be read"), why)
    return report


def _with_no_verdict(report: Report, why: str) -> Report:
    message = f"stable_interface cannot be enforced: {why}. To make a first baseline, run without --baseline."
    return replace(report, findings=(*report.findings, Finding("policy", message)))


def _unenforced(report: Report, why: str) -> Report:
    models = (replace(model, unenforced=why) if model.stable_interface else model for model in report.models)
    return replace(report, models=tuple(models))


def _as_judged(model: ModelResult) -> ModelResult:
    """Without what an earlier comparison added, as a shard's report may have had one."""
    findings = tuple(each for each in model.findings if not each.message.startswith(UNSTABLE))
    notes = tuple(note for note in model.notes if note not in (NEW_MODEL, NO_FILE, NO_SENSE))
    if model.status == "fail" and model.findings and not findings:
        model = replace(model, status="pass")
    return replace(model, findings=findings, notes=notes, changes=(), unenforced=None)


def _with_changes(model: ModelResult, before: ModelResult | None) -> ModelResult:
    if before is None:
        return _noted(model, NEW_MODEL)
    try:
        changes = _changes(_as_judged(before), model)
    except OverflowError:  # as from a size of 400 digits
        return _noted(model, NO_SENSE)
    model = replace(model, changes=tuple(sorted(changes, key=lambda change: not change.breaking)))
    if before.file is not None:
        return model
    if model.stable_interface:
        model = replace(model, unenforced="the baseline does not describe the file")
    return _noted(model, NO_FILE)


def _changes(before: ModelResult, now: ModelResult) -> Sequence[Change]:
    changes = list(failures.changes(before, now))
    if before.file and now.file:
        changes += interface.changes(before.file, now.file)
        changes += contents.changes(before.file, now.file)
        changes += contents.coverage_changes(before, now)
    return [*changes, *contents.version_changes(before, now)]


def _noted(model: ModelResult, note: str) -> ModelResult:
    return replace(model, notes=(*model.notes, note))


def _held_stable(model: ModelResult, allow_breaking: bool) -> ModelResult:
    breaking = [change.message for change in model.changes if change.breaking]
    if allow_breaking or not (breaking and model.stable_interface):
        return model
    what = breaking[0]
    if others := breaking[1:]:
        what += f", and {len(others):,} more"
    message = f"{UNSTABLE}: {what}. If that is meant, give --allow-breaking, or the action's allow-breaking"
    if model.status == "pass":
        model = replace(model, status="fail")
    return replace(model, findings=(*model.findings, Finding("policy", message)))
