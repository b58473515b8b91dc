"""Holds one live model, and answers the judge's requests about it."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import warnings
from typing import Any

from . import (
    calibration,
    frames,
    metrics,
    protocol,
    protos,
    sample_files,
    sample_names,
    samples,
    sources,
    usercode,
    values,
)
from .failures import ExportError, Misconfigured
from .importing import after_import
from .protocol import Feed, Ref
from .recording import Recording
from .searching import Probes, Searching
from .sources import adapted
from .sources.onnx_model import OnnxSource


class SourceService:
    source: sources.SourceAdapter

    def start(self, request: protocol.SourceStart) -> None:
        frames.set_project(request["folder"], request["root"])
        self.context = sources.Context(request["folder"], values.Store(request["scratch"]), request["seed"])
        os.chdir(request["folder"])
        sources.watch_builders()

    def build(self, request: protocol.Build) -> protocol.Description:
        usercode.seed_on_import(self.context.seed)
        return self._built(request)

    def _built(self, request: protocol.Build) -> protocol.Description:
        if adapter := request["adapter"]:
            built = os.path.join(self.context.folder, request["reference"])
            if not request["is_file"]:
                built = self._find(request["reference"])(**request["args"])
            self.source = adapted.AdaptedSource(built, self._find(adapter)(built), adapter, self.context)
        elif request["is_file"]:
            self.source = sources.open_file(os.path.join(self.context.folder, request["reference"]), self.context)
        else:
            builder = self._find(request["reference"])
            self.source = sources.adopt(builder(**request["args"]), self.context)
        if request["constants"]:
            if not isinstance(self.source, samples.TakesArguments):
                raise Misconfigured("'constants' is for torch models. Give this one its settings under 'args'")
            self.source.set_constants(request["constants"])
        if isinstance(self.source, sources.FollowsOptions):
            self.source.follow_options(request["options"])
        about = self.source.describe()
        if not request["is_file"] and hasattr(self.source.model, "feature_names_in_"):
            about["columns"] = list(map(str, self.source.model.feature_names_in_))
            about["takes_matrix"] = hasattr(self.source.model, "predict") and not _is_composite(self.source.model)
        return about

    def samples(self, request: protocol.Samples) -> protocol.Sampled:
        notes: list[str] = []
        stored, names = request["stored"], request["names"] or request["declared"]
        if stored is None:
            made = self._make_samples(request["reference"])
        elif isinstance(stored, str):
            made = self._read_samples(stored, names, notes)
        elif isinstance(self.source, samples.TakesArguments):
            made = {name: values.load(ref) for name, ref in stored.items()}
        else:
            return {"feeds": [stored], "notes": notes}
        listed = samples.listed(made, request["reference"], notes, self._conformed)
        if isinstance(self.source, samples.TakesArguments):
            feeds = self.source.feeds(listed, request["names"], notes, are_batches=samples.is_loader(made))
        else:
            feeds = [self._save(sample, names, notes) for sample in listed]
        return {"feeds": feeds, "notes": notes}

    def _read_samples(self, name: str, names: list[str], notes: list[str]) -> Any:
        made = sample_files.read(name, self.context.folder, notes)
        if not hasattr(made, "columns") or isinstance(self.source, sources.ConformsSamples):
            return made
        is_fitted_on_names = not isinstance(self.source, OnnxSource) and hasattr(self.source.model, "feature_names_in_")
        return made if is_fitted_on_names else sample_files.as_matrix(made, names, notes)

    def _conformed(self, sample: Any) -> Any:
        if isinstance(self.source, sources.ConformsSamples):
            return self.source.conform(sample)
        return sample

    def _make_samples(self, reference: str) -> Any:
        function = self._find(reference)
        if "model" in inspect.signature(function).parameters:
            return function(model=self.source.model)
        return function()

    def run(self, request: protocol.WithFeed) -> list[Ref]:
        os.chdir(self.context.folder)
        return self.source.run(request["feed"])

    def record(self, request: protocol.WithFeed) -> protocol.Recorded:
        os.chdir(self.context.folder)
        recording = Recording()
        self.source.record(request["feed"], recording)
        return recording.as_message()

    def output_keys(self, request: protocol.Empty) -> list[str | None] | None:
        if not isinstance(self.source, sources.NamesOutputs):
            return None
        return self.source.output_keys()

    @functools.cached_property
    def _searching(self) -> Searching:
        return Searching(self.source, self.context.store)

    def start_attempt(self, request: protocol.Attempt) -> None:
        self._searching.start_ahead(request)

    def attempt(self, request: protocol.Attempt) -> protocol.Attempted:
        os.chdir(self.context.folder)
        return self._searching.finish_ahead(request)

    def weights(self, request: protocol.OfRecording) -> list[protocol.WeightSums]:
        return self._searching.weights(request["recording"])

    def uses(self, request: protocol.WithFeed) -> protocol.Uses | None:
        if not isinstance(self.source, Probes):
            return None
        os.chdir(self.context.folder)
        return self.source.uses(request["feed"], follows_numbers=False)

    def rounding(self, request: protocol.MeasureRounding) -> list[Ref] | None:
        if not isinstance(self.source, sources.MeasuresRounding):
            return None
        os.chdir(self.context.folder)
        return self.source.rounding(request)

    def move_thresholds(self, request: list[protocol.Threshold]) -> bool:
        if not isinstance(self.source, sources.MovesThresholds):
            return False
        self.source.move_thresholds(request)
        return True

    def run_as_exporting(self, request: protocol.WithFeed) -> protocol.AsExporting | None:
        if not isinstance(self.source, sources.KnowsWhenExported):
            return None
        os.chdir(self.context.folder)
        return self.source.run_as_exporting(request["feed"])

    def path(self, request: protocol.WithFeed) -> list[protocol.PathEvent] | None:
        if not isinstance(self.source, sources.TracesPath):
            return None
        os.chdir(self.context.folder)
        return self.source.path(request["feed"])

    def replay(self, request: protocol.Replay) -> list[Ref] | None:
        if not isinstance(self.source, sources.Replays):
            return None
        return self.source.replay(request)

    def draw(self, request: protocol.Draw) -> list[Ref] | None:
        if not isinstance(self.source, sources.DrawsAnew):
            return None
        os.chdir(self.context.folder)
        return self.source.draw(request["feed"], request["draw"])

    def state_writes(self, request: protocol.WithFeed) -> list[protocol.StateWrite] | None:
        if not isinstance(self.source, sources.KeepsState):
            return None
        os.chdir(self.context.folder)
        return self.source.state_writes(request["feed"])

    def tree_paths(self, request: protocol.TreeRow) -> list[protocol.TreePath] | None:
        if not isinstance(self.source, sources.HasTrees):
            return None
        return self.source.tree_paths(request)

    def run_captured(self, request: protocol.WithFeed) -> list[Ref] | None:
        if not isinstance(self.source, sources.RunsCapturedGraph):
            return None
        os.chdir(self.context.folder)
        return self.source.run_captured(request["feed"])

    def export(self, request: protocol.Export) -> protocol.Exported:
        os.chdir(self.context.folder)
        call = request["call"]
        asked = sources.ExportRequest(
            path=request["path"],
            feed=request["feed"],
            axes=request["axes"],
            outputs=request["outputs"],
            exporter=request["exporter"],
            opset=request["opset"],
            options=request["options"],
            unoptimized=request["unoptimized"],
        )
        done: protocol.Exported = {
            "path": asked.path,
            "frozen": [],
            "opset": asked.opset,
            "optimized": False,
        }
        with warnings.catch_warnings(record=True) as caught:
            try:
                if call:
                    done["path"] = self._call_export(call, asked)
                elif facts := self.source.export(asked):
                    done["opset"], done["optimized"] = facts.opset, facts.optimized
            except (ExportError, Misconfigured):
                raise
            except Exception as error:
                raise self.source.blame(error) from error
            finally:
                for warning in caught:
                    print(f"{warning.filename}:{warning.lineno}: {warning.message}", file=sys.stderr)
        traced = [warning for warning in caught if warning.category.__name__ == "TracerWarning"]
        done["frozen"] = list(map(frozen_at, traced))
        return done

    def versions(self, request: protocol.Empty) -> dict[str, str]:
        return sources.versions()

    def convert(self, request: protocol.UserStep) -> list[Feed]:
        """A step of the user's own. Returns some of the batches that it calibrates on, if it does."""
        call = request["call"]
        self._batches.clear()
        result = self._find(call)(protos.load(request["source"]), **request["options"])
        if not protos.is_model(result):
            raise TypeError(f"{call} must return a ModelProto, but returned {type(result).__name__}")
        protos.save(result, request["target"])
        return self._batches

    @functools.cached_property
    def _batches(self) -> list[Feed]:
        batches: list[Feed] = []

        def keep(batch: Any) -> None:
            batches.append({name: self.context.store.save(array) for name, array in batch.items()})

        after_import(calibration.MODULE, lambda: calibration.watch(lambda: keep))
        return batches

    def score(self, request: protocol.Score) -> float | None:
        return metrics.score(self._find(request["call"]), request)

    def _save(self, sample: dict[str, Any], names: list[str], notes: list[str]) -> Feed:
        """What is no input need not be an array."""
        if names and set(names) < sample.keys():
            sample, extra = sample_names.fit(sample, names)
            notes.append(sample_names.left_out(extra))
        return {name: self.context.store.save(samples.as_array(value)) for name, value in sample.items()}

    def _call_export(self, call: str, request: sources.ExportRequest) -> str:
        model, sample = self.source.lend(request.feed)
        result = self._find(call)(model, sample, request.path)
        if protos.is_model(result):
            protos.save(result, request.path)
        elif isinstance(result, (str, os.PathLike)):
            return os.path.abspath(result)
        if not os.path.exists(request.path):
            raise FileNotFoundError(f"{call} neither wrote the path that it was given, nor returned a path or model")
        return request.path

    def _find(self, reference: str) -> Any:
        os.chdir(self.context.folder)
        usercode.seed_everything(self.context.seed)  # importing may build the model too
        found = usercode.find(reference, self.context.folder)
        usercode.seed_everything(self.context.seed)
        return found


def _is_composite(estimator: Any) -> bool:
    return any(hasattr(part, "steps") for part in (estimator, getattr(estimator, "estimator", None)))


def frozen_at(warning: warnings.WarningMessage) -> protocol.OpSource:
    """Without a file, where the line is in the framework itself."""
    op = "python"
    if "Python boolean" in str(warning.message):
        op = protocol.FROZEN_CONDITION
    return frames.op_at(op, frames.place_anywhere(warning.filename, warning.lineno) or {})
