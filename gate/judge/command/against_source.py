"""Judge a command's file against the model that `source` builds."""

from dataclasses import replace

from gate.judge.command import call_domain, example, exports
from gate.judge.command.files import Version
from gate.judge.graph.load import Graph
from gate.judge.inputs.domain import Domain
from gate.judge.lossy import budgets
from gate.judge.pipeline import source
from gate.judge.pipeline.first import FirstStage
from gate.judge.pipeline.pipeline import Link, Pipeline
from gate.judge.pipeline.source import Built
from gate.judge.pipeline.stages import Earlier
from gate.judge.stop import Stop
from gate.model.plan import Export
from gate.process.job import Job
from gate.worker.command.messages import Caught
from gate.worker.protocol import Feed

MUST_FIT = "The source must take the file's inputs ({}), by their names or in their order"


def judge(pipeline: Pipeline, version: Version, graph: Graph, step: str | None) -> None:
    """Raises Stop."""
    ancestor = version.ancestor
    caught = _call_for(graph, ancestor, pipeline.job, is_the_export=ancestor is version)
    model = exports.for_outputs_of(graph, pipeline.model)
    budget = model.tolerance.budget
    if ancestor is not version:
        budget = budget or budgets.added(ancestor.open(pipeline.job), graph)
    export = Export(options=caught.get("options", {}))
    pipeline.model = replace(model, tolerance=replace(model.tolerance, budget=budget), export=export)
    pipeline.compared_with = model.source
    pipeline.progress("build", f"building {model.source}")
    built = _build(pipeline, pipeline.job)
    domain = call_domain.of(pipeline, built, caught, _names(caught, graph, built), graph)
    try:
        task = FirstStage(pipeline, built, domain).task(replace(exports.obtained(caught, graph), request=None))
    except Stop as stop:
        if stop.phase != "build":
            raise
        raise Stop("build", f"{stop}\n{MUST_FIT.format(', '.join(graph.inputs))}", "error") from None
    if task is None:
        return
    task = replace(task, stage=replace(task.stage, step=step))
    try:
        pipeline.judge([Link(step, lambda: task)], ends_deployed=not model.steps)
    finally:
        if task.search:
            task.search.let_model_go()


def as_original(pipeline: Pipeline, version: Version, example_feed: Feed | None, *, with_samples: bool) -> Earlier:
    """The version as the original of a later file, on the domain that it declares itself. Raises Stop."""
    own = pipeline.model
    graph = version.open(pipeline.job)
    outputs = own.outputs if len(own.outputs or ()) == len(graph.outputs) else None  # or they are the live model's
    samples = own.samples if with_samples else None
    pipeline.model = exports.for_outputs_of(graph, replace(own, outputs=outputs, samples=samples))
    try:
        file = replace(pipeline.model, source=version.as_onnx, args={}, constants={}, adapter=None, steps=())
        built = _build(pipeline, replace(pipeline.job, model=file))
        domain: Domain = call_domain.of(pipeline, built, {}, [], graph)
        if example_feed is not None and not domain.given:
            domain = replace(domain, example=example_feed)
        worker = pipeline.worker
        earlier = FirstStage(pipeline, built, domain).as_earlier()
        pipeline.worker = worker
        return earlier
    finally:
        pipeline.model = own


def _build(pipeline: Pipeline, job: Job) -> Built:
    """An ONNX source needs a worker only for the user's code."""
    model = job.model
    if model.source.lower().endswith(".onnx") and not (model.samples or model.adapter or model.metric_calls):
        job = replace(job, launches={name: launch for name, launch in job.launches.items() if name != "source"})
    return source.build(job, pipeline.workers, pipeline.reference, pipeline.store, pipeline.note)


def _call_for(graph: Graph, ancestor: Version, job: Job, *, is_the_export: bool) -> Caught:
    """What the exporter's call says of that file's inputs."""
    caught = ancestor.file.caught if ancestor is ancestor.file.exported else None
    if caught is None or is_the_export:
        return caught or {}
    kept: Caught = {"options": caught.get("options", {})}
    exported = ancestor.open(job)
    if list(graph.inputs) != list(exported.inputs) or not caught["leaves"]:
        return kept
    names = example.feed_names(caught["leaves"], exported)
    leaves = [(leaf, name) for leaf, name in zip(caught["leaves"], names, strict=True) if name in graph.inputs]
    if all(name and example.fits(leaf, graph.inputs[name]) for leaf, name in leaves):
        kept["leaves"] = [{**leaf, "axes": {}} for leaf in caught["leaves"]]  # the file says which are dynamic now
        kept["bounds"] = caught.get("bounds", [])
    return kept


def _names(caught: Caught, graph: Graph, built: Built) -> list[str | None]:
    """An argument that the exporter has dropped is passed only to a source that has a parameter of its name."""
    names = example.feed_names(caught["leaves"], graph) if caught.get("leaves") else []
    wanted = {*graph.inputs, *built.about.get("parameters", ())}
    return [name if name in wanted else None for name in names]
