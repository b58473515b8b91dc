"""Every op is right alone, and the file as a whole is not: find the ops that go wrong among the others."""

import bisect
import re
from collections.abc import Sequence

from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Fault, Observation, Proof
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph
from gate.judge.numerics.compare import compare
from gate.judge.observe import fusion, pinning
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import ObservedOp, blaming_node
from gate.judge.observe.output_retries import OutputRetries
from gate.judge.observe.outputs import Outcome
from gate.worker import values

NAMED = re.compile(r"Name:'([^']+)'|[Nn]ode ?\(([^)]+)\)|[Nn]ode(?: with name)?:? ?'([^']+)'")
Ops = list[ObservedOp]


def observe(retries: OutputRetries, ops: Ops, outcome: Outcome) -> Ops | None:
    """The ops with one more observation of the culprit, if one is found. A fusion says more than a name in an error."""
    aligned = retries.aligned
    if outcome.failure is None:
        return _in_wrong_outputs(retries, ops)
    if failure := _unoptimized_failure(aligned):
        return _named_in(aligned, ops, failure, "run in file") or _in_wrong_outputs(retries, ops)
    return _in_wrong_outputs(retries, ops) or _named_in(aligned, ops, outcome.failure, "run when optimized")


def observe_hidden(aligned: Aligned, ops: Ops, hidden: list[str]) -> Ops | None:
    """The same where the outputs are right, but would not show that the `hidden` tensors are wrong."""
    graph, fed = aligned.alignment.graph, aligned.alignment.fed
    pinned = [op for op in ops if op.must_be_pinned or any(graph.nodes[i].op_type in op_kinds.JUMPS for i in op.nodes)]
    try:
        got = pinning.tensors(aligned, aligned.runner, hidden, pinning.results_of(pinned), optimize=True)
    except RunFailure:
        return None
    wrong = []
    for name in hidden:
        rule = fusion.rule_for(aligned, fed[name], thresholds.GROSS_FUSION)
        if not compare(values.load(got[name]), values.load(fed[name]), rule).ok:
            wrong.append(name)
    if not wrong:
        return None
    unrelated = set(range(len(graph.nodes))) - set(graph.cone(wrong))
    return fusion.observe(aligned, ops, unrelated | _nodes_of(pinned), only_gross=True)


def _in_wrong_outputs(retries: OutputRetries, ops: Ops) -> Ops | None:
    aligned = retries.aligned
    pinned = [op for op in ops if op.must_be_pinned]
    if _is_right_unoptimized(retries, pinned):
        return fusion.observe(aligned, ops, _nodes_of(pinned), only_gross=False)
    # In a lossy file and on extreme inputs the errors of many ops add up, and no one of them is to blame.
    if aligned.stage.rules.budget or aligned.sample.origin == "search":
        return None
    return _magnified(retries, ops, pinned)


def _nodes_of(ops: Sequence[ObservedOp]) -> set[int]:
    return {index for op in ops for index in op.nodes}


def _is_right_unoptimized(retries: OutputRetries, pinned: Sequence[ObservedOp]) -> bool:
    return retries.after_rounding(pinning.unoptimized(retries.aligned, pinned)).ok


def _magnified(retries: OutputRetries, ops: Ops, pinned: Ops) -> Ops | None:
    """Blame the first op whose exact value makes the outputs right."""
    alignment = retries.aligned.alignment
    agreeing = [op for op in ops if op.agrees]

    def is_enough(last: int) -> bool:
        return _is_right_unoptimized(retries, [*pinned, *agreeing[: last + 1]])

    first = bisect.bisect_left(range(len(agreeing)), True, key=is_enough)
    if first == len(agreeing):
        return None
    culprit = agreeing[first]
    error = culprit.observations[0].difference.max_abs_error or 0.0
    reason = f"it errs by only {error:.2g}, but what follows magnifies that: with its exact value the outputs are right"
    results = [name for name in alignment.outputs if name in alignment.pairs]
    found = Observation(
        "magnified", Difference(False, reason, error), proof=Proof(results, alignment.graph.cone(results))
    )
    return [op.plus(found) if op is culprit else op for op in ops]


def _named_in(aligned: Aligned, ops: Ops, failure: RunFailure, fault: Fault) -> Ops | None:
    """Blame the node that the runtime's error names."""
    graph = aligned.alignment.graph
    index = _node_named(graph, str(failure))
    culprit = next((op for op in ops if index in op.nodes), None)
    if index is None or culprit is None or culprit.verdict.is_failure:
        return None
    difference = Difference(False, f"it runs alone, but within the file it does not {failure.phase}: {failure}")
    proof = Proof(list(graph.outputs), graph.cone(graph.outputs))
    blamed = blaming_node(
        culprit.plus(Observation(fault, difference, origin=aligned.sample.origin, proof=proof)), index
    )
    return [blamed if op is culprit else op for op in ops]


def _unoptimized_failure(aligned: Aligned) -> RunFailure | None:
    stage = aligned.stage
    try:
        with aligned.runner.session(stage.graph.path, optimize=False) as run:
            run(stage.feed(aligned.sample))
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
