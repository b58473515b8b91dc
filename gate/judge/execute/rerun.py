"""Run some of a graph's nodes again, one at a time, with some of their values replaced."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from gate.judge.execute.runner import RunFailure
from gate.judge.graph.load import Graph
from gate.worker.protocol import Feed, Ref

# From a node and what it is about to read, to the tensors that it is to read in their place.
Reading = Callable[[int, Feed], Feed]


class RunNode(Protocol):
    def __call__(self, graph: Graph, index: int, known: Mapping[str, Ref], is_a_trial: bool = False) -> Feed:
        """See `Runner.run_node`."""


def rerun(
    run_node: RunNode, graph: Graph, nodes: Iterable[int], known: Mapping[str, Ref], reading: Reading | None = None
) -> Feed:
    """All that the nodes write. What none of them makes is taken from `known`. Raises RunFailure."""
    made: Feed = {}
    for index in nodes:
        if not all(name in made or name in known for name in graph.reads[index]):
            raise RunFailure("run", "a tensor has no value")
        given = {name: made[name] if name in made else known[name] for name in graph.reads[index]}
        if reading:
            given |= reading(index, given)
        made |= run_node(graph, index, given)
    return made
