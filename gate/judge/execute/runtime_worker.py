"""A runtime in a process of its own, which is started again when a node kills it."""

import base64
import itertools
import re

from gate.judge.execute.processes import Worker, Workers
from gate.judge.execute.runner import RunFailure, RunPhase
from gate.model.plan import Runtime
from gate.model.result import RuntimeUsed
from gate.process.child import Died, Raised
from gate.process.job import Job
from gate.worker import protocol
from gate.worker.protocol import Call, Feed, Kernel, Ref, Reply, Request

# What onnxruntime puts before the message that matters: its status code, the path, and a line of its own source.
BOILERPLATE = re.compile(
    r"^\w+: \[ONNXRuntimeError\] : \d+ : |Load model from .*? failed: ?|\S+\.(cc|h):\d+ [^()]*\(.*?\)(?= [A-Z\[]) "
    r"|^\w+: .*?ERROR_CODE: \d+, ERROR_MESSAGE: "  # on the web
)


class RuntimeWorker:
    """A `Backend`."""

    def __init__(self, runtime: Runtime, workers: Workers, launch: str, job: Job) -> None:
        self.used = RuntimeUsed(runtime.id, runtime.name)
        self.worker: Worker | None = None
        self._workers = workers
        self._launch = launch
        self._request: protocol.RuntimeStart = {
            "name": runtime.name,
            "provider": runtime.provider,
            "threads": job.threads,
            "scratch": job.tensors,
            "options": runtime.options,
            "libraries": list(runtime.libraries),
            "folder": job.folder,
            "seed": job.model.seed,
        }
        self.falls_back = False
        self._generic = False
        self._keys = itertools.count()

    @property
    def generic(self) -> bool:
        self.start()
        return self._generic

    def start(self) -> Worker:
        """Raises Stop."""
        if self.worker is None:
            worker = self._workers.start(self._launch)
            about = worker.insist(protocol.RUNTIME_START, self._request, "environment", f"{self.used.id} did not start")
            self.worker = worker
            self._generic = about["generic"]
            self.falls_back = about["falls_back"]
            self.used = RuntimeUsed(self.used.id, self.used.name, about["version"], about["provider"], about["options"])
        return self.worker

    def open(self, model: str | bytes, optimize: bool) -> "_Session":
        request: protocol.Load = {"key": next(self._keys), "path": None, "data": "", "optimize": optimize}
        if isinstance(model, str):
            request["path"] = model
        else:
            request["data"] = base64.b64encode(model).decode()
        return _Session(self, request)

    def call(self, phase: RunPhase, call: Call[Request, Reply], request: Request) -> Reply:
        worker = self.start()
        try:
            return worker.call(call, request)
        except Raised as raised:
            if isinstance(raised, Died):
                self.worker = None
            if raised.error["kind"] != "model":
                raise worker.stop_for(raised, phase, self.used.id) from None
            raise RunFailure(phase, BOILERPLATE.sub("", str(raised))) from None


class _Session:
    """Loads on first use, and again after a crash."""

    def __init__(self, backend: RuntimeWorker, load: protocol.Load) -> None:
        self._backend = backend
        self._load = load
        self._loaded_in: Worker | None = None

    def run(self, feed: Feed) -> list[Ref]:
        worker = self._backend.start()
        if worker is not self._loaded_in:
            self._backend.call("load", protocol.LOAD, self._load)
            self._loaded_in = worker
        return self._backend.call("run", protocol.RUN_SESSION, protocol.RunSession(key=self._load["key"], feed=feed))

    def kernels(self) -> list[Kernel] | None:
        if not (self._backend.falls_back and self._is_loaded):
            return None
        return self._backend.call("run", protocol.KERNELS, protocol.SessionKey(key=self._load["key"]))

    def close(self) -> None:
        if self._is_loaded:
            self._backend.call("run", protocol.DROP, protocol.SessionKey(key=self._load["key"]))

    @property
    def _is_loaded(self) -> bool:
        return self._loaded_in is not None and self._loaded_in is self._backend.worker
