"""Run files, slices and single nodes in a runtime's process, which is started again when a node kills it."""

import base64
import contextlib
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from gate.judge import pieces
from gate.judge.bench import Bench, stop_for
from gate.judge.graph import Graph
from gate.judge.pieces import Feed
from gate.model.plan import Runtime
from gate.model.result import RuntimeUsed
from gate.process.child import Child, Died, Raised
from gate.worker import protocol
from gate.worker.values import Ref

SESSIONS_KEPT = 256
NOISE = re.compile(
    r"^\w+: \[ONNXRuntimeError\] : \d+ : |Load model from .*? failed: ?|\S+\.(cc|h):\d+ [^()]*\(.*?\)(?= [A-Z\[]) "
)


class RunFailure(Exception):
    def __init__(self, stage: str, message: str) -> None:
        super().__init__(message)
        self.stage = stage  # load or run


class Runner:
    def __init__(self, bench: Bench, runtime: Runtime, launch: str) -> None:
        self.bench, self.runtime, self._launch = bench, runtime, launch
        self._keys = itertools.count()
        self._sessions: dict[bytes, int] = {}
        self._child: Child | None = None
        self.generic = False
        self.used = RuntimeUsed(runtime.id, runtime.name)

    def start(self) -> Child:
        if self._child is None:
            job, runtime, child = self.bench.job, self.runtime, self.bench.child(self._launch)
            try:
                about = child.call(
                    protocol.RUNTIME_START,
                    {
                        "name": runtime.name,
                        "provider": runtime.provider,
                        "threads": job.threads,
                        "scratch": job.scratch,
                    },
                )
            except Raised as raised:
                stop = stop_for(raised, "environment", f"{runtime.id} did not start", job.launches[self._launch].python)
                stop.status = "error"
                raise stop from None
            self._child, self.generic = child, about["generic"]
            self.used = RuntimeUsed(runtime.id, runtime.name, about["version"], about["provider"])
        return self._child

    @contextlib.contextmanager
    def session(self, model: str | bytes, *, optimize: bool) -> Iterator[Callable[[Feed], list[Ref]]]:
        """Loads on first use, and again after a crash. The function raises RunFailure."""
        loaded: dict[Child, int] = {}

        def run(feed: Feed) -> list[Ref]:
            if (child := self.start()) not in loaded:
                loaded[child] = self._load(model, optimize)
            return self._run(loaded[child], feed)

        try:
            yield run
        finally:
            if self._child in loaded:
                self._call("run", "runtime.drop", key=loaded[self._child])

    def run_nodes(
        self,
        graph: Graph,
        nodes: Sequence[int],
        known: Mapping[str, Ref],
        outputs: Sequence[str],
        *,
        optimize: bool,
        pins: Collection[str] = (),
    ) -> list[Ref]:
        model, feed = pieces.faithful(graph, nodes, known, outputs, pins=pins)
        path = graph.store.new_path(".onnx")
        with open(path, "wb") as file:
            file.write(model.SerializeToString())
        try:
            with self.session(path, optimize=optimize) as run:
                return run(feed)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(path)

    def run_node(self, graph: Graph, index: int, known: Mapping[str, Ref]) -> list[Ref]:
        """The values of `graph.writes[index]`."""
        if constant := graph.constant(index):
            return [constant]
        self.start()
        if self.generic:
            model, feed = pieces.generic(graph, index, known)
            with contextlib.suppress(RunFailure):  # it counts only if the node fails as the file has it, too
                if model not in self._sessions:
                    if len(self._sessions) == SESSIONS_KEPT:
                        self._call("run", "runtime.drop", key=self._sessions.pop(next(iter(self._sessions))))
                    self._sessions[model] = self._load(model, False)
                return self._run(self._sessions[model], feed)
        return self.run_nodes(graph, [index], known, graph.writes[index], optimize=False)

    def _load(self, model: str | bytes, optimize: bool) -> int:
        path, data = (model, "") if isinstance(model, str) else (None, base64.b64encode(model).decode())
        self._call("load", "runtime.load", key=(key := next(self._keys)), path=path, data=data, optimize=optimize)
        return key

    def _run(self, key: int, feed: Feed) -> list[Ref]:
        outputs: list[Ref] = self._call("run", "runtime.run", key=key, feed=feed)
        return outputs

    def _call(self, stage: str, call: str, **args: Any) -> Any:
        try:
            return self.start().call(protocol.Call(call), args)
        except Raised as raised:
            if isinstance(raised, Died):
                self._child = None
                self._sessions.clear()
            if raised.error["kind"] != "model":
                raise stop_for(raised, stage, self.runtime.id, self.bench.job.launches[self._launch].python) from None
            raise RunFailure(stage, NOISE.sub("", str(raised))) from None
