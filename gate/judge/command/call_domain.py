"""The domain of a command's file: from the exporter's call, the file itself, and the config."""

from collections.abc import Sequence
from dataclasses import replace

from gate import records
from gate.judge.command import example
from gate.judge.graph.load import Graph
from gate.judge.inputs import generated, real
from gate.judge.inputs.domain import Domain
from gate.judge.pipeline import given
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.pipeline.source import Built
from gate.judge.stop import Stop
from gate.model.plan import Input
from gate.worker.command.messages import Caught


def of(pipeline: Pipeline, built: Built, caught: Caught, names: Sequence[str | None], graph: Graph) -> Domain:
    """`names` has the name in a sample of each of the call's leaves. Raises Stop."""
    job, about, leaves = pipeline.job, built.about, caught.get("leaves")
    if not leaves:
        return _of_types(pipeline, built, caught, graph)
    feed = example.feed(leaves, names, graph, lenient=about.get("lenient", False))
    renamed = {leaf["place"]: name for leaf, name in zip(leaves, names, strict=True) if name}
    inputs = example.with_sums(example.inputs(leaves, names, feed, graph), feed, job.model.dims)
    inputs = example.with_config(inputs, job.model.inputs, renamed)
    pipeline.input_names |= {*inputs, *renamed}
    bounds = example.bounds(caught.get("bounds", ()), leaves, names, inputs)
    domain = Domain(inputs, {}, job.model.dims, [], bounds=bounds, fitted_on=about.get("fitted_on"))
    if not job.model.samples:
        numbers = {name for leaf, name in zip(leaves, names, strict=True) if name and leaf["is_number"]}
        configured = {renamed.get(name, name) for name in job.model.inputs}
        return replace(domain, example=feed, settings=frozenset(numbers - configured))
    samples = []
    for label, sample in given.read(job, built.worker, pipeline.store, [], pipeline.note, graph, list(graph.inputs)):
        if not graph.inputs.keys() <= sample.keys():  # it has the names of forward's parameters
            sample = {renamed.get(key, key): ref for key, ref in sample.items()}
        samples.append((label, sample))
    taken = [name for name in feed if name in graph.inputs]
    completed = []
    for label, sample in given.fitted(samples, taken, pipeline.note):
        sample = real.conform(label, sample, {name: inputs[name] for name in taken}, pipeline.store, "the export")
        completed.append((label, feed | sample))  # of what the file does not take, people have no samples
    return replace(domain, given=completed)


def _of_types(pipeline: Pipeline, built: Built, caught: Caught, graph: Graph) -> Domain:
    """For a call without an example, and for a file without a call."""
    job, about = pipeline.job, built.about
    declared = records.load(dict[str, Input], caught.get("inputs", {})) or generated.declared_by(graph) or {}
    pipeline.input_names |= graph.inputs.keys() | declared.keys()
    inputs = example.with_config(declared, job.model.inputs, {})
    samples = given.read(job, built.worker, pipeline.store, list(declared), pipeline.note, graph)
    if not (inputs or samples) and graph.inputs:
        raise Stop("build", "the file does not declare the shapes of its inputs. Give 'samples'", "error")
    sizes = about.get("image_size", ())
    return Domain(inputs, {}, job.model.dims, samples, fitted_on=about.get("fitted_on"), image_size=sizes)
