"""The file does not run although each node does alone: blame the node that the runtime's error names."""

import re
from dataclasses import replace

from gate.judge.align.regions import Region
from gate.judge.execute.runner import RunFailure
from gate.judge.graph.load import Graph
from gate.judge.numerics.compare import Difference
from gate.judge.verdict import fusion
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Cause, Verdict, namesake_first
from gate.judge.verdict.outputs import Outcome
from gate.judge.verdict.pardons import OutputPardons

NAMED = re.compile(r"Name:'([^']+)'|[Nn]ode ?\(([^)]+)\)|[Nn]ode(?: with name)?:? ?'([^']+)'")
ONLY_IN_THE_FILE = "it runs alone, but within the file it"


def locate(pardons: OutputPardons, verdicts: list[Verdict], outcome: Outcome) -> list[Verdict] | None:
    """The verdicts with the culprit failed, if one is found. A fusion that can be found says more than a name."""
    aligned = pardons.aligned
    if outcome.failure is None:
        return fusion.locate(pardons, verdicts)
    if failure := _unoptimized_failure(aligned):
        return _blame(aligned, verdicts, failure, failure.stage) or fusion.locate(pardons, verdicts)
    return fusion.locate(pardons, verdicts) or _blame(aligned, verdicts, outcome.failure, "fusion")


def _blame(aligned: Aligned, verdicts: list[Verdict], failure: RunFailure, cause: Cause) -> list[Verdict] | None:
    graph = aligned.alignment.graph
    index = _node_named(graph, str(failure))
    culprit = next((verdict for verdict in verdicts if index in verdict.nodes), None)
    if index is None or culprit is None or culprit.status in ("fail", "known"):
        return None
    blamed = replace(
        culprit,
        status="fail",
        cause=cause,
        sources=namesake_first(culprit.sources, graph.nodes[index].op_type),
        difference=Difference(False, f"{ONLY_IN_THE_FILE} does not {failure.stage}: {failure}"),
        shown_by=Region(list(graph.outputs), graph.cone(graph.outputs), []),
    )
    return [blamed if verdict is culprit else verdict for verdict in verdicts]


def _unoptimized_failure(aligned: Aligned) -> RunFailure | None:
    candidate = aligned.candidate
    try:
        with aligned.runner.session(candidate.graph.path, optimize=False) as run:
            run(candidate.feed(aligned.sample))
    except RunFailure as failure:
        return failure
    return None


def _node_named(graph: Graph, message: str) -> int | None:
    """The last, as an error inside a body names the node that holds it first."""
    indices = {node.name: index for index, node in enumerate(graph.nodes) if node.name}
    names = [name for groups in NAMED.findall(message) for name in groups if name in indices]
    if not names:
        return None
    return indices[names[-1]]
