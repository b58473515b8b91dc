"""Where each node ran. One that fell back to another provider is no evidence for the one that was asked for."""

from collections.abc import Sequence
from dataclasses import replace

from gate.judge.execute.runner import STAND_IN, Runner
from gate.judge.graph.outline import Member
from gate.judge.verdict.across_samples import Judged
from gate.judge.verdict.candidate import Candidate
from gate.model.result import Node, Op


def ran_nothing(candidate: Candidate, runner: Runner) -> str | None:
    """What to say, where the provider took no node of the file as it is deployed."""
    kernels = runner.ran_in_file.get(candidate.graph.path)
    asked = runner.backend.used.provider
    if kernels is None or any(kernel["provider"] == asked for kernel in kernels):
        return None
    return (
        f"{asked} ran no node of {candidate.label}: all fell back to the CPU. "
        "Name a provider that has kernels for them, or check its 'options'"
    )


def placed(candidate: Candidate, runner: Runner, ops: Sequence[Op], judged: Sequence[Judged]) -> list[Op]:
    """`ops` begin with one for each of `judged`. Nodes that fell back leave a passing op for one of their own."""
    asked = runner.backend.used.provider
    in_file = runner.ran_in_file.get(candidate.graph.path, [])
    elsewhere = {kernel["name"]: kernel["provider"] for kernel in in_file if kernel["provider"] != asked}
    found = []
    for op, each in zip(ops, judged, strict=False):
        alone = _providers_alone(runner, each)
        providers = [elsewhere.get(member.node.name) or alone.get(member) for member in each.members]
        nodes = tuple(replace(node, provider=provider) for node, provider in zip(op.nodes, providers, strict=True))
        found += _split(replace(op, nodes=nodes), asked)
    return [*found, *ops[len(judged) :]]


def _providers_alone(runner: Runner, judged: Judged) -> dict[Member, str]:
    """A node may become several kernels, and has fallen back if any of them has."""
    asked = runner.backend.used.provider
    ran = runner.ran_alone.get(judged.aligned.alignment.graph, {})
    unrolled = judged.aligned.unrolled
    providers = {}
    for index in ran.keys() & {*judged.verdict.nodes} - {*unrolled.glue}:
        others = [kernel["provider"] for kernel in ran[index] if kernel["provider"] != asked]
        providers[unrolled.members[index]] = (others or [ran[index][0]["provider"]])[0]
    return providers


def _split(op: Op, asked: str | None) -> list[Op]:
    fell_back = tuple(node for node in op.nodes if node.provider not in (None, asked))
    if op.status != "pass" or not fell_back:
        return [op]
    if all(node in fell_back or node.op_type == "Constant" for node in op.nodes):  # a constant runs nowhere
        return [_unchecked(op, op.nodes, fell_back[0].provider, asked)]
    kept = tuple(node for node in op.nodes if node not in fell_back)
    return [replace(op, nodes=kept), _unchecked(op, fell_back, fell_back[0].provider, asked)]


def _unchecked(op: Op, nodes: tuple[Node, ...], provider: str | None, asked: str | None) -> Op:
    reason = f"it fell back to {provider}, where it is right. Use ops and types that {asked} has kernels for"
    if provider == STAND_IN:
        reason = f"{op.runtime} loads it only within the whole file, so only the outputs speak for it"
    return replace(op, status="unchecked", evidence="none", nodes=nodes, reason=reason)
