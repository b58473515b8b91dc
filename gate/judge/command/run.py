"""The path of a command: judge each export as it happens, and then the files that are left when it has ended."""

import functools
import itertools
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace

from gate.errors import suggest
from gate.judge import ledger, privacy
from gate.judge.command import ending, exports, files, left, lineage, overwritten, unpack
from gate.judge.command.family import Family
from gate.judge.command.files import File
from gate.judge.command.shipping import Shipping
from gate.judge.command.visits import Running, Visitor
from gate.judge.execute.processes import Workers
from gate.judge.execute.trace import source_from
from gate.judge.pipeline import paths
from gate.judge.pipeline.pipeline import Pipeline, stale_known_failures
from gate.judge.stop import Progress, Stop
from gate.model.plan import Model
from gate.model.result import Finding, ModelResult
from gate.names import file_name
from gate.process.job import Job, for_entry
from gate.worker.command.messages import Caught
from gate.worker.reads import journal

NOTHING_EXPORTED = (
    "the command ended without exporting anything, and left no .onnx or .ort file. The gate looks in the repository "
    "and in {out}, and at what is written by any Python that is not started with -I, -E or -S"
)


class Command:
    def __init__(self, job: Job, workers: Workers, running: Running, progress: Progress) -> None:
        self._job, self._workers, self._progress = job, workers, progress
        self._running = running
        self._visits: list[Caught] = []
        self._files: list[File] = []
        self._parts = itertools.count(1)
        self._folders: dict[File, list[str]] = {}  # for what the user may keep, the export first

    def judge(self) -> list[ModelResult]:
        """The command has a result of its own, which comes first, only where it is at fault."""
        try:
            self._follow()
            self._require_success()
            self._judge_what_is_left()
            stops = ending.unmended(self._job, self._visits, self._files) or list(self._misses_of_the_config())
        except Stop as stop:
            files.give_names(self._files)
            stops = [stop]
        if stops:
            journal.doubt("the command did not succeed, which may not happen again")
            own = self._own_result(*(Finding(stop.phase, str(stop)) for stop in stops))
            status = "error" if any(stop.status == "error" for stop in stops) else own.status
            own = replace(own, status=status, ops=tuple(op for stop in stops for op in stop.ops))
            if own.ops:  # an exporter has refused them
                own = _with_call(own, [caught for caught in self._visits if "error" in caught][-1])
            examples = [feed for file in self._files if file.pipeline for feed in file.pipeline.private]
            return [privacy.without_samples(own, examples), *self._results()]
        if stale := self._stale_known_failures():
            return [self._own_result(*stale), *self._results()]
        return self._results()

    def _follow(self) -> None:
        self._progress("export", "running the command")
        for visitor in self._running.visitors():
            self._visits.append(visitor.caught)
            if "error" not in visitor.caught:
                self._receive(visitor)
                self._progress("export", "running the command")

    def _receive(self, visitor: Visitor) -> None:
        model, caught = self._job.model, visitor.caught
        part = f"_{next(self._parts)}"
        file = exports.receive(replace(self._job, part=part), visitor)
        self._files = [each for each in self._files if each.path != caught.get("replaces")]
        if not (model.steps or model.app or model.exported or model.files):  # these come back to an export
            overwritten.free_those_at(file.path, self._files, ledger.read(self._job))
        self._files.append(file)
        self._folders[file] = [part]
        if all(each.source for each in model.with_entries):  # the live model is not the one to match
            return
        file.name = "" if file.is_in_memory else file.stem
        file.model = file.model_when_exported = model.for_file([""] if file.is_in_memory else file.names)
        pipeline = file.pipeline = self._pipeline(file, replace(file.model, source=""), part)
        pipeline.attempt(lambda: exports.judge(pipeline, file.versions[0], visitor))
        if memory := file.versions[0].memory:
            memory.has_failed = pipeline.has_failed

    def _require_success(self) -> None:
        errors = [caught["error"] for caught in self._visits if "error" in caught]
        if status := self._running.status:
            raise ending.failure(status, self._workers.log.last_words(), errors)
        for error in errors:
            if error["kind"] == "gate":
                raise Stop("export", f"an export could not be followed: {error['message']}", "error")

    def _judge_what_is_left(self) -> None:
        job, events = self._job, ledger.read(self._job)
        self._progress("export", "looking for the files that the command has left")
        as_onnx = functools.cache(functools.partial(unpack.as_onnx, job, self._workers))
        family = Family(self._files, events, as_onnx)
        paths_left = left.find(job, self._running, events, family.is_made_from_an_export)
        for path in paths_left:
            exports.note_products(path, lineage.data_files(path))
        self._files = family.sort_out(paths_left)
        files.give_names(self._files)
        for file in self._files:
            file.model = job.model.for_file(file.names)
        self._find_the_twins_file()
        Shipping(self._files, events, self._new_pipeline, as_onnx).judge()

    def _find_the_twins_file(self) -> None:
        """`exported` beside the command is for its only file, or for the one of that name. Raises Stop."""
        twin = self._job.model.exported
        heirs = [file for file in self._files if twin and file.model.exported == twin and not file.model.skip]
        chosen = [file for file in heirs if file.shipped] or heirs
        if twin and len(chosen) > 1:
            chosen = [file for file in chosen if file.shown == os.path.basename(twin)]
        if heirs and not chosen:
            message = "the command leaves several files. Move 'exported' to the entry of one of them under 'files'"
            raise Stop("build", message, "error")
        for file in heirs:
            if file not in chosen:
                file.model = replace(file.model, exported=None)

    def _new_pipeline(self, file: File) -> Pipeline:
        part = f"_{next(self._parts)}"
        self._folders.setdefault(file, []).append(part)
        return self._pipeline(file, file.model, part)

    def _pipeline(self, file: File, model: Model, part: str) -> Pipeline:
        """To the stages, `exported` would be the file to judge."""
        launches = dict(self._job.launches)
        for entry in self._job.model.entries_for(file.names):
            prefix = for_entry(entry.pattern, "")
            own = {name.removeprefix(prefix): each for name, each in launches.items() if name.startswith(prefix)}
            launches |= own
        job = replace(self._job, model=replace(model, exported=None), launches=launches, part=part)
        return Pipeline(job, self._workers.for_job(job), self._progress)

    def _misses_of_the_config(self) -> Iterator[Stop]:
        """A misspelt name would leave a file or an input without its settings, and without a word."""
        model = self._job.model
        if not self._files:
            yield Stop("export", NOTHING_EXPORTED, "error")
            return
        if not self._reported():
            yield Stop("export", "every file of the command is skipped, so nothing was judged", "error")
        for entry in model.files:
            matched = [file for file in self._files if entry in model.entries_for(file.names)]
            if not matched and not entry.model.skip:
                listed = [file.name for file in self._files]
                hint = suggest(entry.pattern, listed) or f" It leaves {', '.join(listed)}."
                yield Stop(
                    "build", f"'files' names '{entry.pattern}', but the command leaves no such file.{hint}", "error"
                )
        pipelines = [file.pipeline for file in self._files if file.pipeline]
        names = sorted({name for pipeline in pipelines for name in pipeline.input_names})
        for name in dict.fromkeys(name for each in model.with_entries for name in each.inputs):
            if names and name not in names:
                yield Stop(
                    "build", f"'inputs' names '{name}', but the command's files take {', '.join(names)}", "error"
                )

    def _stale_known_failures(self) -> list[Finding]:
        """An entry must match in one of the files that it is for."""
        pipelines = [file.pipeline for file in self._reported() if file.pipeline]
        if any(pipeline.stopped for pipeline in pipelines):
            return []
        entries = []
        for entry in (each for pipeline in pipelines for each in pipeline.model.known_failures):
            if entry not in entries:
                entries.append(entry)
        matched = [entry for pipeline in pipelines for entry in pipeline.results.matched]
        return stale_known_failures(replace(self._job.model, known_failures=tuple(entries)), matched)

    def _own_result(self, *findings: Finding) -> ModelResult:
        model = self._job.model
        python = self._job.launches["source"].python
        return ModelResult(model.name, "fail", base=model.base, python=python, findings=findings)

    def _reported(self) -> list[File]:
        return [file for file in self._files if file.pipeline and not (file.model.skip or self._is_superseded(file))]

    def _is_superseded(self, file: File) -> bool:
        """Whether it is an export that is not left, and that a file which is left speaks for."""
        if file.shipped or not (file.caught and file.pipeline):
            return False
        heirs = [each for each in self._files if file.exported in each.versions[-1].made_from and not each.model.skip]
        if file.model.source or (file.pipeline.has_failed and not file.test):
            exports_to_its_path = [each.caught for each in self._files if each.caught and each.shipped == file.path]
            is_exported_again = any(caught["model"] == file.caught["model"] for caught in exports_to_its_path)
            is_mended = bool(heirs) and all(each.versions[-1].is_right for each in heirs)
            return is_exported_again or is_mended or bool(heirs and file.model.source)
        return False

    def _results(self) -> list[ModelResult]:
        model, results = self._job.model, []
        for file in self._reported():
            assert file.pipeline
            for text in file.notes:
                file.pipeline.note(text)
            folder = file_name(file.name)
            self._move_to(folder, file)
            result = _with_reproducers_in(folder, file.pipeline.result(holds_known_failures=False))
            python = file.caught["python"] if file.caught else result.python
            named = replace(result, name=f"{model.name}/{file.name}", base=model.base or model.name, python=python)
            results.append(_with_call(named, _call_behind(file)))
        for part in itertools.chain.from_iterable(self._folders.values()):
            shutil.rmtree(paths.out_folder(replace(self._job, part=part)), ignore_errors=True)
        skipped = [f"{file.shown} is skipped: {file.model.skip}" for file in self._files if file.model.skip]
        if results:
            results[-1] = replace(results[-1], notes=(*results[-1].notes, *skipped))
        return results

    def _move_to(self, folder: str, file: File) -> None:
        """Its pipeline's files, and the export if another pipeline has that."""
        assert file.pipeline
        target = paths.out_folder(replace(self._job, part=folder))
        os.rename(paths.out_folder(file.pipeline.job), target)
        if file.exported and os.path.exists(file.exported.path):
            lineage.copy(file.exported.path, os.path.join(target, os.path.basename(file.exported.path)))


def _call_behind(file: File) -> Caught:
    """Of the export that the file is, or was made from."""
    return file.caught or file.versions[-1].ancestor.file.caught or {}


def _with_call(result: ModelResult, caught: Caught) -> ModelResult:
    place = caught.get("called_at", {})
    exported_at = source_from(place) if place.get("file") else None
    return replace(result, exporter=caught.get("exporter"), exported_at=exported_at)


def _with_reproducers_in(folder: str, result: ModelResult) -> ModelResult:
    ops = [replace(op, repro=f"{folder}/{op.repro}") if op.repro else op for op in result.ops]
    return replace(result, ops=tuple(ops))
