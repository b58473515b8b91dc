"""An ONNX file as the original: run in onnxruntime with its optimizations off."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gate import records
from gate.judge import binding, traits
from gate.judge.align.trace import Trace
from gate.judge.bench import Stop
from gate.judge.graph import Graph
from gate.judge.noise import Noise, Nudge, Rerun, by_nudging
from gate.judge.original import Rejected
from gate.judge.pieces import Feed
from gate.judge.runner import RunFailure, Runner
from gate.model.result import Source
from gate.worker.recording import Recording
from gate.worker.values import Ref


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
                view=node.op_type in traits.VIEWS,
            )
        recording.outputs = [
            numbers[name] if name in numbers else recording.tensor(known.get(name)) for name in graph.outputs
        ]
        return Trace(recording.as_message())

    def noise(self, feed: Feed, trace: Trace, ops: list[int] | None, tensors: list[int]) -> Noise:
        return by_nudging(trace, tensors, self.graph.store, self.rerun(feed, trace, ops, tensors))

    def rerun(self, feed: Feed, trace: Trace, ops: list[int] | None, tensors: list[int]) -> Rerun:
        graph = self.graph
        recorded = {name: trace.values[tensor] for name, tensor in trace.hints.items()}
        known = {**graph.weights, **binding.feed_for(graph, feed, convert=True), **recorded}
        known |= {names[0]: ref for index, names in enumerate(graph.writes) if (ref := graph.constant(index))}
        names = {tensor: name for name, tensor in trace.hints.items()}
        chosen = trace.ops if ops is None else [trace.ops[op] for op in ops]

        def run(nudge: Nudge) -> list[Ref]:
            moved: Feed = {}
            for index in (graph.producer[names[op.outputs[0]]] for op in chosen if op.outputs):
                given = {name: moved.get(name, known.get(name)) for name in graph.reads[index]}
                given |= {name: nudge(given[name]) for name in given if name in recorded or name in graph.inputs}
                with contextlib.suppress(RunFailure):
                    moved.update(zip(graph.writes[index], self.runner.run_node(graph, index, given), strict=True))
            return [moved.get(names.get(tensor, "")) for tensor in tensors]

        return run

    def ask(self, question: str, **args: Any) -> Any:
        return None
