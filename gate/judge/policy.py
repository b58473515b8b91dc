"""The team's own rules: `policy` for the final file, and `known_failures` for its ops."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from gate.judge import files
from gate.judge.graph import Graph
from gate.model.patterns import matches
from gate.model.plan import KnownFailure, Policy, Runtime
from gate.model.result import Node, Source


def breaches(policy: Policy, graph: Graph) -> Iterator[str]:
    local = {(function.domain, function.name) for function in graph.model.functions}
    counts = Counter((node.domain, node.op_type) for node in files.all_nodes(graph.model))
    for (domain, op_type), count in sorted(counts.items()):
        names = [op_type, f"{domain or 'ai.onnx'}.{op_type}"]
        if _any_match(policy.deny_ops, names):
            yield f"{op_type} is in deny_ops, and the file has {count}"
        elif (
            policy.allow_ops is not None and (domain, op_type) not in local and not _any_match(policy.allow_ops, names)
        ):
            yield f"{op_type} is not in allow_ops, and the file has {count}"
    if policy.max_opset and (graph.opset or 0) > policy.max_opset:
        yield f"the file has opset {graph.opset}, above the max_opset of {policy.max_opset}"
    size = sum(map(os.path.getsize, [graph.path, *graph.data_files]))
    if policy.max_size is not None and size > policy.max_size:
        yield f"the file takes {size:,} bytes, above the max_size of {policy.max_size:,}"


class Known:
    """Matches failures against `known_failures`, and remembers the entries that matched."""

    def __init__(self, entries: tuple[KnownFailure, ...]) -> None:
        self.entries = entries
        self._used: set[int] = set()

    def reason(self, nodes: Iterable[Node], sources: Iterable[Source], runtime: Runtime | None) -> str | None:
        """`runtime` is None for a failure of the export itself."""
        names = [node.op_type for node in nodes] + [name for s in sources for name in (s.op, s.name) if name]
        places = (None, runtime.id, runtime.name) if runtime else (None,)
        found = [i for i, entry in enumerate(self.entries) if entry.runtime in places and _any_match([entry.op], names)]
        self._used.update(found)
        return self.entries[found[0]].reason if found else None

    def stale(self) -> Iterator[str]:
        for index, entry in enumerate(self.entries):
            if index not in self._used:
                yield f"the known failure '{entry.op}' matches no failed op. If it is mended, remove the entry"


def _any_match(patterns: Iterable[str], names: list[str]) -> bool:
    return any(matches(pattern, name) for pattern in patterns for name in names)
