"""The path of one model: build and export it, then judge the export and the result of each step."""

from collections.abc import Sequence
from dataclasses import replace

from gate.judge.execute.live_original import LiveOriginal
from gate.judge.execute.processes import Workers
from gate.judge.execute.runner import Runner
from gate.judge.explain import advice, experiments
from gate.judge.graph.output_pairs import Naming
from gate.judge.inputs.sampler import WHEN_VALUES_STEER, Domain, Sampler, Unusable
from gate.judge.pipeline import export, lost_inputs, names, refusal, source
from gate.judge.pipeline.export import ExportFailed, Obtained
from gate.judge.pipeline.judging import Judging
from gate.judge.pipeline.runtimes import Runtimes
from gate.judge.pipeline.source import Built
from gate.judge.results import ResultBuilder
from gate.judge.stop import Progress, Stop
from gate.judge.verdict import known
from gate.judge.verdict.baseline import Baseline
from gate.model.plan import KnownFailure, Model
from gate.model.result import Op, RuntimeUsed
from gate.process.job import Job
from gate.worker import protocol, values


class Pipeline:
    def __init__(self, job: Job, workers: Workers, results: ResultBuilder, progress: Progress) -> None:
        self.store = values.Store(job.scratch)
        self.note = results.note
        self.matched: list[KnownFailure] = []
        self.private: list[protocol.Feed] = []  # the user's own samples
        self._job = job
        self._workers = workers
        self._results = results
        self._progress = progress
        self._own_names: tuple[Naming, ...] = ()
        self._unread: list[str] = []  # inputs, by the original
        self._runtimes = Runtimes(job, workers)
        self._judging: Judging | None = None

    @property
    def step(self) -> str | None:
        """The one being judged."""
        return self._judging.step if self._judging else None

    @property
    def runtimes_used(self) -> tuple[RuntimeUsed, ...]:
        return self._runtimes.used

    @property
    def reference(self) -> Runner:
        return self._runtimes.reference

    @property
    def model(self) -> Model:
        return self._job.model

    @model.setter
    def model(self, model: Model) -> None:
        """For what is known only once a command's files are open, such as their budget."""
        self._job = replace(self._job, model=model)

    def start(self) -> None:
        """Raises Stop, as do `run` and `judge`."""
        self._progress("environment", "starting")
        self._runtimes.start()

    def run(self) -> None:
        self._progress("build", "building")
        built = source.build(self._job, self._workers, self.reference, self.store, self.note)
        self._results.exporter = export.exporter_of(self.model, built)
        self.judge(built, source.domain(self._job, built, self.store, self.note))

    def judge(self, built: Built, domain: Domain, obtained: Obtained | None = None) -> None:
        """`obtained` is the file, where a command has made it already."""
        self.private = [feed for _, feed in domain.given]
        sampler = Sampler(domain, self.model.seed, self.store, self._results.note)
        judging = Judging(self._job, self._workers, self._runtimes, self._results, self._progress, built, sampler)
        self._judging = judging
        try:
            baseline = self._baseline(built, sampler, obtained.graph.outputs if obtained else ())
            judging.prepare_search(baseline)
            obtained = obtained or export.obtain(self._job, built, baseline, sampler.axes, self._progress)
            if obtained.frozen:
                _look_for_branches(built, sampler)
        except Unusable as unusable:
            judging.locate_source_failure(unusable)
        except ExportFailed as failed:
            self._add_export_failure(failed)
        else:
            self._results.versions |= built.versions()
            judging.judge_all(baseline, obtained, self._own_names, self._exporter(built, obtained))
        finally:
            self._results.versions |= built.versions()
        self.matched += judging.matched

    def _baseline(self, built: Built, sampler: Sampler, in_file: Sequence[str]) -> Baseline:
        """Raises Unusable."""
        self._progress("build", "running the original")
        with built.original.running() as run:
            sampler.draw(run)
        named = names.of_outputs(self.model, built, sampler.samples, self._results.note, in_file)
        self._own_names = named.own
        baseline = Baseline(built.original, sampler.samples, named.reported, built.about.get("lenient", False))
        reads_values = any(read.kind != "length" for read in baseline.trace(baseline.first_for_ops).reads)
        is_own_export = self.model.exported or self.model.export.call or self.model.command
        if reads_values and is_own_export:  # no tracer will warn us
            _look_for_branches(built, sampler)
        if isinstance(built.original, LiveOriginal) and not self.model.command:  # whose names nobody could misspell
            self._unread = list(lost_inputs.unread(baseline, sampler.inputs, self.store))
        for name in self._unread:
            self._results.note(lost_inputs.never_read(name, built.about["framework"]))
        return baseline

    def _exporter(self, built: Built, obtained: Obtained) -> experiments.Exporter | None:
        """None unless the framework's own exporter made the file."""
        worker, request = built.worker, obtained.request
        if worker is None or request is None or request["call"] or not isinstance(built.original, LiveOriginal):
            return None

        def export_unoptimized() -> str | None:
            if not obtained.optimized:
                return None
            self._progress("optimizer", "exporting again without the optimizer")
            try:
                again: protocol.Export = {**request, "path": self.store.new_path(".onnx"), "unoptimized": True}
                return export.export(worker, again)["path"]
            except ExportFailed:
                return None

        return experiments.Exporter(built.original.run_captured, export_unoptimized)

    def _add_export_failure(self, failed: ExportFailed) -> None:
        reason, newline, frames = str(failed.stop).partition("\n")
        if remedy := refusal.wrong_option(self.model.export, reason) or refusal.lost_input(self._unread, reason):
            raise Stop(failed.stop.stage, f"{reason.rstrip('.')}. {remedy}{newline}{frames}", failed.stop.status)
        if failed.stop.status == "error" or not failed.sources:
            raise failed.stop
        entries = known.matching(self.model.known_failures, (), failed.sources, None)
        next_step = refusal.higher_opset(reason) or advice.for_refused_export(failed.layer, reason)
        op = Op("fail", (), failed.sources, reason=reason, layer=failed.layer, next_step=next_step, evidence="alone")
        if not entries:
            self._results.ops.append(op)
            raise failed.stop
        self.matched += entries
        self._results.ops.append(
            replace(op, status="known", evidence="none", reason=f"{reason} (known: {entries[0].reason})")
        )
        self._results.note("nothing was compared: a known failure stops the export")


def _look_for_branches(built: Built, sampler: Sampler) -> None:
    with built.original.running() as run:
        sampler.add_generated(run, WHEN_VALUES_STEER)
