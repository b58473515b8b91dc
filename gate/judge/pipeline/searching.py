"""Choose the samples of the search for each file, follow their differences, and report what is found."""

from gate.judge.check import Checker, RuntimeCheck
from gate.judge.inputs.sampler import Sampler
from gate.judge.pipeline import paths
from gate.judge.pipeline.file_run import Runs
from gate.judge.results import ResultBuilder
from gate.judge.search import witnesses
from gate.judge.search.choice import Choice, Found, tried_plainly
from gate.judge.search.hunt import Hunt, Witness
from gate.judge.stop import Note, Progress
from gate.judge.verdict.baseline import Baseline
from gate.judge.verdict.candidate import Candidate
from gate.model.result import Finding
from gate.process.job import Job


class Searching:
    """A lossy file is not searched: it is made for data like the samples, and may overflow or clip on any other."""

    def __init__(self, job: Job, sampler: Sampler, progress: Progress) -> None:
        self._job = job
        self._sampler = sampler
        self._progress = progress
        self._choice: Choice | None = None

    def prepare(self, baseline: Baseline, *, knows_nan: bool) -> None:
        """The original can answer on the second core, while it is exported or the file's ops are judged."""
        model = self._job.model
        if model.search == "off" or model.tolerance.budget:
            return
        self._choice = Choice(model.search, self._sampler, baseline, knows_nan=knows_nan)
        if self._job.threads > 1:
            self._choice.start()

    def _choice_for(self, candidate: Candidate) -> Choice | None:
        return self._choice if candidate.outputs and not candidate.rules.budget else None

    def samples_for(self, candidate: Candidate) -> list[Found]:
        choice = self._choice_for(candidate)
        if choice is None:
            return []
        self._progress("run", "running the original on samples of the search")
        return choice.for_candidate(candidate)

    def check(self, checking: Checker, runs: Runs, note: Note) -> tuple[RuntimeCheck, Witness | None]:
        check = checking.check(runs.plain)
        choice = self._choice_for(check.candidate)
        if checking.failing or choice is None:
            return check, Witness(checking.failing, is_plain=True) if checking.failing else None
        hunt = Hunt(choice, check.candidate, check.runner, checking)
        witness = hunt.follow(runs.found, runs.searched)
        for text in hunt.notes.values():
            note(text)
        return checking.result(), witness

    def report(self, check: RuntimeCheck, witness: Witness | None, results: ResultBuilder) -> None:
        results.tried = self._choice.tried() if self._choice else tried_plainly(self._sampler)
        if witness is None:
            return
        witnesses.save(witness.sample, paths.out_folder(self._job))
        if witness.is_plain:
            return
        way_out = f"set {witness.ruled_out_by}" if witness.ruled_out_by else "give 'samples' that leave it out"
        message = (
            f"the search found this with {witness.sample.label}, which --out keeps as {witnesses.NAME}. "
            f"If the model never gets such input, {way_out}"
        )
        runtime, step = check.runner.runtime.id, check.candidate.step
        results.findings.append(Finding("outputs", message, runtime, step, witness.sample.label))
