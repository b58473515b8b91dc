"""An ONNX file as the original: run in onnxruntime with its optimizations off."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gate.judge.execute import rounding
from gate.judge.execute.original import Draws, Given, Rejected, Weight
from gate.judge.execute.rounding import Noise, Rerun
from gate.judge.execute.runner import Run, RunFailure, Runner, Session
from gate.judge.execute.trace import Trace
from gate.judge.execute.unroll import Unroller
from gate.judge.graph import binding, op_kinds
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import dtype_of, shape_of
from gate.judge.stop import Stop
from gate.model.result import Source
from gate.worker import values
from gate.worker.protocol import Attempt, Attempted, Feed, OpSource, PathEvent, Ref
from gate.worker.recording import Recording
from gate.worker.searching import row_sums


class _RecordedRun(NamedTuple):
    graph: Graph  # unrolled
    known: Feed
    nodes: list[int]  # for each op
    names: dict[int, str]  # of the recorded tensors
    recorded: set[str]  # those that are no weights


class OnnxOriginal:
    def __init__(self, graph: Graph, runner: Runner, sources: Mapping[str, Source]) -> None:
        """`sources` says where nodes came from, for a file that the gate exported itself."""
        self.graph = graph
        self._runner = runner
        self._sources = sources
        self._unroller = Unroller(graph)
        self._runs: dict[int, _RecordedRun] = {}  # by the trace's key
        self._weights: dict[int, dict[int, list[Weight]]] = {}
        self._kept_session: Session | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[Run]:
        with self._runner.session(self.graph.path, optimize=False) as session:

            def run(feed: Feed) -> list[Ref]:
                try:
                    return session(binding.feed_for(self.graph, feed, convert=True))
                except RunFailure as failure:
                    raise _rejection(failure) from None

            yield run

    def record(self, feed: Feed) -> Trace:
        recording = Recording()
        bound = binding.feed_for(self.graph, feed, convert=True)
        graph = self._unroller.unroll(bound, self._runner).graph
        nodes = []
        known = {**graph.weights, **bound}
        numbers = {name: recording.tensor(ref) for name, ref in bound.items()}
        recording.inputs = {theirs: numbers[name] for name, theirs in binding.input_names(graph, feed).items()}
        for index, node in enumerate(graph.nodes):
            reads, writes = graph.reads[index], graph.writes[index]
            if all(name in known for name in reads):
                with contextlib.suppress(RunFailure):  # what follows has no value, and so is not checked
                    known |= self._runner.run_node(graph, index, known)
            if node.op_type == "Constant" and writes[0] not in graph.outputs:  # a weight in all but name
                continue
            numbers |= {name: recording.tensor(known.get(name), name) for name in writes}
            nodes.append(index)
            recording.op(
                self._source(graph, index),
                [numbers[name] for name in reads if name in numbers],
                [numbers[name] for name in writes],
                random=op_kinds.draws(graph, index, known),
                unordered=op_kinds.is_unordered(node),
                view=node.op_type in op_kinds.VIEWS,
                picks_first=op_kinds.is_chooser(node),
                opaque=node.op_type in op_kinds.CONTROL,
            )
        for name in graph.outputs:
            if name not in numbers:  # a weight
                numbers[name] = recording.tensor(known.get(name))
            recording.outputs.append(numbers[name])
        names = {number: name for name, number in numbers.items()}
        self._runs[recording.key] = _RecordedRun(graph, known, nodes, names, numbers.keys() - graph.weights.keys())
        return Trace(recording.as_message())

    def rounding(self, feed: Feed, trace: Trace, ops: list[int] | None, tensors: list[int]) -> Noise:
        return rounding.by_nudging(trace, tensors, self.graph.store, self._rerun(trace, ops, tensors))

    def replay(self, trace: Trace, ops: list[int], given: Given, wanted: list[int], draws: int = 1) -> Draws | None:
        run = self._runs[trace.key]
        known = run.known | {run.names[tensor]: ref for tensor, ref in given.items()}
        nodes = [run.nodes[op] for op in ops]
        if not all(name in known for name in run.graph.needs(nodes)):
            return None
        try:
            drawn = [self._runner.run_each(run.graph, nodes, known) for _ in range(draws)]
        except RunFailure:
            return None
        return [[made.get(run.names[tensor]) for tensor in wanted] for made in drawn]

    def weights(self, trace: Trace) -> Mapping[int, Sequence[Weight]]:
        run = self._runs[trace.key]
        if trace.key not in self._weights:
            self._weights[trace.key] = {op: list(_weights_of(run, index)) for op, index in enumerate(run.nodes)}
        return self._weights[trace.key]

    def start_attempt(self, request: Attempt) -> None:
        """Nothing is exported meanwhile."""

    def attempt(self, request: Attempt) -> Attempted:
        """The search asks many times, often for one sample, so the session is kept."""
        self._kept_session = self._kept_session or self._runner.backend.open(self.graph.path, False)
        outputs: list[list[Ref] | None] = []
        for feed in request["feeds"]:
            try:
                outputs.append(self._kept_session.run(binding.feed_for(self.graph, feed, convert=True)))
            except RunFailure:
                outputs.append(None)
        return {"outputs": outputs, "numbers": {"limits": [], "compared": {}}}

    def end_attempts(self) -> None:
        if self._kept_session:
            self._kept_session.close()
        self._kept_session = None

    def path(self, feed: Feed) -> list[PathEvent]:
        return []

    def _source(self, graph: Graph, index: int) -> OpSource:
        label = graph.label(index)
        source = self._sources.get(label.name) or Source(label.op_type, label.name)
        return {"op": source.op, "name": source.name, "file": source.file, "line": source.line, "code": source.code}

    def _rerun(self, trace: Trace, ops: list[int] | None, tensors: list[int]) -> Rerun:
        graph, known, every_node, names, recorded = self._runs[trace.key]
        nodes = every_node if ops is None else [every_node[op] for op in ops]

        def rerun(change: rounding.Change) -> list[Ref]:
            moved: Feed = {}
            for index in nodes:
                given = {name: moved.get(name, known.get(name)) for name in graph.reads[index]}
                given |= {name: change(given[name]) for name in given if name in recorded}
                with contextlib.suppress(RunFailure):
                    moved |= self._runner.run_node(graph, index, given)
            return [moved.get(names.get(tensor, "")) for tensor in tensors]

        return rerun


def _weights_of(run: _RecordedRun, index: int) -> Iterator[Weight]:
    for name in run.graph.reads[index]:
        ref = run.known.get(name)
        if name not in run.recorded and dtype_of(ref) == "float32" and (shape := shape_of(ref)):
            yield Weight(shape, row_sums(values.load(ref)))


def _rejection(failure: RunFailure) -> Rejected:
    def stop(label: str) -> Stop:
        return Stop(failure.stage, f"the source does not {failure.stage} on {label}: {failure}")

    return Rejected(stop, str(failure))
