"""The path of a command: judge each export as it happens, and then the files that are left when it has ended."""

import itertools
import os
import re
from dataclasses import replace

from gate.judge import privacy
from gate.judge.command import exports, later, lineage
from gate.judge.command.exports import File
from gate.judge.command.visits import Running
from gate.judge.execute.processes import Workers
from gate.judge.execute.trace import source_from
from gate.judge.explain import advice
from gate.judge.observe import refused
from gate.judge.pipeline import paths, refusal
from gate.judge.pipeline.pipeline import Pipeline, stale_known_failures
from gate.judge.stop import Progress, Stop
from gate.model.result import Finding, ModelResult
from gate.names import file_name
from gate.process import stacks
from gate.process.child import signal_name
from gate.process.job import Job
from gate.worker import frames, registry
from gate.worker.protocol import Error
from gate.worker.reads import journal

ANOTHER_WAY = "Write this op another way, or try the other exporter."  # no known failure excuses a command that fails
LAST_LINES = 6
LONGEST_LINE = 300
NOTHING_EXPORTED = (
    "the command ended without exporting anything that could be compared. The gate sees torch.onnx.export, Keras's "
    "Model.export, tf2onnx's from_keras, jax2onnx, skl2onnx, and onnxmltools for XGBoost and LightGBM, in any Python "
    "that is not started with -I, -E or -S. For another exporter, use 'source' with 'exported'"
)


class Command:
    def __init__(self, job: Job, workers: Workers, running: Running, progress: Progress) -> None:
        self._job, self._workers, self._progress = job, workers, progress
        self._running = running
        self._files: list[File] = []
        self._errors: list[Error] = []  # that exporters raised, or the hook
        self._notes: list[str] = []
        self._parts = itertools.count(1)

    def judge(self) -> list[ModelResult]:
        """The command has a result of its own, which comes first, only where it is at fault."""
        try:
            self._follow()
            self._require_success()
            self._judge_what_is_left()
            if not self._files:
                raise Stop("export", NOTHING_EXPORTED, "error")
            self._require_configured_inputs()
        except Stop as stop:
            journal.doubt("the command did not succeed, which may not happen again")
            own = self._own_result(Finding(stop.phase, str(stop)))
            own = replace(own, status=stop.status, ops=stop.ops, notes=tuple(self._notes))
            examples = [feed for pipeline in self._pipelines for feed in pipeline.private]
            return [privacy.without_samples(own, examples), *self._results()]
        matched = [entry for pipeline in self._pipelines for entry in pipeline.results.matched]
        stale = stale_known_failures(self._job.model, matched)
        if stale and not any(pipeline.stopped for pipeline in self._pipelines):
            return [self._own_result(*stale), *self._results()]
        return self._results()

    @property
    def _pipelines(self) -> list[Pipeline]:
        return [file.pipeline for file in self._files if file.pipeline]

    def _require_configured_inputs(self) -> None:
        """A misspelt name would leave an input at its inferred values without a word."""
        names = sorted({name for pipeline in self._pipelines for name in pipeline.input_names})
        for name in self._job.model.inputs:
            if names and name not in names:
                message = f"'inputs' names '{name}', but the command's files take {', '.join(names)}"
                raise Stop("build", message, "error")

    def _own_result(self, *findings: Finding) -> ModelResult:
        model = self._job.model
        python = self._job.launches["source"].python
        return ModelResult(model.name, "fail", base=model.base, python=python, findings=findings)

    def _next_job(self) -> Job:
        return replace(self._job, part=f"_{next(self._parts)}")

    def _follow(self) -> None:
        self._progress("export", "running the command")
        for visitor in self._running.visitors():
            if "error" in visitor.caught:
                self._errors.append(visitor.caught["error"])
                continue
            self._files.append(exports.judge(self._next_job(), self._workers, visitor, self._progress))
            self._progress("export", "running the command")

    def _require_success(self) -> None:
        if status := self._running.status:
            raise self._failure(status)
        for error in self._errors:
            if error["kind"] == "gate":
                raise Stop("export", f"an export could not be followed: {error['message']}", "error")
        if self._errors and not self._files:  # many scripts print the error and carry on
            raise _refused(self._errors[-1], "the command exports nothing")
        for error in self._errors:
            self._notes.append(f"the command carried on after an export had failed: {error['message']:.200}")

    def _failure(self, status: int) -> Stop:
        how = f"the command exited with status {status}"
        if status < 0:
            how = f"the command was killed by {signal_name(-status)}"
        printed = self._workers.log.last_words()
        if dump := stacks.last_crash(printed):
            return Stop("export", how + stacks.trail(stacks.own_frames(dump)))
        if problem := _unusable_package(printed):
            advice = "Install a version that works there, or name the right interpreter under 'python' in the config"
            return Stop("environment", f"{how}: {problem}. {advice}.", "error")
        if self._errors and self._errors[-1]["message"].partition(":")[0] in printed:
            return _refused(self._errors[-1], how)
        _, raised, trace = printed.rpartition("Traceback (most recent call last):")
        lines = [line[:LONGEST_LINE] for line in re.split(r"[\r\n]+", printed) if line.strip()]
        if raised and (message := re.search(r"(?m)^\S.{0,600}", trace)):
            places = filter(None, (frames.place(*frame) for frame in frames.in_text(trace)))
            return Stop("export", f"{how}: {message[0]}{stacks.trail(places)}")
        return Stop("export", "\n  ".join([how, *lines[-LAST_LINES:]]))

    def _judge_what_is_left(self) -> None:
        events = lineage.read_events(self._running.events)
        latest = {file.path: file for file in self._files if not file.is_in_memory}
        exported = list(self._files)
        for path, file in list(latest.items()):
            later_ones = [each for each in exported[exported.index(file) + 1 :] if each.is_in_memory]
            if any(lineage.is_same(path, each.held_at, each.data) for each in later_ones):
                del latest[path]  # another export was saved over it
            elif os.path.isfile(path):
                file.shipped = path
        for path in lineage.left_behind(events, self._running.out):
            if path not in latest:
                self._judge_other(path, events, exported)
        for file in exported:
            self._finish(file, events)

    def _judge_other(self, path: str, events: list[lineage.Event], exported: list[File]) -> None:
        """A file that no exporter wrote by that name."""
        homeless = [file for file in exported if not file.shipped]
        for file in homeless:
            if lineage.is_same(path, file.held_at, file.data):
                file.shipped = path
                exports.note_products(path, file.data)
                return
        parent = self._parent(path, events)
        if parent is None:
            self._inspect(path)
            return
        exports.note_products(path, lineage.data_files(path))
        if parent.is_in_memory and not parent.shipped:
            parent.shipped = path
            return
        pipeline = Pipeline(self._next_job(), self._workers, self._progress)
        pipeline.attempt(lambda: later.judge_new(pipeline, parent, path, events))
        self._files.append(File(path, path, pipeline, shipped=path))

    def _parent(self, path: str, events: list[lineage.Event]) -> File | None:
        earlier = lineage.before_writing(path, events)
        known = {}
        for name in {file.path for file in self._files}:  # a script may export each model to the same place in turn
            in_turn = [file for file in self._files if file.path == name]
            known[name] = in_turn[min(earlier.count(("exported", name)), len(in_turn)) - 1]
        written = {name for event, name in events if event != "read"}
        for event, name in earlier:
            if event == "read" and name not in written and os.path.isfile(name):  # it was there before the command
                known[name] = File(name, name, shipped=name)
        found = lineage.parent_of(path, {name: file.held_at for name, file in known.items()}, earlier)
        return known.get(found or "")

    def _inspect(self, path: str) -> None:
        """Nothing is shown of such a file, so it is a model only where it fails."""
        pipeline = Pipeline(self._next_job(), self._workers, self._progress)
        pipeline.attempt(lambda: later.inspect(pipeline, path))
        if pipeline.stopped:
            self._files.append(File(path, path, pipeline, shipped=path))
            return
        why = "as it is not known what it was made from. It passes onnx.checker, and loads"
        self._notes.append(f"the command also wrote {os.path.basename(path)}, which was not compared, {why}")

    def _finish(self, file: File, events: list[lineage.Event]) -> None:
        """Judge the file as it ships, and the config's steps."""
        pipeline = file.pipeline
        is_changed = file.shipped is not None and not lineage.is_same(file.shipped, file.held_at, file.data)
        if pipeline is None or pipeline.earlier is None or not (is_changed or pipeline.model.steps):
            return
        path = file.shipped or file.held_at
        exports.note_products(path, lineage.data_files(path))
        pipeline.attempt(lambda: later.judge_changes(pipeline, path if is_changed else None, events))

    def _results(self) -> list[ModelResult]:
        model = self._job.model
        results = []
        for file, stem in zip(self._files, _stems(self._files), strict=True):
            assert file.pipeline
            job, folder = file.pipeline.job, file_name(stem)
            os.rename(paths.out_folder(job), paths.out_folder(replace(job, part=folder)))
            result = _with_reproducers_in(folder, file.pipeline.result(holds_known_failures=False))
            python = file.python or result.python
            results.append(replace(result, name=f"{model.name}/{stem}", base=model.base or model.name, python=python))
        if results:
            results[-1] = replace(results[-1], notes=(*results[-1].notes, *self._notes))
        return results


def _unusable_package(printed: str) -> str | None:
    """Where the last traceback shows that a framework or an exporter is missing, or cannot be imported."""
    _, raised, trace = printed.rpartition("Traceback (most recent call last):")
    error = re.search(r"(?m)^\S.{0,600}", trace)
    if not (raised and error):
        return None
    for name, package in registry.packages().items():
        if error[0].strip() == f"ModuleNotFoundError: No module named '{name}'":
            return f"the package {package.installed_as} is not installed"
        if re.search(rf'-packages[\\/]{name}[\\/]__init__\.py", line \d+, in <module>', trace):
            return f"the package {package.installed_as} cannot be imported: {error[0]}"
    return None


def _refused(error: Error, how: str) -> Stop:
    reason = error["message"]
    message = f"{how}, as the export fails: {reason}{stacks.trail(error['frames'])}"
    if error["kind"] != "model":
        return Stop("environment", message, "error")
    if not error["sources"]:
        return Stop("export", message)
    next_step = refusal.higher_opset(reason) or advice.for_refused_export(error["layer"], reason) or ANOTHER_WAY
    op = refused.as_op(tuple(map(source_from, error["sources"])), reason, error["layer"], next_step)
    return Stop("export", message, ops=(op,))


def _stems(files: list[File]) -> list[str]:
    """A repeated one gets a number. The files that ship have the first choice."""
    stems: dict[int, str] = {}
    for place, file in sorted(enumerate(files), key=lambda pair: not pair[1].shipped):
        wanted = os.path.splitext(os.path.basename(file.shipped or file.path))[0]
        if file.is_in_memory and not file.shipped:
            wanted = "model"
        choices = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
        stems[place] = next(stem for stem in choices if stem not in stems.values())
    return [stems[place] for place in range(len(files))]


def _with_reproducers_in(folder: str, result: ModelResult) -> ModelResult:
    ops = [replace(op, repro=f"{folder}/{op.repro}") if op.repro else op for op in result.ops]
    return replace(result, ops=tuple(ops))
