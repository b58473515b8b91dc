"""Loads and runs ONNX models in one runtime, for the judge."""

from __future__ import annotations

import base64

from . import protocol, registry, runtimes, values
from .protocol import Ref


class RuntimeService:
    def start(self, request: protocol.RuntimeStart) -> protocol.RuntimeDescription:
        module = registry.load(registry.runtime(request["name"]).adapter)
        runtime: runtimes.RuntimeAdapter = module.open_runtime(request["provider"], request["threads"])
        self.runtime = runtime
        self.store = values.Store(request["scratch"])
        self.sessions: dict[int, runtimes.Session] = {}
        return self.runtime.describe()

    def load(self, request: protocol.Load) -> None:
        model = request["path"] or base64.b64decode(request["data"])
        self.sessions[request["key"]] = self.runtime.load(model, request["optimize"])

    def run(self, request: protocol.RunSession) -> list[Ref]:
        arrays = {name: values.load(ref) for name, ref in request["feed"].items()}
        outputs = self.sessions[request["key"]](arrays)
        return [self.store.save(output) for output in outputs]

    def drop(self, request: protocol.SessionKey) -> None:
        self.sessions.pop(request["key"], None)
