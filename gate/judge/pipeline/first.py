"""The first stage of a model: its own original, the samples of its domain, and its export."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace

from gate.judge.check import CHEAP_ELEMENTS
from gate.judge.execute.live_original import LiveOriginal
from gate.judge.execute.original import Rejected
from gate.judge.execute.runner import Run, RunFailure
from gate.judge.execute.trace import Trace
from gate.judge.explain import advice, experiments
from gate.judge.graph import checker, versions
from gate.judge.graph.output_pairs import Naming
from gate.judge.graph.refs import dtype_of, shape_of
from gate.judge.inputs import generated
from gate.judge.inputs.domain import Domain
from gate.judge.inputs.plain import WHEN_VALUES_STEER, PlainSamples, Unusable
from gate.judge.inputs.sample import Sample, held_or_set_aside
from gate.judge.inputs.sampler import Sampler
from gate.judge.numerics.tolerance import Rules
from gate.judge.observe import known, refused
from gate.judge.observe.answers import Answers
from gate.judge.observe.outputs import Outcome
from gate.judge.observe.stage import Stage
from gate.judge.pipeline import app_samples, export, interface, lost_inputs, names, paths, refusal, rules, source, steps
from gate.judge.pipeline.app_check import AppCheck
from gate.judge.pipeline.export import ExportFailed, Obtained
from gate.judge.pipeline.pipeline import Link, Pipeline
from gate.judge.pipeline.source import Built
from gate.judge.pipeline.stages import Earlier, Task
from gate.judge.search.samples import SearchSamples
from gate.judge.stop import Stop
from gate.worker import protocol

OTHER_EXPORTER = "It exports with dynamo=False. Set `export: {exporter: torchscript}` to have that file judged."


def judge_source(pipeline: Pipeline) -> None:
    """Build the config's `source`, export it, and judge the export and each step. Raises Stop."""
    pipeline.progress("build", "building")
    built = source.build(pipeline.job, pipeline.workers, pipeline.reference, pipeline.store, pipeline.note)
    pipeline.compared_with = pipeline.model.source
    pipeline.results.exporter = export.exporter_of(pipeline.model, built)
    examples = functools.partial(app_samples.examples, pipeline, built.original)
    domain = source.domain(pipeline.job, built, pipeline.store, pipeline.note, examples)
    if task := FirstStage(pipeline, built, domain).task():
        judge_path(pipeline, task)


def judge_path(pipeline: Pipeline, export_task: Task) -> None:
    """The export, each step, and the app on the last file. Raises Stop."""
    pipeline.judge([Link(None, lambda: export_task), *steps.links(pipeline)])
    if (app := pipeline.model.app) and pipeline.earlier:
        pipeline.step = None
        AppCheck(pipeline, app, pipeline.earlier.graph, pipeline.budget, export_task.stage.graph).judge()


class FirstStage:
    def __init__(self, pipeline: Pipeline, built: Built, domain: Domain) -> None:
        pipeline.private = (
            pipeline.private + [feed for _, feed in domain.given] + ([domain.example] if domain.example else [])
        )
        pipeline.worker = built.worker
        self._pipeline = pipeline
        self._model = pipeline.model
        self._built = built
        self._sampler = Sampler(domain, self._model.seed, pipeline.store)
        self._plain = PlainSamples(self._sampler, built.original, pipeline.note)
        self._own_names: tuple[Naming, ...] = ()
        self._unread: list[str] = []  # inputs, by the original
        self.obtained: Obtained | None = None

    def task(self, obtained: Obtained | None = None) -> Task | None:
        """`obtained` is the file, where a command has made it already.

        None where there is no file to judge, and the results say why. Raises Stop.
        """
        pipeline, built = self._pipeline, self._built
        try:
            answers = self._answers(obtained.graph.outputs if obtained else ())
            search = self._search(answers)
            if search and pipeline.job.threads > 1 and not self._model.app:  # it can answer on the second core
                search.start()
            obtained = obtained or export.obtain(pipeline.job, built, answers, self._sampler.axes, pipeline.progress)
            self.obtained = obtained
            if obtained.frozen and _may_read_unseen(answers.trace(answers.first_for_ops)):
                self._look_for_branches()
            return self._on_what_the_app_feeds(self._task(answers, search, obtained), obtained)
        except Unusable as unusable:
            self._add_source_failure(unusable)
        except ExportFailed as failed:
            self._add_export_failure(failed)
        finally:
            pipeline.results.versions |= built.versions()
        return None

    def as_earlier(self) -> Earlier:
        """For an ONNX file that is not judged itself, and that another was made from. Raises Stop."""
        assert self._built.graph
        try:
            answers = self._answers(())
        except Unusable as unusable:
            raise unusable.stop from None
        names = dict(zip(self._built.graph.outputs, answers.names, strict=True))
        search = self._search(answers)
        if search:
            search.let_model_go()  # each later stage runs that very file as its original
        return Earlier(self._built.graph, self._sampler, search, names)

    def _answers(self, in_file: Sequence[str]) -> Answers:
        """Raises Unusable."""
        pipeline, built, model, sampler = self._pipeline, self._built, self._model, self._sampler
        pipeline.progress("build", "running the original")
        with built.original.running() as run:
            self._plain.draw(run)
        named = names.of_outputs(
            model, built, [each for each in sampler.samples if not each.is_set_aside], pipeline.note, in_file
        )
        self._own_names = named.own
        answers = Answers(built.original, sampler.samples, named.reported, built.about.get("lenient", False))
        reads_values = any(read.kind != "length" for read in answers.trace(answers.first_for_ops).reads)
        if reads_values:
            self._look_for_branches()
        if isinstance(built.original, LiveOriginal) and not model.command:  # whose names nobody could misspell
            self._unread = list(lost_inputs.unread(answers, sampler.inputs, pipeline.store))
        for name in self._unread:
            pipeline.note(lost_inputs.never_read(name, built.about["framework"]))
        return answers

    @property
    def _is_users_export(self) -> bool:
        return bool(self._model.exported or self._model.export.call or self._model.command)

    def _look_for_branches(self) -> None:
        with self._built.original.running() as run:
            self._plain.add_generated(run, WHEN_VALUES_STEER)

    def _search(self, answers: Answers) -> SearchSamples | None:
        if self._model.search == "off":
            return None
        return SearchSamples(self._model.search, self._sampler, answers, is_lossy=bool(self._model.tolerance.budget))

    def _task(self, answers: Answers, search: SearchSamples | None, obtained: Obtained) -> Task:
        pipeline, model, graph = self._pipeline, self._model, obtained.graph
        if model.export.opset and obtained.opset == graph.opset != model.export.opset:
            pipeline.note(f"export.opset is {model.export.opset}, and the exporter wrote opset {graph.opset}")
        label, judged_by = paths.label_of(pipeline.job, graph), rules.for_export(model, answers, graph)
        stage = Stage(graph, label, answers, self._sampler, judged_by, pipeline.reference, own_names=self._own_names)
        return Task(
            stage, search, self._provenance(obtained), self._is_users_export, obtained.opset, self._exporter(obtained)
        )

    def _on_what_the_app_feeds(self, declared: Task, obtained: Obtained) -> Task:
        """The app needs the file before it can tell."""
        if not (given := app_samples.fed(self._pipeline, obtained.graph, self._sampler)):
            return declared
        sampler, answered = self._sampler.with_real(given, app_samples.ORIGIN), list[Sample]()
        with self._built.original.running() as run:
            for sample in sampler.samples:
                with contextlib.suppress(Rejected):
                    if len(outputs := run(sample.feed)) == len(declared.stage.answers.names):
                        answered.append(held_or_set_aside(replace(sample, outputs=outputs), answered))
        sampler.keep(answered)
        if not sampler.given:
            return declared
        is_wider = self._sampler.has_declared_values and not declared.stage.rules.budget
        self._sampler = sampler
        answers = Answers(
            self._built.original, sampler.samples, declared.stage.answers.names, declared.stage.answers.lenient
        )
        return replace(self._task(answers, self._search(answers), obtained), as_declared=declared if is_wider else None)

    def _provenance(self, obtained: Obtained) -> advice.Provenance:
        model = self._model
        return advice.Provenance(
            self._built.about.get("remedies", {}),
            committed=bool(model.exported),
            frozen=obtained.frozen,
            call=model.export.call,
            has_private_data=self._sampler.has_private_data,
            passed_twice=obtained.passed_twice,
            source=model.source if model.command else None,
        )

    def _exporter(self, obtained: Obtained) -> experiments.Exporter | None:
        worker, request, original = self._built.worker, obtained.request, self._built.original
        if not (worker and request) or request["call"] or not isinstance(original, LiveOriginal):
            return None

        def export_again(doing: str, *, unoptimized: bool = False, opset: int | None = None) -> str | None:
            self._pipeline.progress("optimizer", f"exporting again {doing}")
            again: protocol.Export = {
                **request,
                "path": self._pipeline.store.new_path(".onnx"),
                "unoptimized": unoptimized,
            }
            if opset:
                again["opset"] = opset
                again["options"] = {key: value for key, value in request["options"].items() if key != "opset_version"}
            try:
                return export.export(worker, again)["path"]
            except ExportFailed:
                return None

        def unoptimized() -> str | None:
            return export_again("without the optimizer", unoptimized=True) if obtained.optimized else None

        def at_opset(opset: int) -> str | None:
            is_the_tracers = self._built.about["framework"] == "torch"
            return export_again(f"at opset {opset}", opset=opset) if is_the_tracers else None

        return experiments.Exporter(original.run_captured, unoptimized, at_opset)

    def _add_source_failure(self, unusable: Unusable) -> None:
        """Where an ONNX source does not run in the reference runtime, say at which node. Raises Stop for any other."""
        pipeline, graph = self._pipeline, self._built.graph
        if self._is_the_samples_fault(unusable):
            listed = ", ".join(
                f"{name} {dtype_of(ref)}{list(shape_of(ref) or ())}" for name, ref in unusable.sample.feed.items()
            )
            first_line, newline, frames = str(unusable.stop).partition("\n")
            message = (
                f"{first_line.rstrip('.')}. That sample has {listed}: check that it fits the model{newline}{frames}"
            )
            raise Stop("build", message, "error")
        if graph is None:
            raise unusable.stop
        label = paths.label_of(pipeline.job, graph)
        interface.require_imports(graph, label)
        if too_new := versions.too_new(graph, str(unusable.stop)):
            raise Stop("load", f"{label} {too_new}")
        answers = Answers(self._built.original, [unusable.sample], list(graph.outputs))
        stage = Stage(graph, label, answers, self._sampler, Rules(self._model.tolerance), pipeline.reference)
        complaint = checker.check(graph)
        failure = RunFailure("load" if unusable.stop.phase == "load" else "run", unusable.reason)
        judge = pipeline.stage_judge()
        check = judge.runtime_judge(stage, pipeline.reference, complaint).judge_ops(
            Outcome(unusable.sample, failure=failure)
        )
        judge.add_checks(
            Task(stage, None, self._provenance(Obtained(graph)), is_named_by_user=False), complaint, [check]
        )

    def _is_the_samples_fault(self, unusable: Unusable) -> bool:
        """An ONNX source may be at fault itself, unless it runs on other data."""
        sampler, graph = self._sampler, self._built.graph
        if not any(feed is unusable.sample.feed for _, feed in sampler.given) or unusable.stop.phase == "load":
            return False
        if graph is None or sampler.samples:
            return True
        others = [feed for _, feed in sampler.given[1:]]
        with self._built.original.running() as run:
            if any(_runs(run, feed) for feed in others):
                return True
            made_up = Sampler(Domain({}, generated.declared_by(graph) or {}, {}, []), 0, self._pipeline.store)
            with contextlib.suppress(Unusable, Stop):
                PlainSamples(made_up, self._built.original, lambda _: None).draw(run)
        return bool(made_up.samples)

    def _add_export_failure(self, failed: ExportFailed) -> None:
        """Raises Stop, unless it is a known failure."""
        results = self._pipeline.results
        reason, newline, frames = str(failed.stop).partition("\n")
        if remedy := refusal.wrong_option(self._model.export, reason) or refusal.lost_input(self._unread, reason):
            raise Stop(failed.stop.phase, f"{reason.rstrip('.')}. {remedy}{newline}{frames}", failed.stop.status)
        if failed.stop.status == "error" or not failed.sources:
            raise failed.stop
        entries = known.matching(self._model.known_failures, (), failed.sources, None)
        next_step = None if entries else self._other_exporter(failed)
        next_step = next_step or advice.for_refused_export(failed.layer, reason) or advice.REWRITE
        if entries:
            reason = f"{reason} (known: {entries[0].reason})"
        op = refused.as_op(failed.sources, reason, failed.layer, next_step, is_accepted=bool(entries))
        results.ops.append(refusal.with_higher_opset(op))
        if not entries:
            raise failed.stop
        results.matched += entries
        results.note("nothing was compared: a known failure stops the export")

    def _other_exporter(self, failed: ExportFailed) -> str | None:
        """The next step, where dynamo refuses a model that the tracer exports."""
        worker, request = self._built.worker, failed.request
        if not worker or request["exporter"] != "dynamo" or request["options"]:
            return None
        self._pipeline.progress("export", "exporting with the other exporter")
        try:
            export.export(
                worker, {**request, "exporter": "torchscript", "path": self._pipeline.store.new_path(".onnx")}
            )
        except ExportFailed:
            return None
        return OTHER_EXPORTER


def _may_read_unseen(trace: Trace) -> bool:
    """The tracer also warns of conditions on sizes. In a costly model, the recording is trusted to tell them apart."""
    return trace.elements <= CHEAP_ELEMENTS or any(op.opaque for op in trace.ops)


def _runs(run: Run, feed: protocol.Feed) -> bool:
    try:
        run(feed)
    except Rejected:
        return False
    return True
