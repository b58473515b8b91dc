"""Build the original, draw its samples, and get its export."""

import os
import shutil
from dataclasses import dataclass, replace
from typing import Any

from gate import records
from gate.judge import samples
from gate.judge.bench import Bench, Stop
from gate.judge.files import BadFile
from gate.judge.graph import Graph
from gate.judge.onnx_original import OnnxOriginal
from gate.judge.original import Original, Worker
from gate.judge.pieces import Feed
from gate.judge.runner import Runner
from gate.judge.samples import Sampler, generated, real
from gate.judge.subject import Reference
from gate.model.plan import Input, is_callable
from gate.model.result import Source
from gate.process.child import Raised
from gate.worker import protocol


@dataclass
class ExportFailed(Exception):
    stop: Stop
    sources: tuple[Source, ...]
    layer: str | None


def open_graph(bench: Bench, path: str, stage: str, label: str) -> Graph:
    try:
        return Graph(path, bench.job.scratch)
    except BadFile as problem:
        raise Stop(stage, f"{label} {problem}") from None


class Capture:
    def __init__(self, bench: Bench, plain: Runner) -> None:
        self.bench, self.model = bench, bench.model
        self._require_files()
        bench.progress("build", "building")
        self.worker = Worker(bench) if "source" in bench.job.launches else None
        self.about: dict[str, Any] = {"framework": "onnx", "path": bench.path(self.model.source)}
        if self.worker:
            source = {"reference": self.model.source, "is_file": not is_callable(self.model.source)}
            self.about = self.worker.call("build", self.model.source, "source.build", args=self.model.args, **source)
        for note in self.about.get("notes", ()):
            bench.note(note)
        self.source_graph: Graph | None = None
        self.original: Original
        if "path" in self.about or not self.worker:
            self.source_graph = open_graph(bench, self.about["path"], "build", self.model.source)
            self.original = OnnxOriginal(self.source_graph, plain, {})
        else:
            self.original = self.worker
        given = self._given()
        self.sampler = Sampler(bench, self._declared(bool(given)), given)

    @property
    def exports(self) -> bool:
        """Whether the file to judge is made in this run."""
        return not self.model.exported and bool(self.model.export.call or not self.source_graph)

    def reference(self) -> Reference:
        """Raises Unusable."""
        self.bench.progress("build", "running the original")
        with self.original.running() as run:
            self.sampler.draw(run)
        drawn = self.sampler.samples
        count = len(drawn[0].outputs)
        if not count:
            raise Stop("outputs", "the original has no outputs, so there is nothing to compare")
        if odd := next((sample for sample in drawn if len(sample.outputs) != count), None):
            counts = f"{count} outputs on {drawn[0].label}, but {len(odd.outputs)} on {odd.label}"
            raise Stop("outputs", f"the original has {counts}, which no ONNX graph can do")
        own = self.source_graph.outputs if self.source_graph else self.about.get("outputs")
        names = list(self.model.outputs or own or (f"output_{index}" for index in range(count)))
        if len(names) != count:
            advice = "List them all, with null for those to drop"
            raise Stop("outputs", f"'outputs' names {len(names)}, but the original has {count}. {advice}")
        if unknown := [name for name in self.model.tolerance.outputs if name not in names]:
            listed = ", ".join(filter(None, names))
            raise Stop("outputs", f"tolerance.outputs names '{unknown[0]}', but the outputs are {listed}", "error")
        reference = Reference(self.original, drawn, names, self.about.get("lenient", False))
        steered = any(read.kind != "length" for read in reference.trace(drawn[0]).reads)
        if steered and (self.model.exported or self.model.export.call):
            self._look_for_branches()
        return reference

    def export(self, reference: Reference) -> Graph:
        """Raises ExportFailed."""
        if self.model.exported:
            return open_graph(self.bench, self.bench.path(self.model.exported), "export", self.model.exported)
        if self.source_graph and not self.exports:
            return self.source_graph
        self.bench.progress("export", "exporting")
        done = self.export_to(path := os.path.join(self.bench.out, "model.onnx"), reference, {})
        if done["traced_a_value"]:
            self._look_for_branches()
        graph = open_graph(self.bench, done["path"], "export", "the export")
        if done["path"] != path:  # the user's own code chose where
            shutil.copyfile(graph.path, path)
            for data in graph.data_files:
                copy = os.path.join(self.bench.out, os.path.relpath(data, os.path.dirname(graph.path)))
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                if not os.path.exists(copy):
                    shutil.copyfile(data, copy)
        return graph

    def export_to(self, path: str, reference: Reference, options: dict[str, Any]) -> dict[str, Any]:
        assert self.worker
        export = self.model.export
        request = {
            "path": path,
            "feed": reference.samples[0].feed,
            "axes": self.sampler.axes,
            "outputs": reference.names,
            "exporter": export.exporter,
            "opset": export.opset,
            "options": export.options,
            "call": export.call,
            "unoptimized": bool(options),
        }
        try:
            done: dict[str, Any] = self.worker.child.call(protocol.EXPORT, request)
        except Raised as raised:
            recorded = [op.source for op in reference.trace(reference.samples[0]).ops]
            sources = tuple(
                _refined(each, recorded) for each in records.load(tuple[Source, ...], raised.error["sources"])
            )
            raise ExportFailed(
                self.worker.stop(raised, "export", "the export fails"), sources, raised.error["layer"]
            ) from None
        return done

    def versions(self) -> dict[str, str]:
        try:
            return dict(self.worker.child.call(protocol.VERSIONS, {})) if self.worker else {}
        except Raised:
            return {}

    def _look_for_branches(self) -> None:
        with self.original.running() as run:
            self.sampler.add_generated(run, samples.WHEN_VALUES_STEER)

    def _require_files(self) -> None:
        for reference in (self.model.source, *self.model.callables, *(s.call for s in self.model.steps if s.call)):
            where = reference.rpartition(":")[0] if is_callable(reference) else reference
            if (where == reference or where.endswith(".py")) and not os.path.isfile(self.bench.path(where)):
                raise Stop("build", f"there is no file {where}. Paths are relative to the config", "error")

    def _given(self) -> list[tuple[str, Feed]]:
        pattern = self.model.samples
        if not pattern:
            return []
        if not (self.worker and is_callable(pattern)):
            return real.read(pattern, self.bench.job.folder, self.bench.store)
        feeds = self.worker.call("build", pattern, "source.samples", reference=pattern)
        if not feeds:
            raise Stop("build", f"{pattern} returned no samples, so there is nothing to compare")
        return [(f"sample {number}", feed) for number, feed in enumerate(feeds, 1)]

    def _declared(self, has_samples: bool) -> dict[str, Input]:
        declared = records.load(dict[str, Input], self.about["inputs"]) if "inputs" in self.about else None
        needed = not (has_samples or self.model.inputs)
        if self.source_graph:
            declared = generated.declared_by(self.source_graph)
        elif declared is None and needed and self.model.exported:
            path = self.bench.path(self.model.exported)
            declared = generated.declared_by(open_graph(self.bench, path, "export", self.model.exported))
        if declared is None and needed:
            example = "inputs: {x: {shape: [batch, 3, 224, 224]}}"
            raise Stop("build", f"the source does not declare its inputs. Add 'samples', or {example}", "error")
        return declared or {}


def _refined(source: Source, recorded: list[Source]) -> Source:
    """Exporters keep only the frames of `forward` methods, or none. The recording has the innermost line."""
    name = source.op.split(".")[:2]
    alike = [each for each in recorded if each.op.split(".")[:2] == name and source.name in (None, each.name)]
    places = {(each.file, each.line) for each in alike}
    if len(places) != 1 or not alike[0].file:
        return source
    return replace(alike[0], op=source.op)
