"""Loads and runs ONNX models in one runtime, for the judge."""

from __future__ import annotations

import base64
import importlib

from . import runtimes, values
from .frames import Json
from .values import Ref


class RuntimeService:
    def start(self, name: str, provider: str | None, threads: int, scratch: str) -> Json:
        module = importlib.import_module(f".{runtimes.ADAPTERS[name]}", runtimes.__name__)
        self.runtime: runtimes.Runtime = module.open_runtime(provider, threads)
        self.store = values.Store(scratch)
        self.sessions: dict[int, runtimes.Session] = {}
        return dict(self.runtime.describe())

    def load(self, key: int, path: str | None, data: str, optimize: bool) -> None:
        self.sessions[key] = self.runtime.load(path or base64.b64decode(data), optimize)

    def run(self, key: int, feed: dict[str, Ref]) -> list[Ref]:
        outputs = self.sessions[key]({name: values.load(ref) for name, ref in feed.items()})
        return [self.store.save(output) for output in outputs]

    def drop(self, key: int) -> None:
        self.sessions.pop(key, None)
