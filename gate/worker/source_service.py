"""Holds one live model, and answers the judge's requests about it."""

from __future__ import annotations

import inspect
import os
import sys
import warnings
from typing import Any

import numpy as np

from . import frames, protos, sources, usercode, values
from .failures import ExportError, Misconfigured
from .frames import Json
from .recording import Recording
from .sources import Feed
from .values import Ref


class SourceService:
    source: sources.Source

    def start(self, folder: str, root: str, scratch: str, seed: int) -> None:
        frames.set_project(folder, root)
        self.context = sources.Context(folder, values.Store(scratch), seed)
        os.chdir(folder)
        sources.watch_builders()

    def build(self, reference: str, is_file: bool, args: Json) -> Json:
        if is_file:
            self.source = sources.open_file(os.path.join(self.context.folder, reference), self.context)
        else:
            builder = self._find(reference)
            self.source = sources.adopt(builder(**args), self.context)
        return self.source.describe()

    def samples(self, reference: str) -> list[dict[str, Ref]]:
        function = self._find(reference)
        made = function(model=self.source.model) if "model" in inspect.signature(function).parameters else function()
        listed = list(made) if isinstance(made, (list, tuple)) or inspect.isgenerator(made) else [made]
        return [{str(k): self.context.store.save(v) for k, v in _arrays(each, reference).items()} for each in listed]

    def run(self, feed: Feed) -> list[Ref]:
        os.chdir(self.context.folder)
        return self.source.run(feed)

    def record(self, feed: Feed) -> Json:
        os.chdir(self.context.folder)
        recording = Recording()
        self.source.record(feed, recording)
        return recording.as_json()

    def ask(self, question: str, args: Json) -> Any:
        """One of the methods that a source need not have; None where it lacks it."""
        os.chdir(self.context.folder)
        method = getattr(self.source, question, None)
        return method(**args) if method else None

    def export(self, request: Json, call: str | None) -> Json:
        os.chdir(self.context.folder)
        asked = sources.ExportRequest(**request)
        with warnings.catch_warnings(record=True) as caught:
            try:
                if call:
                    path = self._call_export(call, asked)
                else:
                    self.source.export(asked)
                    path = asked.path
            except (ExportError, Misconfigured):
                raise
            except Exception as error:
                raise self.source.blame(error) from error
            finally:
                for warning in caught:
                    print(f"{warning.filename}:{warning.lineno}: {warning.message}", file=sys.stderr)
        traced_a_value = any(warning.category.__name__ == "TracerWarning" for warning in caught)
        return {"path": path, "traced_a_value": traced_a_value}

    def versions(self) -> dict[str, str]:
        return sources.versions()

    def convert(self, call: str, source: str, target: str, options: Json) -> None:
        """A step of the user's own."""
        result = self._find(call)(protos.load(source), **options)
        if not protos.is_model(result):
            raise TypeError(f"{call} must return a ModelProto, but returned {type(result).__name__}")
        protos.save(result, target)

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


def _arrays(sample: Any, reference: str) -> dict[str, Any]:
    if hasattr(sample, "columns"):
        return {name: np.asarray(sample[name]).reshape(-1, 1) for name in sample.columns}
    if not hasattr(sample, "items"):
        wanted = "a dict of arrays, a DataFrame, or a list of either"
        raise Misconfigured(f"{reference} must return {wanted}, but gave a {type(sample).__name__}")
    return {name: _array(value) for name, value in sample.items()}


def _array(value: Any) -> Any:
    if hasattr(value, "detach"):
        return value.detach().cpu().numpy()
    if isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        return value  # a sequence input
    if value is None:
        return None
    return value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)
