"""What an export is judged against: the protocol, and a live model in a worker."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from gate.judge import noise
from gate.judge.align.trace import Trace
from gate.judge.bench import Bench, Stop, stop_for
from gate.judge.pieces import Feed
from gate.process.child import Died, Raised
from gate.worker import protocol, values
from gate.worker.recording import Recording
from gate.worker.values import Ref


class Rejected(Exception):
    """The original raised on a sample. `stop` is what to report if that sample cannot be skipped."""

    def __init__(self, stop: Callable[[str], Stop], reason: str) -> None:
        super().__init__(reason)
        self.stop = stop


class Original(Protocol):
    def running(self) -> contextlib.AbstractContextManager[Callable[[Feed], list[Ref]]]:
        """A function from a sample to all outputs. It raises Rejected."""

    def record(self, feed: Feed) -> Trace: ...

    def noise(self, feed: Feed, trace: Trace, ops: list[int] | None, tensors: list[int]) -> noise.Noise:
        """How far rounding alone moves these recorded tensors, within those ops (None: the whole model)."""

    def ask(self, question: str, **args: Any) -> Any:
        """The answer of one of a source's optional methods, or None."""


class Worker:
    """The process that holds the user's code."""

    def __init__(self, bench: Bench) -> None:
        self.bench, job = bench, bench.job
        self.python = job.launches["source"].python
        self.child = bench.child("source")
        start = {"folder": job.folder, "root": job.root, "scratch": job.scratch, "seed": job.model.seed}
        self.call("environment", "the worker did not start", "source.start", **start)

    def call(self, stage: str, doing: str, call: str, /, **args: Any) -> Any:
        try:
            return self.child.call(protocol.Call(call), args)
        except Raised as raised:
            raise self.stop(raised, stage, doing) from None

    def stop(self, raised: Raised, stage: str, doing: str) -> Stop:
        stop = stop_for(raised, stage, doing, self.python)
        stop.status = "error" if stop.stage == "environment" else stop.status
        return stop

    @contextlib.contextmanager
    def running(self) -> Iterator[Callable[[Feed], list[Ref]]]:
        def run(feed: Feed) -> list[Ref]:
            try:
                outputs: list[Ref] = self.child.call(protocol.RUN_SOURCE, {"feed": feed})
            except Raised as raised:
                if isinstance(raised, Died) or raised.error["kind"] != "model":
                    raise self.stop(raised, "build", "running the original") from None
                cause = raised
                raise Rejected(
                    lambda on: self.stop(cause, "build", f"the original fails on {on}"), str(cause)
                ) from None
            return outputs

        yield run

    def record(self, feed: Feed) -> Trace:
        try:
            return Trace(self.child.call(protocol.RECORD, {"feed": feed}))
        except Raised as raised:
            if isinstance(raised, Died) or raised.error["kind"] != "model":
                raise self.stop(raised, "build", "recording the original") from None
            self.bench.note(f"the original's ops could not be recorded, so it is judged as one op: {raised}")
        whole = Recording()
        whole.inputs = {name: whole.tensor(ref) for name, ref in feed.items()}
        whole.outputs = [whole.tensor(ref) for ref in self.call("build", "the original fails", "source.run", feed=feed)]
        whole.op({"op": "model"}, list(whole.inputs.values()), whole.outputs)
        return Trace(whole.as_message())

    def noise(self, feed: Feed, trace: Trace, ops: list[int] | None, tensors: list[int]) -> noise.Noise:
        measured = self.ask("rounding", feed=feed, ops=ops, tensors=tensors, rounds=noise.rounds(trace, tensors))
        if measured is not None:
            return [values.load(ref) for ref in measured]

        def run(nudge: noise.Nudge) -> list[Ref]:
            again = self.record({name: nudge(ref) for name, ref in feed.items()}).values
            return [again[tensor] for tensor in tensors if len(again) == len(trace.values)]

        return noise.by_nudging(trace, tensors, self.bench.store, run)

    def ask(self, question: str, **args: Any) -> Any:
        try:
            return self.child.call(protocol.Call(f"source.{question}"), args)
        except Raised as raised:
            if raised.error["kind"] == "disk":
                raise self.stop(raised, "environment", question) from None
            return None  # without the answer there is no pardon and no explanation, but still a verdict
