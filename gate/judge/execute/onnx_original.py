"""An ONNX file as the original: run in onnxruntime with its optimizations off."""

import contextlib
from collections.abc import Iterator, Mapping

from gate.judge.execute import rounding
from gate.judge.execute.original import Rejected
from gate.judge.execute.rounding import Noise, Rerun
from gate.judge.execute.runner import Run, RunFailure, Runner
from gate.judge.execute.trace import Trace
from gate.judge.graph import binding, op_kinds
from gate.judge.graph.load import Graph
from gate.judge.stop import Stop
from gate.model.result import Source
from gate.worker.protocol import Feed, OpSource, PathEvent, Ref
from gate.worker.recording import Recording


class OnnxOriginal:
    def __init__(self, graph: Graph, runner: Runner, sources: Mapping[str, Source]) -> None:
        """`sources` says where nodes came from, for a file that the gate exported itself."""
        self.graph = graph
        self._runner = runner
        self._sources = sources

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
        graph = self.graph
        recording = Recording()
        bound = binding.feed_for(graph, feed, convert=True)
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
            recording.op(
                self._source(index),
                [numbers[name] for name in reads if name in numbers],
                [numbers[name] for name in writes],
                random=op_kinds.draws(graph, index, known),
                unordered=op_kinds.is_unordered(node),
                view=node.op_type in op_kinds.VIEWS,
            )
        for name in graph.outputs:
            if name not in numbers:  # a weight
                numbers[name] = recording.tensor(known.get(name))
            recording.outputs.append(numbers[name])
        return Trace(recording.as_message())

    def rounding(self, feed: Feed, trace: Trace, ops: list[int] | None, tensors: list[int]) -> Noise:
        return rounding.by_nudging(trace, tensors, self.graph.store, self._rerun(feed, trace, ops, tensors))

    def quantization_loss(self, feed: Feed, trace: Trace, ops: list[int], tensors: list[int]) -> Noise:
        return rounding.by_quantizing(trace, tensors, self.graph.store, self._rerun(feed, trace, ops, tensors))

    def path(self, feed: Feed) -> list[PathEvent]:
        return []

    def _source(self, index: int) -> OpSource:
        label = self.graph.label(index)
        source = self._sources.get(label.name) or Source(label.op_type, label.name)
        return {"op": source.op, "name": source.name, "file": source.file, "line": source.line, "code": source.code}

    def _rerun(self, feed: Feed, trace: Trace, ops: list[int] | None, tensors: list[int]) -> Rerun:
        graph = self.graph
        recorded = {name: trace.values[tensor] for name, tensor in trace.hints.items()}
        known = {**graph.weights, **binding.feed_for(graph, feed, convert=True), **recorded}
        for index, writes in enumerate(graph.writes):
            if constant := graph.constant(index):
                known[writes[0]] = constant
        names = {tensor: name for name, tensor in trace.hints.items()}
        chosen = trace.ops if ops is None else [trace.ops[op] for op in ops]
        nodes = [graph.producer[names[op.outputs[0]]] for op in chosen if op.outputs]

        def rerun(change: rounding.Change) -> list[Ref]:
            moved: Feed = {}
            for index in nodes:
                given = {name: moved.get(name, known.get(name)) for name in graph.reads[index]}
                given |= {name: change(given[name]) for name in given if name in recorded or name in graph.inputs}
                with contextlib.suppress(RunFailure):
                    moved |= self._runner.run_node(graph, index, given)
            return [moved.get(names.get(tensor, "")) for tensor in tensors]

        return rerun


def _rejection(failure: RunFailure) -> Rejected:
    def stop(label: str) -> Stop:
        return Stop(failure.stage, f"the source does not {failure.stage} on {label}: {failure}")

    return Rejected(stop, str(failure))
