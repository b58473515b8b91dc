"""Apply one of a model's steps to the file before it."""

import contextlib
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import onnx

from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.original import Rejected
from gate.judge.execute.processes import Worker, Workers
from gate.judge.graph import files, op_kinds
from gate.judge.graph.load import Graph, attribute
from gate.judge.graph.refs import dtype_of
from gate.judge.numerics.tolerance import OP_BUDGET
from gate.judge.pipeline import paths
from gate.judge.stop import Stop
from gate.judge.verdict.baseline import Baseline
from gate.judge.verdict.candidate import Candidate
from gate.model.plan import Budget, Step
from gate.model.result import Source
from gate.process.job import Job
from gate.worker import protocol


def baseline_for(step: Step, before: Candidate, sources: Mapping[str, Source]) -> Baseline:
    """The file before the step as its original. `sources` says where that file's nodes came from."""
    original = OnnxOriginal(before.graph, before.reference_runtime, sources)
    names: list[str | None] = [None] * len(before.graph.outputs)
    for output in before.outputs:
        names[output.in_file] = output.name
    try:
        with original.running() as run:
            samples = [replace(sample, outputs=run(sample.feed)) for sample in before.baseline.samples]
    except Rejected as rejected:
        raise Stop("step", f"{step.id} cannot be judged, as the file before it does not run: {rejected}") from None
    return Baseline(original, samples, names)


def apply(job: Job, workers: Workers, source_worker: Worker | None, step: Step, before: Graph) -> Graph:
    target = os.path.join(paths.out_folder(job), f"model.{step.id}.onnx")
    if step.call and source_worker:
        own: protocol.UserStep = {"call": step.call, "source": before.path, "target": target, "options": step.options}
        source_worker.insist(protocol.USER_STEP, own, "step", f"the step {step.call} fails")
    else:
        options = {"target_version": step.opset} if step.opset else step.options
        request: protocol.BuiltInStep = {"name": step.name, "source": before.path, "target": target, "options": options}
        with contextlib.closing(workers.start("steps")) as worker:
            worker.insist(protocol.STEP, request, "step", f"the step {step.id} fails")
    return paths.open_graph(job, target, "step", f"the result of {step.id}")


def budget(step: Step, before: Graph, after: Graph) -> Budget | None:
    """A step of the user's own gets the budget of what it turns out to do."""
    if step.tolerance.budget:
        return step.tolerance.budget
    if step.call:
        return next(iter(_lossy_parts(after) - _lossy_parts(before)), None)
    return next((name for name in OP_BUDGET if name == step.name), None)


def _lossy_parts(graph: Graph) -> Counter[Budget]:
    nodes = list(files.all_nodes(graph.model))
    quantized = sum(op_kinds.is_quantized(node.op_type) for node in nodes)
    half_weights = sum(dtype_of(ref) == "float16" for ref in graph.weights.values())
    half_casts = sum(attribute(node, "to", 0) == onnx.TensorProto.FLOAT16 for node in nodes)
    return Counter({"int8": quantized, "fp16": half_weights + half_casts})
