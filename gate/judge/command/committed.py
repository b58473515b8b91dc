"""A committed file must behave as the one that the command makes now: its twin, or what git has staged for it."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace

from gate.judge.command import lineage
from gate.judge.command.files import Version
from gate.judge.graph import description, policy, sameness
from gate.judge.graph.load import Graph
from gate.judge.pipeline import paths, rules, stages
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.pipeline.stages import Earlier
from gate.judge.results import ResultBuilder
from gate.judge.stop import Stop
from gate.model.result import File, Finding
from gate.process.index import Index
from gate.worker.reads import journal

# Keys of metadata that tell when, where and with what a file was made, and not what it is.
OF_THE_OCCASION = re.compile(r"date|time|created|version|commit|sha|revision|host|user|build|^pkg\.", re.IGNORECASE)
STALE = "what is staged for {0} is stale: {1}. The new file is in its place: git add {0}"
STALE_TWIN = "{} is stale: {}. Replace it with the {} that the command makes now"


class Committed:
    def __init__(self, pipeline: Pipeline, fresh: Version, as_original: Callable[[], Earlier]) -> None:
        self._pipeline, self._fresh, self._as_original = pipeline, fresh, as_original
        self.to_put_back: dict[str, str] = {}  # each tracked file, to a copy of what is staged for it

    def check_twin(self, exported: str, unpack: Callable[[str], str | None]) -> None:
        """Raises Stop."""
        pipeline = self._pipeline
        path = os.path.realpath(paths.in_project(pipeline.job, exported))
        if path == self._fresh.file.shipped:
            return
        if why := self._difference(path, exported, unpack):
            pipeline.results.findings.append(
                Finding("export", STALE_TWIN.format(exported, why, self._fresh.file.shown))
            )
        else:
            pipeline.results.explain(f"{exported} behaves as this file")

    def check_staged(self, index: Index, unpack: Callable[[str], str | None]) -> None:
        """Where the command has rewritten a tracked file. Raises Stop."""
        pipeline, path = self._pipeline, self._fresh.file.shipped
        if path is None or not index.entry(path):
            return
        label = paths.label(pipeline.job, path)
        staged = _write_out(index, path, tempfile.mkdtemp(dir=pipeline.job.scratch))
        if lineage.is_same(path, staged[path], lineage.data_files(path)):
            return
        if why := self._difference(staged[path], "the staged file", unpack):
            journal.doubt("its file is stale until the new one is staged")
            pipeline.results.findings.append(Finding("export", STALE.format(label, why)))
            return
        pipeline.note(f"what is staged for {label} behaves as the new file, and is put back")
        self.to_put_back = staged

    def _difference(self, path: str, label: str, unpack: Callable[[str], str | None]) -> str | None:
        """How that file differs from the fresh one, if it does."""
        pipeline = self._pipeline
        fresh = self._fresh.open(pipeline.job)
        try:
            twin = paths.open_graph(pipeline.job, unpack(path) or path, "export", label)
            twin.path = path
            if why := _in_description(description.describe(twin), description.describe(fresh)):
                return why
            if sameness.is_same_model(twin, fresh):
                return None
            return next(iter(policy.breaches(pipeline.model.policy, twin)), None) or self._in_behaviour(twin, label)
        except Stop as stop:
            if stop.status == "error":
                raise
            return str(stop).rstrip(".")

    def _in_behaviour(self, twin: Graph, label: str) -> str | None:
        pipeline = self._pipeline
        earlier = self._as_original().with_own_inputs()
        earlier = replace(earlier, names={name: own or name for name, own in earlier.names.items()})
        answers = earlier.answers(pipeline.reference, label)
        judged_by = rules.for_twin(pipeline.model, answers, twin)
        task = stages.after(earlier, answers, twin, label, judged_by, pipeline.reference, step=None, maker="command")
        found = ResultBuilder(tempfile.mkdtemp(dir=pipeline.job.scratch))
        pipeline.stage_judge(found).judge(task, pipeline.runners)
        if not found.findings:
            return None
        about_an_op = [finding for finding in found.findings if finding.stage == "ops"]
        return f"against the new file, {(about_an_op or found.findings)[0].message.splitlines()[0].rstrip('.')}"


def put_back(staged: dict[str, str]) -> None:
    """Once nothing reads the new files any more."""
    with journal.unobserved():
        for path, copy in staged.items():
            shutil.copyfile(copy, path)


def _write_out(index: Index, path: str, folder: str) -> dict[str, str]:
    """Each tracked file of the staged model, to its copy. Weights that git does not track are those that are there."""
    with journal.unobserved():
        (copy,) = index.write_out([path], folder)
        staged = {path: copy}
        for name in lineage.data_files(copy):
            data, target = os.path.join(os.path.dirname(path), name), os.path.join(os.path.dirname(copy), name)
            if index.entry(data):
                (staged[data],) = index.write_out([data], folder)
            elif os.path.isfile(data):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                shutil.copyfile(data, target)
    return staged


def _in_description(twin: File, fresh: File) -> str | None:
    """What an app can read of a file besides its results."""

    def interface(file: File) -> list[object]:
        shapes = [[size if isinstance(size, int) else None for size in port.shape or ()] for port in file.inputs]
        return [shapes, [(port.name, port.type) for port in (*file.inputs, *file.outputs)]]

    if interface(twin) != interface(fresh):
        return "it has other inputs or outputs than the new file"
    for key in sorted(twin.metadata.keys() | fresh.metadata.keys()):
        if twin.metadata.get(key) != fresh.metadata.get(key) and not OF_THE_OCCASION.search(key):
            return f"its metadata has another '{key}' than the new file's"
    return None
