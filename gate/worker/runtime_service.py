"""Loads and runs ONNX models in one runtime, for the judge."""

from __future__ import annotations

import base64
import importlib
import os
from typing import Any

from . import protocol, registry, runtimes, values
from .failures import Misconfigured, Unavailable
from .protocol import Ref


class RuntimeService:
    def start(self, request: protocol.RuntimeStart) -> protocol.RuntimeDescription:
        module = registry.load(registry.runtime(request["name"]).adapter)
        libraries = tuple(_library(entry, request["folder"]) for entry in request["libraries"])
        settings = runtimes.Settings(
            provider=request["provider"],
            threads=request["threads"],
            options=request["options"],
            libraries=libraries,
            seed=request["seed"],
            folder=request["folder"],
        )
        runtime: runtimes.RuntimeAdapter = module.open_runtime(settings)
        self.runtime = runtime
        self.store = values.Store(request["scratch"])
        self.sessions: dict[int, runtimes.Session] = {}
        return self.runtime.describe()

    def load(self, request: protocol.Load) -> None:
        model = request["path"] or base64.b64decode(request["data"])
        self.sessions[request["key"]] = self.runtime.load(model, request["optimize"])

    def unpack(self, request: protocol.Unpack) -> None:
        """Only ever asked of onnxruntime."""
        runtime: Any = self.runtime
        runtime.unpack(request["path"], request["target"])

    def run(self, request: protocol.RunSession) -> list[Ref]:
        arrays = {name: values.load(ref) for name, ref in request["feed"].items()}
        outputs = self.sessions[request["key"]](arrays)
        return [self.store.save(output) for output in outputs]

    def kernels(self, request: protocol.SessionKey) -> list[protocol.Kernel] | None:
        session = self.sessions[request["key"]]
        if not isinstance(session, runtimes.MayFallBack):
            return None
        return session.kernels()

    def drop(self, request: protocol.SessionKey) -> None:
        self.sessions.pop(request["key"], None)


def _library(entry: str, folder: str) -> str:
    """A path from the config's folder, or `package:function` for a library that is installed with a package."""
    package, _, function = entry.partition(":")
    if function.isidentifier() and all(part.isidentifier() for part in package.split(".")):
        try:
            return str(getattr(importlib.import_module(package), function)())
        except (ImportError, AttributeError) as error:
            raise Unavailable(f"the library {entry} cannot be found: {error}") from None
    path = os.path.join(folder, entry)
    if not os.path.isfile(path):
        raise Misconfigured(f"there is no library {entry}. Paths are relative to the config")
    return path
