"""Models of the baseline that were removed or renamed, which breaks whoever uses them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from gate.config import select
from gate.model.patterns import any_matches
from gate.model.result import Change, ModelResult, Report

MOST_NAMED = 5


def names(report: Report, earlier: Report) -> list[str]:
    """The models of `earlier` that this run would have had, were they still there."""
    if report.findings:  # as where the report of a shard is missing
        return []
    present = {model.name for model in report.models}
    running = {name for model in report.models for name in _own_names(model)}
    elsewhere: set[str] = set()
    if shard := report.shard:
        elsewhere = set(shard.selected) - set(select.of_shard(shard.selected, shard.index, shard.count))
    found = []
    for model in earlier.models:
        own_names = _own_names(model)
        # A command that fails has a result under its own name, and may have none for its files.
        is_there = model.name in running or not present.isdisjoint(own_names)
        is_asked_for = not report.selection or any_matches(report.selection, [*own_names, model.base or model.name])
        if is_asked_for and elsewhere.isdisjoint(own_names) and not is_there:
            found.append(model.name)
    return found


def noted(models: Sequence[ModelResult], gone: Sequence[str], earlier: Collection[str]) -> list[ModelResult]:
    """Give the change to one model: one that has the policy, and if possible a new one, which may be its heir."""
    if not gone:
        return list(models)
    changes = [Change(f"the baseline's model '{name}' is gone", breaking=True) for name in gone[:MOST_NAMED]]
    if rest := gone[MOST_NAMED:]:
        changes.append(Change(f"and {len(rest):,} more of the baseline's models are gone", breaking=True))
    heir = max(models, key=lambda model: (model.stable_interface, model.name not in earlier))
    return [replace(model, changes=(*changes, *model.changes)) if model is heir else model for model in models]


def _own_names(model: ModelResult) -> list[str]:
    """Its name, and for a command's file, which is named ENTRY/STEM, also that of the config's entry."""
    entry = model.name.rpartition("/")[0]
    if model.base and entry.startswith(model.base):
        return [model.name, entry]
    return [model.name]
