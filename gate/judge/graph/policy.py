"""The team's own rules for the final file."""

from collections import Counter
from collections.abc import Iterator

from gate.judge.graph import files
from gate.judge.graph.load import Graph
from gate.model.patterns import any_matches
from gate.model.plan import Policy


def breaches(policy: Policy, graph: Graph) -> Iterator[str]:
    local = {(function.domain, function.name) for function in graph.model.functions}
    counts = Counter((node.domain, node.op_type) for node in files.all_nodes(graph.model))
    for (domain, op_type), count in sorted(counts.items()):
        names = [op_type, f"{domain or 'ai.onnx'}.{op_type}"]
        is_allowed = policy.allow_ops is None or (domain, op_type) in local or any_matches(policy.allow_ops, names)
        if any_matches(policy.deny_ops, names):
            yield f"{op_type} is in deny_ops, and the file has {count}"
        elif not is_allowed:
            yield f"{op_type} is not in allow_ops, and the file has {count}"
    if policy.max_opset and (graph.opset or 0) > policy.max_opset:
        yield f"the file has opset {graph.opset}, above the max_opset of {policy.max_opset}"
    if policy.max_size is not None and graph.size > policy.max_size:
        yield f"the file takes {graph.size:,} bytes, above the max_size of {policy.max_size:,}"
