"""Judge what the command did to a file after exporting it. That is ONNX against ONNX, and needs no live model."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from gate.judge.command.exports import File
from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.processes import Workers
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import binding, checker, description
from gate.judge.graph.load import Graph
from gate.judge.inputs import generated, real
from gate.judge.inputs.sampler import Domain
from gate.judge.lossy import budgets
from gate.judge.pipeline import given, outcome, paths, source
from gate.judge.pipeline.export import Obtained
from gate.judge.pipeline.run import Pipeline
from gate.judge.pipeline.source import Built
from gate.judge.stop import Progress, Stop
from gate.model.plan import Budget, Input, Model, Runtime, is_callable
from gate.model.result import ModelResult, Op
from gate.process.job import Job
from gate.worker import protocol

FINAL = "final"
CHANGED = "The command changed what this op computes after the export. Mend or drop that conversion."
LOSSY = {
    "fp16": "Keep this node in float32, with the converter's node_block_list or op_block_list.",
    "int8": "Keep this node in float with the quantizer's nodes_to_exclude, or try per_channel=True.",
}


def against(
    job: Job, workers: Workers, parent: File, path: str, progress: Progress, *, is_new: bool
) -> tuple[ModelResult, outcome.Matched]:
    """The file at `path` against the one that it was made from, and then the config's steps."""
    next_steps = []

    def run(pipeline: Pipeline) -> None:
        before = paths.open_graph(job, parent.held_at, "step", "the file that it was made from")
        after = paths.open_graph(job, path, "step", paths.label(job, path))
        tolerance = job.model.tolerance
        budget = tolerance.budget or budgets.added(before, after)
        next_steps.append(LOSSY.get(budget or "", CHANGED))
        pipeline.model = _for_file(before, job.model, budget)
        sources = {node.name: op.sources[0] for op in parent.result.ops if op.sources for node in op.nodes}
        worker = None
        if any(step.call for step in job.model.steps):
            worker = source.start_worker(job, workers)
        about: protocol.Description = {"framework": "onnx", "path": before.path}
        built = Built(OnnxOriginal(before, pipeline.reference, sources), about, worker, before)
        domain = _domain(job, parent, before, pipeline)
        if is_new:
            domain = _at_sizes_of(after, domain)
        pipeline.judge(built, domain, Obtained(after))

    result, matched = outcome.of(job, workers, progress, run)
    return replace(result, ops=tuple(_blame_command(op, next_steps[0]) for op in result.ops)), matched


def _for_file(before: Graph, model: Model, budget: Budget | None) -> Model:
    """`outputs` names the live model's, so here it goes for the file's only where they are as many."""
    outputs = None
    if len(model.outputs or ()) == len(before.outputs):
        outputs = model.outputs
    names = outputs or before.outputs
    bounds = {name: bound for name, bound in model.tolerance.outputs.items() if name in names}
    return replace(model, outputs=outputs, tolerance=replace(model.tolerance, budget=budget, outputs=bounds))


def _domain(job: Job, parent: File, graph: Graph, pipeline: Pipeline) -> Domain:
    if domain := parent.domain:
        return _only_inputs_of(graph, domain)
    samples = []
    if not is_callable(job.model.samples or ""):
        samples = given.read(job, None, pipeline.store, list(graph.inputs), pipeline.note)
    declared = generated.declared_by(graph)
    if declared is None and not samples:
        raise Stop("build", "the file does not declare the shapes of its inputs. Give 'samples'", "error")
    return Domain({}, declared or {}, job.model.dims, samples)


def _only_inputs_of(graph: Graph, domain: Domain) -> Domain:
    """Without those that the exporter dropped, so that inputs which were renamed since can pair by order."""
    if not graph.inputs.keys() <= domain.configured.keys():
        return domain
    configured = {name: domain.configured[name] for name in graph.inputs}
    samples = []
    for label, feed in domain.given:
        samples.append((label, {name: feed[theirs] for name, theirs in binding.input_names(graph, feed).items()}))
    return replace(domain, configured=configured, given=samples)


def _at_sizes_of(graph: Graph, domain: Domain) -> Domain:
    """A second file may be made for one size on purpose, as for a phone."""
    inputs = {**domain.declared, **domain.configured}
    fixed: dict[str, int] = {}
    for name in inputs.keys() & graph.inputs.keys():
        for axis, dim in zip(inputs[name].shape, graph.inputs[name].tensor_type.shape.dim, strict=False):
            if isinstance(axis, str) and dim.dim_value > 0:
                fixed[axis] = dim.dim_value
    if not fixed:
        return domain

    def narrowed(specs: Mapping[str, Input]) -> dict[str, Input]:
        return {
            name: replace(spec, shape=tuple(fixed.get(str(axis), axis) for axis in spec.shape))
            for name, spec in specs.items()
        }

    axes: protocol.Axes = {
        name: [str(axis) if axis in fixed else None for axis in spec.shape] for name, spec in inputs.items()
    }
    samples = [(label, real.resize(feed, axes, fixed, graph.store)) for label, feed in domain.given]
    dims = {axis: sizes for axis, sizes in domain.dims.items() if axis not in fixed}
    return replace(
        domain, configured=narrowed(domain.configured), declared=narrowed(domain.declared), dims=dims, given=samples
    )


def _blame_command(op: Op, next_step: str) -> Op:
    if op.status not in ("fail", "known") or op.step or op.layer in ("runtime", "runtime-optimizer"):
        return op
    return replace(op, layer="step", next_step=next_step)


def joined(export: ModelResult, after: ModelResult, *, is_changed: bool) -> ModelResult:
    """One model's result, of its export and of what followed. Only the last file is deployed, or held to the policy."""
    findings = tuple(each for each in export.findings if each.stage != "policy")
    export = replace(export, findings=findings, file=after.file, stable_interface=after.stable_interface)
    reference = Runtime().id
    has_reference = any(op.runtime == reference for op in export.ops)
    lists = {}
    for name in (each.name for each in fields(export) if isinstance(getattr(export, each.name), tuple)):
        first, second = getattr(export, name), getattr(after, name)
        if has_reference:
            first = [item for item in first if getattr(item, "runtime", None) in (None, reference)]
        if is_changed:
            second = [_in_final_step(item) for item in second]
        else:  # it was compared with itself, only for the steps to start from
            second = [item for item in second if getattr(item, "step", FINAL) or name == "findings"]
        if name in ("notes", "runtimes"):
            second = [item for item in second if item not in first]
        lists[name] = (*first, *second)
    both = outcome.recounted(replace(export, **lists))  # type: ignore[arg-type]
    if "error" in (export.status, after.status):
        return replace(both, status="error")
    return replace(both, status="fail" if both.findings else "pass")


def _in_final_step(item: Any) -> Any:
    if getattr(item, "step", FINAL) is None:
        return replace(item, step=FINAL)
    return item


def inspect(job: Job, workers: Workers, path: str, progress: Progress) -> ModelResult:
    """The checker and a load: all that can be done for a file whose origin is not known."""
    described = None

    def run(pipeline: Pipeline) -> None:
        nonlocal described
        label = paths.label(job, path)
        progress("checker", f"checking {os.path.basename(path)}")
        graph = paths.open_graph(job, path, "checker", label)
        described = description.describe(graph)
        if complaint := checker.check(graph):
            raise Stop("checker", f"onnx.checker rejects {label}: {complaint}")
        try:
            with pipeline.reference.session(path, optimize=True) as session:
                session({})
        except RunFailure as failure:  # with no inputs, it never runs
            if failure.stage == "load":
                raise Stop("load", f"{label} does not load in onnxruntime: {failure}") from None

    result, _ = outcome.of(job, workers, progress, run)
    return replace(result, file=described)
