"""An ONNX file as the original: run in onnxruntime with its optimizations off."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gate.judge.execute import nudging
from gate.judge.execute.nudging import Noise
from gate.judge.execute.original import Given, Rejected, Weight
from gate.judge.execute.rerun import rerun
from gate.judge.execute.runner import Draw, Run, RunFailure, Runner, Session
from gate.judge.execute.trace import Trace
from gate.judge.execute.unroll import Unroller
from gate.judge.graph import binding, op_kinds, uses
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import dtype_of, shape_of
from gate.judge.stop import Stop
from gate.model.result import Source
from gate.worker import values
from gate.worker.protocol import Attempt, Attempted, Feed, InputUse, OpSource, PathEvent, Ref, Uses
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

    def with_graph(self, graph: Graph) -> "OnnxOriginal":
        """For a slightly changed copy of the file."""
        return OnnxOriginal(graph, self._runner, self._sources)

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
                reads_sizes=node.op_type in op_kinds.SHAPE_ONLY,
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
        run = self._runs[trace.key]
        nodes = run.nodes if ops is None else [run.nodes[op] for op in ops]
        nodes = [index for index in nodes if all(name in run.known for name in run.graph.writes[index])]

        def recompute(nudge: nudging.Nudge) -> list[Ref]:
            def nudged(index: int, given: Feed) -> Feed:
                return {name: nudge(ref) for name, ref in given.items() if name in run.recorded}

            try:
                made = rerun(self._runner.run_node, run.graph, nodes, run.known, nudged)
            except RunFailure:
                return []
            return [made.get(run.names.get(tensor, "")) for tensor in tensors]

        return nudging.smooth_noise(trace, tensors, self.graph.store, recompute)

    def replay(self, trace: Trace, ops: list[int], given: Given, wanted: list[int], draw: int = 0) -> list[Ref] | None:
        """Its sessions are kept, so they draw anew on every call."""
        run = self._runs[trace.key]
        known = run.known | {run.names[tensor]: ref for tensor, ref in given.items()}
        try:
            known |= rerun(self._runner.run_node, run.graph, [run.nodes[op] for op in ops], known)
        except RunFailure:
            return None
        return [known.get(run.names[tensor]) for tensor in wanted]

    def drawing(self, feed: Feed) -> contextlib.AbstractContextManager[Draw]:
        graph = self.graph
        known = binding.feed_for(graph, feed, convert=True)
        return self._runner.drawing(graph, range(len(graph.nodes)), known, graph.outputs, optimize=False)

    def uses(self, feed: Feed) -> Mapping[str, InputUse]:
        return self._uses(feed)["inputs"]

    def _uses(self, feed: Feed) -> Uses:
        return uses.of(self.graph, binding.input_names(self.graph, feed))

    def state_writes(self, feed: Feed) -> Mapping[str, Source]:
        return {}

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
        return {"outputs": outputs, "uses": self._uses(request["watched"]) if request["watched"] is not None else None}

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


def _weights_of(run: _RecordedRun, index: int) -> Iterator[Weight]:
    for name in run.graph.reads[index]:
        ref = run.known.get(name)
        if name not in run.recorded and dtype_of(ref) == "float32" and (shape := shape_of(ref)):
            yield Weight(shape, row_sums(values.load(ref)))


def _rejection(failure: RunFailure) -> Rejected:
    def stop(label: str) -> Stop:
        return Stop(failure.phase, f"the source does not {failure.phase} on {label}: {failure}")

    return Rejected(stop, str(failure))
