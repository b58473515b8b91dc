"""Hold the app's ONNX path to its Python path, on the file that ships."""

import contextlib
import os
from dataclasses import dataclass, replace

from gate import pasted
from gate.judge.app import wording
from gate.judge.app.agreement import Agreement
from gate.judge.app.locate import Locator
from gate.judge.app.trial import Case, Comparer, Trial
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.pipeline import app_samples, paths
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.stop import Stop
from gate.model.plan import App, Budget
from gate.model.result import AppResult, Finding
from gate.process import stacks
from gate.worker.protocol import Feed, FileUnderTest


class NeverRun(Stop):
    """The app did not run the file. It may be for another of a command's files."""


@dataclass(frozen=True)
class AppCheck:
    pipeline: Pipeline
    app: App
    graph: Graph
    budget: Budget | None
    exact: Graph | None  # the file that a lossy one was made from
    twins: tuple[str, ...] = ()

    def judge(self) -> None:
        """Raises Stop."""
        results = self.pipeline.results
        trial = self._trial(self.graph, self.budget)
        self._require_use(trial)
        if not trial.shows_something:
            raise Stop("app", f"{self.app.original} returns no value in any case, so nothing was compared", "error")
        differing, lost = trial.differing, [case for case in trial.cases if case.is_lost]
        if differing and self._is_right_on_the_exact_file(trial):
            differing, lost = [], [*lost, *differing]
        count = len(trial.cases)
        if differing:
            start = f"{len(differing):,} of {count:,} of the app's results differ"
            self._fail(start, differing, AppResult(count, len(differing) + len(lost)))
        elif mistaken := _fed_wrongly(trial):
            start = f"the app's results agree, but in {len(mistaken):,} of {count:,} cases the model's outputs differ"
            self._fail(start, mistaken, AppResult(count, len(lost)))
        else:
            results.app = AppResult(count, len(lost), "model" if lost else None)
            self._note_other_inputs(trial)
            if lost and not results.metrics:
                raise self._needs_a_metric(len(lost), count)

    def _trial(self, graph: Graph, budget: Budget | None) -> Trial:
        pipeline = self.pipeline
        with app_samples.process_of(pipeline) as process, pipeline.reference.session(graph.path, optimize=True) as run:

            def run_file(feed: Feed) -> Feed:
                with contextlib.suppress(RunFailure, Stop):
                    return dict(zip(graph.outputs, run(binding.feed_for(graph, feed, convert=True)), strict=False))
                return {}

            def progress(case: int) -> None:
                if case & (case - 1) == 0:
                    pipeline.progress("app", f"running the app on case {case:,} of {process.cases:,}")

            bound = pipeline.model.tolerance.every_output
            locator = Locator(run_file, Agreement(budget, bound), Agreement())
            file = app_samples.under_test(graph, self.twins)
            return Comparer(process, file, locator, Agreement(None, bound)).trial(progress)

    def _require_use(self, trial: Trial) -> None:
        if trial.has_used or (trial.takes_path and not trial.others and self._minds_a_broken_file(trial)):
            return
        job, error = self.pipeline.job, trial.cases[0].error
        instead = f". It ran {paths.label(job, trial.others[0])}" if trial.others else ""
        remedy = wording.USE_THE_PARAMETER if trial.takes_path else wording.ADD_THE_PARAMETER
        if error:
            remedy = f"It raises {error['message']}{stacks.trail(error['frames'])}"
        label = paths.label_of(job, self.graph)
        message = f"{self.app.shipped} never ran {label}, so it shows nothing of that file{instead}. {remedy}"
        raise NeverRun("app", message, "error")

    def _minds_a_broken_file(self, trial: Trial) -> bool:
        """For an app in another runtime or process, whose use of the file cannot be watched."""
        working = [case for case in trial.cases if not case.error]
        if not working:
            return False
        folder, name = os.path.split(os.path.abspath(self.graph.path))
        other = self.pipeline.store.new_path()
        os.mkdir(other)
        for neighbour in set(os.listdir(folder)) - {name}:  # or it would fail for lack of its labels
            with contextlib.suppress(OSError):
                os.symlink(os.path.join(folder, neighbour), os.path.join(other, neighbour))
        broken: FileUnderTest = {"path": os.path.join(other, name), "twins": [], "data": []}
        with open(broken["path"], "wb") as file:
            file.write(b"no model")
        with app_samples.process_of(self.pipeline) as process:
            return bool(process.shipped(working[0].number - 1, broken)["error"])

    def _is_right_on_the_exact_file(self, trial: Trial) -> bool:
        """Then what differs is the file's loss, though the calls could not show that."""
        if not (self.budget and self.exact and trial.takes_path) or any(case.error for case in trial.cases):
            return False
        on_exact = self._trial(self.exact, None)
        return on_exact.has_used == trial.has_used and not (on_exact.differing or _fed_wrongly(on_exact))

    def _fail(self, start: str, cases: list[Case], figures: AppResult) -> None:
        results, case = self.pipeline.results, wording.typical(cases)
        place = case.place
        results.app = replace(figures, where=place.where, call=place.call if place.where else None)
        rest = wording.difference(self.app, case, is_file_right=not results.findings)
        results.findings.append(Finding("app", start + rest))

    def _note_other_inputs(self, trial: Trial) -> None:
        wheres = [case.place.where for case in trial.cases]
        if wheres.count(None) > len(wheres) / 2:
            self.pipeline.note(wording.IN_OTHER_WAYS)
        elif wheres.count("input") > len(wheres) / 2 and not self.budget:
            case = wording.typical(trial.cases)
            rest = wording.difference(self.app, case, is_file_right=True)
            self.pipeline.note(f"the app's results agree, though its two paths differ{rest}")

    def _needs_a_metric(self, lost: int, count: int) -> Stop:
        metric = pasted.keys(tolerance={"metrics": [{"name": "top1", "min": 0.99}]})
        where = "under the step" if self.pipeline.model.steps else "for this file"
        message = (
            f"{self.budget} changes {lost:,} of {count:,} of the app's results, and nothing says that this will do"
        )
        return Stop("app", f"{message}. Say what your task needs, as in {metric} {where}", "error")


def _fed_wrongly(trial: Trial) -> list[Case]:
    """A few easy cases keep their label under a wrong normalization. One odd case is likelier a warm-up call."""
    places = [case for case in trial.cases if case.place.where == "input" and case.place.cause]
    mistaken = [case for case in places if case.place.cause and case.place.cause.is_a_mistake]
    return mistaken if len(mistaken) > len(trial.cases) / 2 else []
