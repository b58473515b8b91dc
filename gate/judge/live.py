"""The path of a model that `onnx_gate.check` was given. Its arguments are an example, as an export call's are."""

from dataclasses import replace

from gate.judge.command import example
from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import shape_of
from gate.judge.inputs import real
from gate.judge.inputs.domain import Domain
from gate.judge.pipeline import export, first, paths, source
from gate.judge.pipeline.first import FirstStage
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.pipeline.source import Built
from gate.judge.stop import Stop
from gate.model.plan import Input, Live
from gate.worker import protocol
from gate.worker.command.messages import Leaf
from gate.worker.pairing import pair_names
from gate.worker.protocol import Feed


def judge(pipeline: Pipeline, live: Live) -> None:
    """Raises Stop."""
    job, model = pipeline.job, pipeline.model
    pipeline.progress("build", "building")
    built = source.build(job, pipeline.workers, pipeline.reference, pipeline.store, pipeline.note)
    pipeline.compared_with = f"the given {live.model_type}"
    pipeline.results.exporter = export.exporter_of(model, built)
    called = _read(pipeline, built, protocol.LIVE_EXAMPLE)
    graph = built.graph
    if model.exported:
        graph = paths.open_graph(job, paths.in_project(job, model.exported), "export", model.exported)
    domain = _domain(pipeline, built, called, graph)
    stage = FirstStage(pipeline, built, domain)
    task = stage.task()
    if task and graph is None:  # the exporter's options, or the user's own export code, may open more axes
        wider = _domain(pipeline, built, called, task.stage.graph)
        if _open_axes(wider) > _open_axes(domain):
            task = FirstStage(pipeline, built, wider).task(stage.obtained)
    if task:
        first.judge_path(pipeline, task)


def _read(pipeline: Pipeline, built: Built, samples: str) -> Domain:
    job = replace(pipeline.job, model=replace(pipeline.model, samples=samples, inputs={}))
    return source.domain(job, built, pipeline.store, pipeline.note, list)


def _domain(pipeline: Pipeline, built: Built, called: Domain, graph: Graph | None) -> Domain:
    model, (_, feed) = pipeline.model, called.given[0]
    given = _read(pipeline, built, model.samples).given if model.samples else []
    alike = [sample for _, sample in given if sample.keys() == feed.keys()]
    inputs = real.inputs_of([feed, *alike])
    if called.declared.keys() == feed.keys() and all(
        real.fits(shape_of(feed[name]) or (), spec) for name, spec in called.declared.items()
    ):
        inputs = {name: replace(spec, dtype=inputs[name].dtype) for name, spec in called.declared.items()}
    elif called.fitted_on is not None:  # a table has any number of rows
        inputs = {name: replace(spec, shape=("batch", *spec.shape[1:])) for name, spec in inputs.items()}
    aliases = binding.input_names(graph, feed) if graph else pair_names(model.inputs, feed) or {}
    if graph:
        inputs |= example.with_sums(_as_in(graph, aliases, feed), feed, model.dims)
    if unknown := [name for name in model.inputs if name not in inputs and name not in aliases]:
        aliases |= pair_names(model.inputs, feed) or {}
        if unknown[0] not in aliases:
            raise Stop("build", f"'inputs' names '{unknown[0]}', but the model takes {', '.join(inputs)}", "error")
    inputs = example.with_config(inputs, model.inputs, aliases)
    return replace(called, configured=inputs, declared={}, given=given, example=None if given else feed)


def _as_in(graph: Graph, names: dict[str, str], feed: Feed) -> dict[str, Input]:
    """With the axes that the file makes dynamic. `names` has the sample's name for each of the file's."""
    own = {name: feed[theirs] for name, theirs in names.items()}
    leaves = [
        Leaf(place=name, name=name, value=ref, tensor=at, is_number=False, may_be_dropped=False, axes={})
        for at, (name, ref) in enumerate(own.items())
    ]
    return {names[name]: spec for name, spec in example.inputs(leaves, list(own), own, graph).items()}


def _open_axes(domain: Domain) -> set[tuple[str, int]]:
    specs = domain.configured.items()
    return {(name, at) for name, spec in specs for at, axis in enumerate(spec.shape) if isinstance(axis, str)}
