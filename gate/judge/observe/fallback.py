"""Where each node ran. One that fell back to another provider is no evidence for the one that was asked for."""

from dataclasses import replace

from gate.judge.decide.observation import Observation
from gate.judge.execute.runner import STAND_IN, Runner
from gate.judge.graph.outline import Member
from gate.judge.observe.op import FileOp
from gate.judge.observe.stage import Stage


def ran_nothing(stage: Stage, runner: Runner) -> str | None:
    """What to say, where the provider took no node of the file as it is deployed."""
    kernels = runner.ran_in_file.get(stage.graph.path)
    asked = runner.backend.used.provider
    if kernels is None or any(kernel["provider"] == asked for kernel in kernels):
        return None
    return (
        f"{asked} ran no node of {stage.label}: all fell back to the CPU. "
        "Name a provider that has kernels for them, or check its 'options'"
    )


def placed(each: FileOp) -> list[FileOp]:
    """The op with the provider of each node. Nodes that fell back leave a passing op for one of their own."""
    runner = each.aligned.runner
    asked = runner.backend.used.provider
    in_file = runner.ran_in_file.get(each.aligned.stage.graph.path, [])
    elsewhere = {kernel["name"]: kernel["provider"] for kernel in in_file if kernel["provider"] != asked}
    providers = _providers_alone(runner, each)
    providers |= {member: elsewhere[member.node.name] for member in each.members if member.node.name in elsewhere}
    each = replace(each, providers=providers)
    fell_back = tuple(member for member in each.members if providers.get(member, asked) != asked)
    if each.verdict.status != "pass" or not fell_back:
        return [each]
    provider = providers[fell_back[0]]
    seen = Observation(doubt="only in file" if provider == STAND_IN else "fell back", detail=provider)
    apart = replace(each, op=each.op.plus(seen))
    kept = tuple(member for member in each.members if member not in fell_back)
    if all(member.node.op_type == "Constant" for member in kept):  # a constant runs nowhere
        return [apart]
    return [replace(each, members=kept), replace(apart, members=fell_back)]


def _providers_alone(runner: Runner, each: FileOp) -> dict[Member, str]:
    """A node may become several kernels, and has fallen back if any of them has."""
    asked = runner.backend.used.provider
    ran = runner.ran_alone.get(each.aligned.alignment.graph, {})
    unrolled = each.aligned.unrolled
    providers = {}
    for index in ran.keys() & {*each.op.nodes} - {*unrolled.glue}:
        others = [kernel["provider"] for kernel in ran[index] if kernel["provider"] != asked]
        providers[unrolled.members[index]] = (others or [ran[index][0]["provider"]])[0]
    return providers
