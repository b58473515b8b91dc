"""A live model whose answers are kept, as the process that holds it goes on, or ends, before its last file exists."""

import json
import os
from typing import Any

from gate.judge.execute.live_original import LiveOriginal
from gate.judge.execute.nudging import Noise
from gate.judge.execute.original import Rejected
from gate.judge.execute.processes import Worker
from gate.judge.execute.trace import Trace
from gate.judge.stop import Note, Stop
from gate.worker import protocol, values
from gate.worker.protocol import Call, Feed, Ref, Reply, Request

IS_GONE = "the model is gone, and was never asked about {}"


class RememberedOriginal(LiveOriginal):
    """After `let_go` it answers only what it was asked before, and rejects any other sample."""

    def __init__(self, worker: Worker, store: values.Store, note: Note) -> None:
        super().__init__(worker, store, note)
        self._is_gone = False
        self._outputs: dict[str, list[Ref]] = {}  # by feed
        self._replies: dict[str, Any] = {}  # by call and request

    def let_go(self) -> None:
        self._is_gone = True

    def _run(self, feed: Feed) -> list[Ref]:
        if not self._is_gone:
            return self._keep(feed, super()._run(feed))
        if (outputs := self._recall(feed)) is None:
            raise Rejected(lambda label: Stop("build", IS_GONE.format(label), "error"), IS_GONE.format("it"))
        return outputs

    def attempt(self, request: protocol.Attempt) -> protocol.Attempted:
        if self._is_gone:
            return {"outputs": list(map(self._recall, request["feeds"])), "uses": None}
        attempted = super().attempt(request)
        for feed, outputs in zip(request["feeds"], attempted["outputs"], strict=True):
            if outputs is not None:
                self._keep(feed, outputs)
        return attempted

    def _keep(self, feed: Feed, outputs: list[Ref]) -> list[Ref]:
        if self._recall(feed) is None:
            self._outputs[_key(feed)] = outputs
        return outputs

    def _recall(self, feed: Feed) -> list[Ref] | None:
        """None also where they have been freed."""
        outputs = self._outputs.get(_key(feed))
        is_freed = any(ref and "path" in ref and not os.path.exists(ref["path"]) for ref in outputs or ())
        return None if is_freed else outputs

    def record(self, feed: Feed) -> Trace:
        """Whoever has recorded a sample keeps its trace. Of any other, only the outputs are known."""
        return self._record_as_one_op(feed) if self._is_gone else super().record(feed)

    def _rounding_by_nudging(self, feed: Feed, trace: Trace, tensors: list[int]) -> Noise:
        key = _key(["nudged", trace.key, tensors])
        if not self._is_gone:
            self._replies[key] = super()._rounding_by_nudging(feed, trace, tensors)
        noise: Noise = self._replies.get(key, [None] * len(tensors))
        return noise

    def _ask(self, call: Call[Request, Reply | None], request: Request) -> Reply | None:
        if call is protocol.MOVE_THRESHOLDS:  # which is no question
            return None if self._is_gone else super()._ask(call, request)
        key = _key([call.name, request])
        if not self._is_gone:
            self._replies[key] = super()._ask(call, request)
        reply: Reply | None = self._replies.get(key)
        return reply


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
