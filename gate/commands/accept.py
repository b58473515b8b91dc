"""`onnx-gate accept`: record today's failed ops, so that only new ones fail."""

import argparse
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from gate import files
from gate.commands import check, recorded, reports, target
from gate.config import accepted
from gate.config.accepted import Accepted
from gate.errors import GateError
from gate.model.plan import Model
from gate.model.result import Op, Report, results_of
from gate.process import secrets
from gate.report.summary import count, failed_ops
from gate.text import one_line

MOST_RUNS = 10
ROOM = 2  # times the largest error that was seen


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "onnx-gate accept --reason TEXT [FLAGS] [-- COMMAND...]"
    parser.add_argument("--reason", metavar="TEXT", help="why they are accepted, such as a link to the upstream report")
    parser.add_argument("--prune", action="store_true", help="drop the entries that match nothing")
    target.configure(parser)


def run(arguments: argparse.Namespace) -> int:
    reason = " ".join((arguments.reason or "").split())
    if not (reason or arguments.prune):
        raise GateError('say why the failures are accepted, as in: onnx-gate accept --reason "the exporter drops it"')
    chosen = target.of(arguments)
    plan, models, options = chosen.plan, chosen.models, chosen.options

    def judge(entries: Sequence[Accepted]) -> Report:
        return secrets.redacted(check.run_models(plan, models, options, verbose=False, brief=True, entries=entries))

    before = accepted.read(plan.folder)
    recording = _Recording(models, before, reason, plan.folder)
    report = recording.until_settled(judge) if reason else judge(before)
    entries = recording.entries(report)
    stale = recorded.unmatched(entries, report.models, plan.folder) if arguments.prune else []
    if arguments.prune and not arguments.words:
        stale += [entry for entry in entries if all(entry.model != model.name for model in plan.models)]
    kept = [entry for entry in entries if entry not in stale]
    _write(plan.folder, before, kept)
    quiet = replace(report, models=tuple(replace(model, notes=()) for model in report.models))
    status = reports.conclude(lambda: quiet, reports.Destinations({}, brief=True))
    new = count(sum(entry not in before for entry in kept), "op")
    print(one_line(f"{accepted.NAME}: {new} accepted, {len(stale):,} dropped, {len(kept):,} in all."))
    return status


class _Recording:
    """One failure hides others, and the search goes further once it is accepted. So models run until none is new."""

    def __init__(self, models: Sequence[Model], before: Sequence[Accepted], reason: str, folder: str) -> None:
        self._models, self._reason, self._folder = models, reason, folder
        self._kept = list(before)
        self._largest: dict[Accepted, float] = {}  # each new entry, without its bound, to the largest error of its op

    def until_settled(self, judge: Callable[[Sequence[Accepted]], Report]) -> Report:
        """The last report is that of the entries as they will be written."""
        report = judge(self._kept)
        for _ in range(MOST_RUNS):
            if not self._add_failures(report):
                break
            report = judge([*self._kept, *self._largest])
        for _ in range(MOST_RUNS if self._largest else 0):
            self._measure(report)
            report = judge(self._with_bounds())
            if not (self._add_failures(report) | self._measure(report)):
                break
        return report

    def entries(self, report: Report) -> list[Accepted]:
        """Without the new ones that were tried and did not take effect."""

        def has_effect(entry: Accepted) -> bool:
            return any(op.status == "known" for op in recorded.covered_by(entry, report.models, self._folder))

        return [entry for entry in self._with_bounds() if entry in self._kept or has_effect(entry)]

    def _with_bounds(self) -> list[Accepted]:
        return [*self._kept, *(replace(entry, max_error=_bound(error)) for entry, error in self._largest.items())]

    def _add_failures(self, report: Report) -> bool:
        """Returns whether there was a new way to name any."""
        tried = set(self._largest)
        for model in self._models:
            for op in (op for result in results_of(model.name, report.models) for op in failed_ops(result)):
                ways = list(recorded.entries_for(model, op, self._reason, self._folder))
                if any(_error(op) > (_bound(self._largest[way]) or math.inf) for way in tried.intersection(ways)):
                    continue  # it is named well, and its bound will grow
                if entry := next((way for way in ways if way not in tried), None):
                    self._kept = [old for old in self._kept if _place(old) != _place(entry)]
                    self._largest.setdefault(entry, 0.0)
        return len(self._largest) > len(tried)

    def _measure(self, report: Report) -> bool:
        """Returns whether any error is past its bound."""
        has_grown = False
        for entry, largest in self._largest.items():
            errors = [_error(op) for op in recorded.covered_by(entry, report.models, self._folder)]
            has_grown |= max(errors, default=0) > (_bound(largest) or math.inf)
            self._largest[entry] = max([largest, *errors])
        return has_grown


def _place(entry: Accepted) -> Accepted:
    return replace(entry, reason="", max_error=None)


def _error(op: Op) -> float:
    """A wrong shape, or an op that does not run, has no size."""
    return math.inf if op.max_abs_error is None else op.max_abs_error


def _bound(error: float) -> float | None:
    return float(f"{ROOM * error:.2g}") if 0 < error < math.inf else None


def _write(folder: str, before: Sequence[Accepted], entries: Sequence[Accepted]) -> None:
    path = os.path.join(folder, accepted.NAME)
    try:
        if list(entries) != list(before):
            files.write_atomically(path, accepted.render(entries))
    except OSError as error:
        raise GateError(f"cannot write {path}: {error.strerror}.") from None
