"""What an export is judged against: a live model in a worker, or an ONNX file in unoptimized onnxruntime."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from gate import records
from gate.judge import binding, traits
from gate.judge.align.trace import Trace, shape_of
from gate.judge.bench import Bench, Stop, stop_for
from gate.judge.compare import is_float, scale
from gate.judge.graph import Graph
from gate.judge.pieces import Feed
from gate.judge.runner import RunFailure, Runner
from gate.report.result import Source
from gate.run.child import Died, Raised
from gate.worker import frames, values
from gate.worker.recording import Recording
from gate.worker.values import Ref

FEW_ELEMENTS = 1024  # on fewer, one measurement of rounding is unstable
MOST_NUDGE_RESPONSE = 0.02  # of a tensor's scale; more is a jump, not rounding


class Rejected(Exception):
    """The original raised on a sample. `stop` is what to report if that sample cannot be skipped."""

    def __init__(self, stop: Callable[[str], Stop], reason: str) -> None:
        super().__init__(reason)
        self.stop = stop


class Original(Protocol):
    def running(self) -> contextlib.AbstractContextManager[Callable[[Feed], list[Ref]]]:
        """A function from a sample to all outputs. It raises Rejected."""

    def record(self, feed: Feed) -> Trace: ...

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
            return self.child.call(call, **args)
        except Raised as raised:
            raise self.stop(raised, stage, doing) from None

    def stop(self, raised: Raised, stage: str, doing: str) -> Stop:
        if isinstance(raised, Died):  # faulthandler has printed the stack, innermost first
            stack = raised.last_words.rpartition("Fatal Python error")[2] if "killed by" in str(raised) else ""
            places = (frames.place(path, line) for path, line in frames.in_text(stack)[::-1])
            raised.error["frames"] = list(filter(None, places))[:8]
        stop = stop_for(raised, stage, doing, self.python)
        stop.status = "error" if stop.stage == "environment" else stop.status
        return stop

    @contextlib.contextmanager
    def running(self) -> Iterator[Callable[[Feed], list[Ref]]]:
        def run(feed: Feed) -> list[Ref]:
            try:
                outputs: list[Ref] = self.child.call("source.run", feed=feed)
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
        return Trace(self.call("build", "recording the original", "source.record", feed=feed))

    def ask(self, question: str, **args: Any) -> Any:
        try:
            return self.child.call("source.ask", question=question, args=args)
        except Raised:  # without the answer there is no pardon and no explanation, but still a verdict
            return None


class OnnxOriginal:
    def __init__(self, graph: Graph, runner: Runner, sources: Mapping[str, Source]) -> None:
        """`sources` says where nodes came from, for a file that the gate exported itself."""
        self.graph, self.runner, self.sources = graph, runner, sources

    @contextlib.contextmanager
    def running(self) -> Iterator[Callable[[Feed], list[Ref]]]:
        with self.runner.session(self.graph.path, optimize=False) as session:

            def run(feed: Feed) -> list[Ref]:
                try:
                    return session(binding.feed_for(self.graph, feed, convert=True))
                except RunFailure as failure:
                    stage, reason = failure.stage, str(failure)
                    raise Rejected(
                        lambda on: Stop(stage, f"the source does not {stage} on {on}: {reason}"), reason
                    ) from None

            yield run

    def record(self, feed: Feed) -> Trace:
        graph, recording = self.graph, Recording()
        bound = binding.feed_for(graph, feed, convert=True)
        known = {**graph.weights, **bound}
        numbers = {name: recording.tensor(ref) for name, ref in bound.items()}
        recording.inputs = {theirs: numbers[name] for name, theirs in binding.input_names(graph, feed).items()}
        for index, node in enumerate(graph.nodes):
            if all(name in known for name in graph.reads[index]):
                with contextlib.suppress(RunFailure):  # what follows has no value, and so is not checked
                    known.update(zip(graph.writes[index], self.runner.run_node(graph, index, known), strict=True))
            if node.op_type == "Constant" and graph.writes[index][0] not in graph.outputs:
                continue
            numbers |= {name: recording.tensor(known.get(name), name) for name in graph.writes[index]}
            label = graph.label(index)
            recording.op(
                records.dump(self.sources.get(label.name) or Source(label.op_type, label.name)),
                [numbers[name] for name in graph.reads[index] if name in numbers],
                [numbers[name] for name in graph.writes[index]],
                random=traits.is_random(graph, index, known),
                unordered=traits.is_unordered(node),
            )
        recording.outputs = [
            numbers[name] if name in numbers else recording.tensor(known.get(name)) for name in graph.outputs
        ]
        return Trace(recording.as_json())

    def ask(self, question: str, **args: Any) -> Any:
        return None


def rounding_noise(
    original: Original, feed: Feed, trace: Trace, store: values.Store, ops: list[int] | None, tensors: list[int]
) -> list[np.ndarray | None]:
    """How far rounding alone moves these recorded tensors: in float64 where the source can, else by a nudge."""
    smallest = min(math.prod(shape_of(trace.values[tensor]) or ()) for tensor in tensors)
    rounds = 4 if smallest < FEW_ELEMENTS else 1
    if (measured := original.ask("noise", feed=feed, ops=ops, tensors=tensors, rounds=rounds)) is not None:
        return [values.load(ref) for ref in measured]
    noise: list[np.ndarray | None] = [None] * len(tensors)
    generator = np.random.default_rng(0)
    for _ in range(rounds):
        nudged = original.record({name: _nudge(ref, generator, store) for name, ref in feed.items()})
        for place, tensor in enumerate(tensors if len(nudged.values) == len(trace.values) else ()):
            before, after = trace.load(tensor), nudged.load(tensor)
            if isinstance(before, np.ndarray) and is_float(before.dtype.name) and np.shape(after) == before.shape:
                with np.errstate(all="ignore"):
                    moved = np.nan_to_num(np.abs(after.astype(np.float64) - before.astype(np.float64)), posinf=0)
                moved = np.where(moved <= MOST_NUDGE_RESPONSE * scale(before), moved, 0)
                noise[place] = moved if (earlier := noise[place]) is None else np.maximum(earlier, moved)
    return noise


def _nudge(ref: Ref, generator: np.random.Generator, store: values.Store) -> Ref:
    """Each element moves by one ulp, but for whole numbers, which may be labels or sizes."""
    if not ref or ref.get("dtype") not in ("float16", "float32", "float64"):
        return ref
    array = values.load(ref)
    towards = np.where(generator.random(array.shape) < 0.5, -np.inf, np.inf).astype(array.dtype)
    return store.save(np.where(array == np.floor(array), array, np.nextafter(array, towards)))
