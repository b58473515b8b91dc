"""The failures that a team has accepted under `known_failures`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gate.judge.graph.load import Graph
from gate.judge.verdict.op_verdict import Verdict
from gate.model.patterns import any_matches
from gate.model.plan import KnownFailure, Runtime
from gate.model.result import Node, Source


def matching(
    entries: Sequence[KnownFailure], nodes: Iterable[Node], sources: Iterable[Source], runtime: Runtime | None
) -> tuple[KnownFailure, ...]:
    """`runtime` is None for a failure of the export itself."""
    names = [node.op_type for node in nodes]
    names += [name for source in sources for name in (source.op, source.name) if name]
    runtimes: list[str | None] = [None]
    if runtime:
        runtimes += [runtime.id, runtime.name]
    return tuple(entry for entry in entries if entry.runtime in runtimes and any_matches([entry.op], names))


def mark(entries: Sequence[KnownFailure], graph: Graph, runtime: Runtime, verdicts: list[Verdict]) -> list[Verdict]:
    def marked(verdict: Verdict) -> Verdict:
        if verdict.status != "fail":
            return verdict
        found = matching(entries, map(graph.label, verdict.nodes), verdict.sources, runtime)
        if not found:
            return verdict
        difference = replace(verdict.difference, reason=f"{verdict.difference.reason} (known: {found[0].reason})")
        return replace(verdict, status="known", difference=difference, known_as=found)

    return list(map(marked, verdicts))
