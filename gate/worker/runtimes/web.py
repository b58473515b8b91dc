"""onnxruntime-web's wasm backend, which Node runs from the project's own `node_modules`. web.js is the other end."""

from __future__ import annotations

import contextlib
import glob
import itertools
import json
import os
import pathlib
import shutil
import subprocess
import tempfile
import weakref
from typing import Any

import numpy as np
import onnx

from .. import values
from ..failures import Misconfigured, Unavailable
from ..protocol import Json, RuntimeDescription
from ..reads import journal, paths
from . import Session, Settings

PACKAGE = "onnxruntime-web"
SCRIPT = os.path.join(os.path.dirname(__file__), "web.js")
TENSOR_TYPES = {"FLOAT", "DOUBLE", "FLOAT16", "BOOL", "STRING", "UNDEFINED"}
TENSOR_TYPES |= {f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}


class Node:
    """One Node process, which answers one request at a time."""

    def __init__(self, program: str, package: str) -> None:
        self._process = subprocess.Popen([program, SCRIPT, package], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.dropped: list[int] = []  # the sessions to release with the next request
        self.is_usable = True

    def ask(self, request: Json) -> Any:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        dropped, self.dropped[:] = list(self.dropped), []
        with contextlib.suppress(OSError):
            stdin.write(json.dumps({**request, "dropped": dropped}).encode() + b"\n")
            stdin.flush()
        line = stdout.readline()
        answer = json.loads(line) if line else {"error": "Node has crashed", "is_fatal": True}
        if answer.get("is_fatal"):
            self.is_usable = False
            self._process.kill()
            self._process.wait()
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["result"]


class Web:
    def __init__(self, program: str, package: str) -> None:
        self._program, self._package = program, package
        self._node = Node(program, package)
        self._keys = itertools.count()
        self._folder = tempfile.mkdtemp()
        try:
            about = self._node.ask({"call": "describe"})
        except RuntimeError as error:
            raise Misconfigured(f"Node cannot load it: {error}. Install it again with: npm install") from None
        self._version = about["version"]
        for path in (os.path.realpath(program), *about["files"], *glob.glob(f"{glob.escape(package)}/dist/*.wasm")):
            journal.observe(paths.read, path)

    def describe(self) -> RuntimeDescription:
        return {"version": self._version, "provider": "wasm", "generic": True, "options": {}, "falls_back": False}

    def load(self, model: str | bytes, optimize: bool) -> Session:
        key, node = next(self._keys), None

        def loaded() -> Node:
            """Again after a crash."""
            nonlocal node
            if not self._node.is_usable:
                self._node = Node(self._program, self._package)
            if node is not self._node:
                self._node.ask({"call": "load", "key": key, "optimize": optimize, **self._files(model)})
                node = self._node
            return node

        def run(feed: dict[str, Any]) -> list[Any]:
            inputs = {name: self._written(value, number) for number, (name, value) in enumerate(feed.items())}
            outputs = loaded().ask({"call": "run", "key": key, "inputs": inputs, "folder": self._folder})
            return [np.array(values.load(ref)) for ref in outputs]

        weakref.finalize(run, loaded().dropped.append, key)
        return run

    def _files(self, model: str | bytes) -> Json:
        """It has no file system, so it must be handed each file of external data."""
        if isinstance(model, bytes):
            path = os.path.join(self._folder, "model.onnx")
            pathlib.Path(path).write_bytes(model)
            model = path
        proto = onnx.load(model, load_external_data=False)
        for value in (*proto.graph.input, *proto.graph.output):
            element = onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type)
            if value.type.WhichOneof("value") not in (None, "tensor_type") or element not in TENSOR_TYPES:
                raise RuntimeError(f"its JavaScript API has no type for '{value.name}'")
        tensors = onnx.external_data_helper._get_all_tensors(proto)
        names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
        return {"path": model, "data": sorted(names)}

    def _written(self, value: Any, number: int) -> Json:
        if not isinstance(value, np.ndarray):
            raise RuntimeError("its JavaScript API takes only tensors")
        if value.dtype == object:
            return {"dtype": "string", "shape": value.shape, "items": list(value.flat)}
        path = os.path.join(self._folder, f"input-{number}")
        value.tofile(path)
        return {"dtype": value.dtype.name, "shape": value.shape, "path": path}


def open_runtime(settings: Settings) -> Web:
    settings.refuse_extras(PACKAGE)
    if (settings.provider or "wasm").lower() != "wasm":
        raise Unavailable(f"the {PACKAGE} runtime has no provider {settings.provider}, only wasm")
    program = shutil.which("node")
    if program is None:
        raise Misconfigured(f"there is no node on PATH. Install Node.js, and then run: npm install {PACKAGE}")
    return Web(program, _installed(settings.folder))


def _installed(folder: str) -> str:
    """Where Node would find the package for a script in that folder."""
    start = pathlib.Path(folder).absolute()
    for parent in (start, *start.parents):
        manifest = parent / "node_modules" / PACKAGE / "package.json"
        journal.observe(paths.read, manifest)
        if manifest.is_file():
            return str(manifest.parent)
    raise Misconfigured(f"no node_modules beside the config or above it has {PACKAGE}. Run: npm install {PACKAGE}")
