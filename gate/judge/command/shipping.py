"""Once the command has ended, give each of its files the verdict on it as it is left."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import fields, replace

from gate.judge.command import against_source, committed, exports, later, lineage
from gate.judge.command.committed import Committed
from gate.judge.command.files import File, Version
from gate.judge.command.later import LaterFile
from gate.judge.command.memory import is_same_place
from gate.judge.ledger import Event
from gate.judge.lossy import budgets
from gate.judge.pipeline import paths, source, steps
from gate.judge.pipeline.app_check import AppCheck, NeverRun
from gate.judge.pipeline.pipeline import Link, Pipeline
from gate.judge.pipeline.stages import Earlier
from gate.judge.stop import Stop
from gate.model.plan import App, Model

FINAL = "final"  # the step that stands for all that a command does to an export in place
AFTER_THE_VERDICT = ("app", "exported", "skip", "watch")  # the keys that do not change how an export is judged
TOO_LATE = (
    "'{key}' under 'files' cannot be used for {name}: it was judged before the command gave it that name. "
    "Set the key for the whole model, give the file a 'source', or export straight to its path"
)
MENDED = "the export itself fails, and the command mends that: the file as it is left agrees with the model"


class Shipping:
    def __init__(
        self,
        files: Sequence[File],
        events: Sequence[Event],
        new_pipeline: Callable[[File], Pipeline],
        unpack: Callable[[str], str | None],
    ) -> None:
        self._files, self._events = files, events
        self._new_pipeline, self._unpack = new_pipeline, unpack
        self._judged: set[Version] = set()
        self._to_put_back: dict[str, str] = {}

    def judge(self) -> None:
        """A file that needs no verdict is judged only where another is made from it."""
        is_any_left = any(file.shipped for file in self._files)
        wanted = [file for file in self._files if file.shipped or not (file.model.source and is_any_left)]
        wanted = [file for file in wanted if not file.model.skip]
        for file in wanted:
            self._judge(file.versions[-1])
            self._finish(file)
        self._judge_apps([file for file in wanted if file.shipped or not is_any_left])
        committed.put_back(self._to_put_back)

    def _judge_apps(self, files: Sequence[File]) -> None:
        """An app that opens its files by their own paths may need only some of them."""
        never_run: dict[App, list[tuple[Pipeline, Stop]]] = {}
        have_run: set[App] = set()

        def judge(file: File, app: App, pipeline: Pipeline) -> None:
            try:
                _app_check(file, app, pipeline).judge()
            except NeverRun as stop:
                never_run.setdefault(app, []).append((pipeline, stop))
            finally:
                if pipeline.results.app:
                    have_run.add(app)

        for file in files:
            if (app := file.model.app) and file.pipeline and not file.pipeline.stopped:
                file.pipeline.attempt(functools.partial(judge, file, app, file.pipeline))
        for app in never_run.keys() - have_run:
            for pipeline, stop in never_run[app]:
                pipeline.stop(stop)

    def _judge(self, version: Version) -> None:
        if version in self._judged:
            return
        self._judged.add(version)
        file = version.file
        if file not in self._files:  # it was there before the command
            version.is_right = True
            return
        for origin in version.origins:
            self._judge(origin)
        if version is file.exported:
            self._judge_export(file, version)
        elif file.exported and not file.exported.is_right:
            self._judge_anew(file, version)
        else:
            pipeline = file.pipeline = file.pipeline or self._new_pipeline(file)
            self._attempt(pipeline, functools.partial(self._judge_later, version, FINAL if file.exported else None))
        version.is_right = bool(file.pipeline and not file.pipeline.has_failed)

    def _judge_export(self, file: File, version: Version) -> None:
        """It has been judged against the live model, unless there is a source, but maybe under another name."""
        first, model = file.pipeline, file.model
        if model.source or first is None:
            file.pipeline, version.memory = self._new_pipeline(file), None
            self._attempt(file.pipeline, functools.partial(_judge_against_source, version))
        elif version.memory and (changed := _changed_keys(file.model_when_exported, model)):
            self._judge_under_its_own_keys(file, version, changed)
        assert file.pipeline
        version.earlier = file.pipeline.earlier
        if version.earlier and file.caught and "comparable" in file.caught:  # later files are made from the whole one
            version.earlier = replace(version.earlier, graph=version.open(file.pipeline.job))

    def _judge_under_its_own_keys(self, file: File, version: Version, changed: Sequence[str]) -> None:
        memory, first = version.memory, file.pipeline
        assert memory and first

        def judge(pipeline: Pipeline) -> None:
            if too_late := [key for key in changed if key in later.DOMAIN_KEYS]:
                version.memory = None
                raise Stop("build", TOO_LATE.format(key=too_late[0], name=file.shown), "error")
            stage = memory.task.stage
            pipeline.compared_with = first.compared_with
            exports.add_signs(pipeline, memory.signs)
            task = memory.task_for(pipeline, stage.graph, stage.label, None)
            pipeline.judge([Link(None, lambda: task)], ends_deployed=not pipeline.model.steps)
            if not pipeline.has_failed:
                memory.require_proof(pipeline, file.shown)

        file.pipeline = self._successor(file, first)
        self._attempt(file.pipeline, judge)

    def _judge_anew(self, file: File, version: Version) -> None:
        """The export is wrong, and the command has changed it since. The live model explains a fault that stays."""
        first = file.pipeline
        assert first and file.exported
        if not (file.model.source or file.exported.memory):
            return
        again = self._successor(file, first)
        self._attempt(again, functools.partial(self._judge_later, version, None))
        before, now = ([op for op in each.results.ops if op.status == "fail"] for each in (first, again))
        is_another_fault = bool(now) and not any(is_same_place(one, other) for one in before for other in now)
        if file.model.source or not again.has_failed or is_another_fault:
            file.pipeline = again
        if not (again.has_failed or file.model.source):
            again.results.explain(MENDED)

    def _successor(self, file: File, first: Pipeline) -> Pipeline:
        pipeline = self._new_pipeline(file)
        pipeline.private, pipeline.input_names = first.private, first.input_names
        pipeline.results.versions |= first.results.versions
        return pipeline

    def _judge_later(self, version: Version, step: str | None, pipeline: Pipeline) -> None:
        LaterFile(pipeline, version, step, self._events).judge()

    def _finish(self, file: File) -> None:
        """Its committed twins, and the config's steps."""
        pipeline, version = file.pipeline, file.versions[-1]
        assert pipeline
        if file.shipped and (data := lineage.data_files(file.shipped)):
            kept_in = data[0] if len(data) == 1 else f"{len(data):,} other files"
            pipeline.note(f"{os.path.basename(file.shipped)} keeps its weights in {kept_in}, which must ship with it")
        index = pipeline.job.index
        is_tracked = bool(index and file.shipped and index.entry(file.shipped))
        can_go_on = not pipeline.stopped and (version.earlier or version.example is not None or file.digest)
        if can_go_on and (is_tracked or file.model.exported or pipeline.model.steps):
            self._attempt(pipeline, functools.partial(self._go_on, file, version))

    def _go_on(self, file: File, version: Version, pipeline: Pipeline) -> None:
        @functools.cache
        def as_original() -> Earlier:
            return version.earlier or against_source.as_original(pipeline, version, version.example, with_samples=False)

        pipeline.step = None
        twins = Committed(pipeline, version, as_original)
        if file.model.exported:
            twins.check_twin(file.model.exported, self._unpack)
        if pipeline.job.index:
            twins.check_staged(pipeline.job.index, self._unpack)
        self._to_put_back |= twins.to_put_back
        if pipeline.model.steps:
            earlier = as_original()
            if version.unpacked:
                earlier = replace(earlier, graph=paths.open_graph(pipeline.job, version.unpacked, "step", file.shown))
            pipeline.handed_on.append(earlier)
            pipeline.judge(steps.links(pipeline))

    def _attempt(self, pipeline: Pipeline, work: Callable[[Pipeline], None]) -> None:
        def with_user_code() -> None:
            """The command's own process has ended by now."""
            model = pipeline.model
            if model.metric_calls or any(step.call for step in model.steps):
                pipeline.worker = source.start_worker(pipeline.job, pipeline.workers)
            work(pipeline)

        pipeline.attempt(with_user_code)


def _app_check(file: File, app: App, pipeline: Pipeline) -> AppCheck:
    job, version = pipeline.job, file.versions[-1]
    pipeline.step = None
    exact = version.ancestor.open(job)
    graph = (
        version.open(job)
        if version.unpacked
        else paths.open_graph(job, file.shipped or version.path, "app", file.shown)
    )
    twins = (paths.in_project(job, file.model.exported),) if file.model.exported else ()
    if pipeline.model.steps and pipeline.earlier:
        graph, twins = pipeline.earlier.graph, ()
    return AppCheck(pipeline, app, graph, pipeline.budget or budgets.added(exact, graph), exact, twins)


def _judge_against_source(version: Version, pipeline: Pipeline) -> None:
    against_source.judge(pipeline, version, exports.comparable(pipeline.job, version), None)


def _changed_keys(before: Model, now: Model) -> list[str]:
    keys = [field.name for field in fields(Model) if field.name not in AFTER_THE_VERDICT]
    return [key for key in keys if later.differ(before, now, [key])]
