"""What changed since an earlier report, usually the base branch's. That report is untrusted, and never a fault."""

from dataclasses import dataclass, replace

from gate.baseline import contents, failures, interface
from gate.errors import GateError
from gate.model.result import Baseline, Change, Finding, ModelResult, Report
from gate.report import json_report, summary

MOST_NAMED = 5  # of the models that are gone
NEW_MODEL = "the baseline does not have this model, so there is nothing to compare it with"
NO_FILE = "the baseline does not describe this model's file, so its interface was not compared"
NO_SENSE = "the baseline's figures for this model make no sense, so it was not compared"
UNSTABLE = "stable_interface is set, and this change breaks it"


@dataclass(frozen=True)
class Unusable:
    why: str


def read(path: str) -> Report | Unusable:
    try:
        earlier = json_report.read(path)
    except GateError as error:
        return Unusable(str(error).rstrip("."))
    if not earlier.models:
        return Unusable(f"{path} holds no model")
    return earlier


def compare(report: Report, earlier: Report | Unusable, *, allow_breaking: bool, is_whole: bool) -> Report:
    """`is_whole` says that every model was asked for, so that one which the report lacks is gone."""
    models = tuple(map(_as_judged, report.models))
    if isinstance(earlier, Unusable):
        return replace(report, models=models, baseline=Baseline(notes=(f"nothing was compared: {earlier.why}",)))
    before = {model.name: model for model in earlier.models}
    models = tuple(_held_stable(_with_changes(model, before.get(model.name)), allow_breaking) for model in models)
    compared = sum(1 for model in models if model.file and not {NEW_MODEL, NO_FILE, NO_SENSE} & set(model.notes))
    notes: tuple[str, ...] = ()
    present = {model.name for model in models}
    if is_whole and (gone := [name for name in before if name not in present]):
        notes = (_gone(gone),)
    return replace(report, models=models, baseline=Baseline(earlier.commit, compared, notes))


def _as_judged(model: ModelResult) -> ModelResult:
    """Without what an earlier comparison added, as a shard's report may have had one."""
    findings = tuple(each for each in model.findings if not each.message.startswith(UNSTABLE))
    notes = tuple(note for note in model.notes if note not in (NEW_MODEL, NO_FILE, NO_SENSE))
    if model.status == "fail" and model.findings and not findings:
        model = replace(model, status="pass")
    return replace(model, findings=findings, notes=notes, changes=())


def _with_changes(model: ModelResult, before: ModelResult | None) -> ModelResult:
    if before is None:
        return _noted(model, NEW_MODEL)
    try:
        changes = _changes(_as_judged(before), model)
    except OverflowError:  # as from a size of 400 digits
        return _noted(model, NO_SENSE)
    model = replace(model, changes=tuple(sorted(changes, key=lambda change: not change.breaking)))
    if before.file is None:
        return _noted(model, NO_FILE)
    return model


def _changes(before: ModelResult, now: ModelResult) -> list[Change]:
    changes = list(failures.changes(before, now))
    if before.file and now.file:
        changes += interface.changes(before.file, now.file)
        changes += contents.changes(before.file, now.file)
        changes += contents.coverage_changes(before, now)
    return changes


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


def _gone(names: list[str]) -> str:
    named = ", ".join(names[:MOST_NAMED])
    if rest := names[MOST_NAMED:]:
        named += f" and {summary.count(len(rest), 'more model')}"
    return f"no longer checked: {named}"
