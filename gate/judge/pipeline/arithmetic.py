"""How much a file computes on its first sample."""

from gate.judge.check import RuntimeCheck
from gate.judge.execute.runner import RunFailure
from gate.judge.execute.unroll import Unroller
from gate.judge.graph import multiply_adds
from gate.judge.graph.refs import shape_of
from gate.judge.observe.stage import Stage
from gate.worker import values
from gate.worker.protocol import Feed


def of_first_sample(check: RuntimeCheck) -> int | None:
    """In multiply-adds. Its ops have mostly been judged at those sizes already."""
    first = check.stage.answers.samples[0].feed
    for aligned in dict.fromkeys(each.aligned for each in check.ops):
        if all(shape_of(ref) == shape_of(first[name]) for name, ref in aligned.sample.feed.items()):
            return multiply_adds.count(aligned.alignment.graph, aligned.alignment.fed)
    try:
        return _by_running(check.stage, check.stage.feed(check.stage.answers.samples[0]))
    except RunFailure:
        return None


def _by_running(stage: Stage, feed: Feed) -> int | None:
    """Only the shapes are needed, so each tensor is freed once it has been read. Raises RunFailure."""
    runner = stage.reference_runtime
    graph = Unroller(stage.graph).unroll(feed, runner).graph
    known = graph.weights | feed
    for index, reads in enumerate(graph.reads):
        if not all(name in known for name in reads):
            return None
        known |= runner.run_node(graph, index, known)
        for name in reads:
            if name in graph.producer and graph.consumers[name][-1] == index:
                values.discard(known[name])
    return multiply_adds.count(graph, known)
