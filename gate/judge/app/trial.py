"""Run both of an app's paths on every case, and say of each case whether and where they differ."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gate.judge.app.agreement import Agreement
from gate.judge.app.locate import Locator, Place
from gate.judge.app.process import AppProcess, discard
from gate.judge.graph.refs import dtype_of, is_float, size_of
from gate.worker import values
from gate.worker.protocol import AppRun, Error, FileUnderTest, Ref

MOST_IN_VAIN = 8  # second runs in a row that explain nothing; the verdict stands by then


@dataclass(frozen=True)
class Case:
    number: int  # from 1
    place: Place
    differs: bool = False  # its results, for another reason than rounding or the file's loss
    is_lost: bool = False  # its results differ by more than the budget, for the file's loss alone
    error: Error | None = None  # of `shipped`


@dataclass
class Trial:
    cases: list[Case] = field(default_factory=list)
    takes_path: bool = False
    has_used: bool = False  # the file under test
    others: list[str] = field(default_factory=list)  # the files that the app ran in its place
    shows_something: bool = False  # a result of the original's holds a value

    @property
    def differing(self) -> list[Case]:
        return [case for case in self.cases if case.differs]


class Comparer:
    def __init__(self, process: AppProcess, file: FileUnderTest, locator: Locator, results: Agreement) -> None:
        """`results` is the rule for an exact file."""
        self._process, self._file, self._locator, self._results = process, file, locator, results
        self._in_vain = 0

    def trial(self, progress: Callable[[int], None]) -> Trial:
        """Raises Stop."""
        trial = Trial(takes_path=self._process.takes_path)
        for case in range(self._process.cases):
            progress(case + 1)
            theirs, ours = self._process.original(case), self._process.shipped(case, self._file)
            trial.cases.append(self._compared(case, theirs, ours))
            trial.has_used, trial.others = ours["has_used"], ours["others"]
            trial.shows_something |= any(map(_holds_a_value, theirs["result"].values()))
            discard(theirs)
            discard(ours)
        return trial

    def _compared(self, case: int, theirs: AppRun, ours: AppRun) -> Case:
        place = self._locator.place(theirs["calls"], ours["calls"])
        if self._agree(ours, theirs):
            return Case(case + 1, place)
        may_be_rounding = any(place.pins) and place.call != 1 and not ours["error"]
        if not may_be_rounding or self._in_vain >= MOST_IN_VAIN:
            return Case(case + 1, place, differs=True, error=ours["error"])
        # A tie may fall either way. Handed the original's own outputs, a right app gives the original's result.
        pinned = self._process.shipped(case, self._file, place.pins)
        place = self._locator.place(theirs["calls"], pinned["calls"])
        is_explained = self._agree(pinned, theirs) and place.where == "output"
        discard(pinned)
        self._in_vain = 0 if is_explained else self._in_vain + 1
        if not is_explained:
            return Case(case + 1, place, differs=True)
        within_loss = self._locator.within_loss
        is_lost = bool(within_loss.budget) and not within_loss.of_results(ours["result"], theirs["result"])
        return Case(case + 1, place, is_lost=is_lost)

    def _agree(self, ours: AppRun, theirs: AppRun) -> bool:
        return not ours["error"] and self._results.of_results(ours["result"], theirs["result"])


def _holds_a_value(ref: Ref) -> bool:
    if ref is None or not size_of(ref):
        return False
    return not is_float(dtype_of(ref)) or not np.isnan(values.load(ref)).all()
