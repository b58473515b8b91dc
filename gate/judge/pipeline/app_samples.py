"""What an app really feeds the model, as the samples that the file is judged on."""

import contextlib
import os
from collections.abc import Iterator

from gate.judge.app.agreement import Agreement, paired
from gate.judge.app.process import AppProcess, discard
from gate.judge.execute.original import Original, Rejected
from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import shape_of
from gate.judge.inputs import real
from gate.judge.inputs.sampler import Sampler
from gate.judge.pipeline.given import Given
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.stop import Stop
from gate.worker.protocol import Feed, FileUnderTest, ModelCall

ORIGIN = "what the app fed it"
MOST_SAMPLES, MOST_EXAMPLES = 128, 8
NO_EXAMPLE = (
    "the source does not declare its inputs, and no call of it was seen in {}. "
    "Add 'samples', or inputs: {{x: {{shape: [batch, 3, 224, 224]}}}}"
)


@contextlib.contextmanager
def process_of(pipeline: Pipeline) -> Iterator[AppProcess]:
    """A new one, as an app may keep the first session that it opens. Raises Stop."""
    assert pipeline.model.app
    with contextlib.closing(
        AppProcess(pipeline.model.app, pipeline.job, pipeline.workers, pipeline.private)
    ) as process:
        yield process


def under_test(graph: Graph, twins: tuple[str, ...] = ()) -> FileUnderTest:
    return {"path": os.path.abspath(graph.path), "twins": list(twins), "data": graph.data_names}


def fed(pipeline: Pipeline, graph: Graph, sampler: Sampler) -> Given:
    """Under the sampler's names. None where the app does not run that file, which its own check will report."""
    if not pipeline.model.app or sampler.origin_of_real == ORIGIN:
        return []
    pipeline.progress("app", "running the app for its inputs")
    names = binding.input_names(graph, sampler.samples[0].feed)
    found: Given = []
    with contextlib.suppress(Stop), process_of(pipeline) as process:
        cases = _spread(process.cases, MOST_SAMPLES)
        for case in cases:
            run = process.shipped(case, under_test(graph))
            kept = [(at, run["calls"][at]["inputs"]) for at in _spread(len(run["calls"]), MOST_SAMPLES // len(cases))]
            for at, feed in kept:
                label = f"case {case + 1}, call {at + 1}" if len(run["calls"]) > 1 else f"case {case + 1}"
                if renamed := _fitted(label, feed, names, sampler):
                    found.append((label, renamed))
            discard(run, [feed for _, feed in kept])
    pipeline.private += [feed for _, feed in found]
    return found


def _fitted(label: str, feed: Feed, names: dict[str, str], sampler: Sampler) -> Feed | None:
    if feed.keys() != names.keys():
        return None
    renamed = {names[name]: ref for name, ref in feed.items()}
    try:
        return real.conform(label, renamed, {name: sampler.inputs[name] for name in renamed}, sampler.store)
    except Stop:
        return None


def _spread(count: int, most: int) -> list[int]:
    """Evenly, from the first to the last."""
    if count <= most:
        return list(range(count))
    return [step * (count - 1) // max(most - 1, 1) for step in range(most)]


def examples(pipeline: Pipeline, original: Original) -> Given:
    """For a model whose inputs nothing declares: those of the app's original, one for each shape. Raises Stop."""
    assert pipeline.model.app
    by_shapes: dict[object, tuple[str, Feed]] = {}
    with process_of(pipeline) as process:
        for case in _spread(process.cases, MOST_SAMPLES):
            run, count = process.original(case), len(by_shapes)
            feeds = [_tensors(call) for call in run["calls"]]
            for call, feed in zip(run["calls"], feeds, strict=True):
                shapes = tuple((name, shape_of(ref)) for name, ref in feed.items())
                is_wanted = shapes not in by_shapes and len(by_shapes) < MOST_EXAMPLES
                if is_wanted and _has_the_same_names(feed, by_shapes) and _is_of(original, call, feed):
                    by_shapes[shapes] = (
                        f"case {case + 1}" + (f" #{len(by_shapes)}" if len(by_shapes) > count else ""),
                        feed,
                    )
            if len(by_shapes) == count:
                discard(run)
    if not by_shapes:
        raise Stop("build", NO_EXAMPLE.format(pipeline.model.app.original), "error")
    return list(by_shapes.values())


def _tensors(call: ModelCall) -> Feed:
    return {name: ref for name, ref in call["inputs"].items() if shape_of(ref)}


def _has_the_same_names(feed: Feed, found: dict[object, tuple[str, Feed]]) -> bool:
    return all(feed.keys() == other.keys() for _, other in found.values())


def _is_of(original: Original, call: ModelCall, feed: Feed) -> bool:
    """Whether that is a call of this model, and not of a transform before it."""
    try:
        with original.running() as run:
            outputs = {str(position): ref for position, ref in enumerate(run(feed))}
    except (Rejected, Stop):
        return False
    pairs = paired(outputs, call["outputs"], Agreement(), of_any_size=False)
    return bool(feed and pairs)
