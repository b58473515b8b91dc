"""Apply one of a model's steps to the file before it."""

import os
from collections import Counter

import onnx

from gate.judge import files
from gate.judge.bench import Bench, stop_for
from gate.judge.capture import open_graph
from gate.judge.graph import Graph
from gate.judge.original import Worker
from gate.judge.tolerance import BUDGETS, QUANTIZED
from gate.model.plan import Step
from gate.process.child import Raised
from gate.worker import protocol


def apply(bench: Bench, worker: Worker | None, step: Step, before: Graph) -> Graph:
    bench.progress("step", f"converting: {step.id}")
    paths = {"source": before.path, "target": os.path.join(bench.out, f"model.{step.id}.onnx")}
    if step.call and worker:
        worker.call(
            "step", f"the step {step.call} fails", "source.convert", call=step.call, options=step.options, **paths
        )
    else:
        options = {"target_version": step.opset} if step.opset else step.options
        child = bench.child("steps")
        try:
            child.call(protocol.STEP, {"name": step.name, "options": options, **paths})
        except Raised as raised:
            raise stop_for(raised, "step", f"the step {step.id} fails", bench.job.launches["steps"].python) from None
        finally:
            child.close()
    return open_graph(bench, paths["target"], "step", f"the result of {step.id}")


def budget(step: Step, before: Graph, after: Graph) -> str | None:
    """A step of the user's own gets the budget of what it turns out to do."""
    if step.tolerance.budget or not step.call:
        return step.tolerance.budget or (step.name if step.name in BUDGETS else None)
    return next(iter(_lossy(after) - _lossy(before)), None)


def _lossy(graph: Graph) -> Counter[str]:
    nodes = list(files.all_nodes(graph.model))
    halves = sum((ref or {}).get("dtype") == "float16" for ref in graph.weights.values())
    halves += sum(a.name == "to" and a.i == onnx.TensorProto.FLOAT16 for node in nodes for a in node.attribute)
    return Counter(int8=sum(bool(QUANTIZED.search(node.op_type)) for node in nodes), fp16=halves)
