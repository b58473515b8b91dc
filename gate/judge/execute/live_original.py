"""A model in its own framework as the original: it lives in the source worker."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence

from gate.judge.execute import nudging
from gate.judge.execute.nudging import Noise
from gate.judge.execute.original import Given, Rejected, Weight
from gate.judge.execute.processes import Worker, is_models_own
from gate.judge.execute.runner import Draw, Run
from gate.judge.execute.trace import Trace, source_from
from gate.judge.stop import Note
from gate.model.result import Source
from gate.process.child import Raised
from gate.worker import protocol, values
from gate.worker.protocol import Call, Feed, InputUse, PathEvent, Ref, Reply, Request, TreePath
from gate.worker.recording import Recording


class LiveOriginal:
    def __init__(self, worker: Worker, store: values.Store, note: Note) -> None:
        self._worker = worker
        self._store = store
        self._note = note
        self._weights: dict[int, dict[int, list[Weight]]] = {}  # by the trace's key

    @contextlib.contextmanager
    def running(self) -> Iterator[Run]:
        yield self._run

    def _run(self, feed: Feed) -> list[Ref]:
        try:
            return self._worker.call(protocol.RUN_SOURCE, protocol.WithFeed(feed=feed))
        except Raised as raised:
            if not is_models_own(raised):
                raise self._worker.stop_for(raised, "build", "running the original") from None
            cause = raised
            raise Rejected(
                lambda label: self._worker.stop_for(cause, "build", f"the original fails on {label}"), str(cause)
            ) from None

    def record(self, feed: Feed) -> Trace:
        try:
            trace = Trace(self._worker.call(protocol.RECORD, protocol.WithFeed(feed=feed)))
        except Raised as raised:
            if not is_models_own(raised):
                raise self._worker.stop_for(raised, "build", "recording the original") from None
            self._note(f"the original's ops could not be recorded, so it is judged as one op: {raised}")
            return self._record_as_one_op(feed)
        for text in trace.notes:
            self._note(text)
        return trace

    def _record_as_one_op(self, feed: Feed) -> Trace:
        try:
            outputs = self._run(feed)
        except Rejected as rejected:
            raise rejected.stop("a sample") from None
        whole = Recording()
        whole.inputs = {name: whole.tensor(ref) for name, ref in feed.items()}
        whole.outputs = [whole.tensor(ref) for ref in outputs]
        whole.op({"op": "model"}, list(whole.inputs.values()), whole.outputs, opaque=True)
        return Trace(whole.as_message())

    def rounding(self, feed: Feed, trace: Trace, ops: list[int] | None, tensors: list[int]) -> Noise:
        request: protocol.MeasureRounding = {
            "feed": feed,
            "ops": ops,
            "tensors": tensors,
            "rounds": nudging.rounds(trace, tensors),
        }
        measured = self._ask(protocol.ROUNDING, request)
        if measured is not None:
            return [values.load(ref) for ref in measured]
        return self._rounding_by_nudging(feed, trace, tensors)

    def _rounding_by_nudging(self, feed: Feed, trace: Trace, tensors: list[int]) -> Noise:
        def recompute(nudge: nudging.Nudge) -> list[Ref]:
            again = self.record({name: nudge(ref) for name, ref in feed.items()})
            if len(again.values) != len(trace.values):  # it took another path
                return []
            return [again.values[tensor] for tensor in tensors]

        return nudging.smooth_noise(trace, tensors, self._store, recompute)

    def replay(self, trace: Trace, ops: list[int], given: Given, wanted: list[int], draw: int = 0) -> list[Ref] | None:
        request: protocol.Replay = {
            "recording": trace.key,
            "ops": ops,
            "given": list(given),
            "values": list(given.values()),
            "wanted": wanted,
            "draw": draw,
        }
        return self._ask(protocol.REPLAY, request)

    @contextlib.contextmanager
    def drawing(self, feed: Feed) -> Iterator[Draw]:
        numbers = itertools.count(1)
        yield lambda: self._ask(protocol.DRAW, protocol.Draw(feed=feed, draw=next(numbers)))

    def uses(self, feed: Feed) -> Mapping[str, InputUse]:
        found = self._ask(protocol.USES, protocol.WithFeed(feed=feed))
        return found["inputs"] if found else {}

    def state_writes(self, feed: Feed) -> Mapping[str, Source]:
        writes = self._ask(protocol.STATE_WRITES, protocol.WithFeed(feed=feed)) or ()
        return {write["state"]: source_from(write["source"]) for write in writes}

    def weights(self, trace: Trace) -> Mapping[int, Sequence[Weight]]:
        if trace.key not in self._weights:
            found: dict[int, list[Weight]] = {}
            for each in self._ask(protocol.WEIGHTS, protocol.OfRecording(recording=trace.key)) or ():
                found.setdefault(each["op"], []).append(Weight(tuple(each["shape"]), values.load(each["rows"])))
            self._weights[trace.key] = found
        return self._weights[trace.key]

    def start_attempt(self, request: protocol.Attempt) -> None:
        self._ask(protocol.START_ATTEMPT, request)

    def attempt(self, request: protocol.Attempt) -> protocol.Attempted:
        return self._worker.insist(protocol.ATTEMPT, request, "build", "running the original on samples of the search")

    def end_attempts(self) -> None:
        """The model stays in its worker anyway."""

    def path(self, feed: Feed) -> list[PathEvent]:
        return self._ask(protocol.PATH, protocol.WithFeed(feed=feed)) or []

    @contextlib.contextmanager
    def with_thresholds(self, thresholds: list[protocol.Threshold]) -> Iterator["LiveOriginal | None"]:
        """The model with other numbers in those comparisons, where its framework can do that."""
        if not self._ask(protocol.MOVE_THRESHOLDS, thresholds):
            yield None
            return
        try:
            yield LiveOriginal(self._worker, self._store, self._note)
        finally:
            self._ask(protocol.MOVE_THRESHOLDS, [])

    def tree_paths(self, trace: Trace, op: int, row: int) -> list[TreePath] | None:
        return self._ask(protocol.TREE_PATHS, protocol.TreeRow(recording=trace.key, op=op, row=row))

    def run_as_exporting(self, feed: Feed) -> protocol.AsExporting | None:
        return self._ask(protocol.AS_EXPORTING, protocol.WithFeed(feed=feed))

    def run_captured(self, feed: Feed) -> list[Ref] | None:
        """The outputs of the graph that the exporter captured, before any translation to ONNX."""
        return self._ask(protocol.RUN_CAPTURED, protocol.WithFeed(feed=feed))

    def _ask(self, call: Call[Request, Reply | None], request: Request) -> Reply | None:
        """Without an answer there is no pardon and no explanation, but still a verdict."""
        try:
            return self._worker.call(call, request)
        except Raised as raised:
            if raised.error["kind"] == "disk":
                raise self._worker.stop_for(raised, "environment", call.name) from None
            return None
