"""The verdict on each op, for one sample."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gate.judge import traits
from gate.judge.align import repair
from gate.judge.align.guesses import SUSPECTS
from gate.judge.align.regions import Region, joined, regions
from gate.judge.align.trial import trial
from gate.judge.align.walk import Walk
from gate.judge.compare import Difference, compare, within_noise
from gate.report.result import Source
from gate.worker import values
from gate.worker.values import Ref

# How far rounding alone moves recorded tensors within some ops of the original; None where that is not known.
Noise = Callable[[list[int] | None, list[int]], list[np.ndarray | None]]


@dataclass(frozen=True, eq=False)
class Verdict:
    status: str
    cause: str | None  # values, load, run, checker, dropped, path, read, fusion, magnified; random, tie; or None
    region: Region  # what was run, and what a reproducer needs
    nodes: list[int]  # those that it answers for: each node is in one verdict
    sources: tuple[Source, ...]
    difference: Difference
    right_on: str | None = None  # a sample of another size on which it passes
    shown_by: Region | None = None  # where it takes other nodes than `region` to show the failure


def judge_ops(walk: Walk, noise: Noise, complaints: Callable[[Walk], Mapping[int, str]]) -> list[Verdict]:
    """`complaints` gives the checker's, by node."""
    repair.align(walk)
    invalid = complaints(walk)
    verdicts = [each for region in regions(walk) for each in _judge(walk, region)]
    verdicts = _pardon_rounding(walk, verdicts, noise)
    verdicts = [each for verdict in verdicts for each in _separate_dropped(walk, verdict)]
    verdicts = _share_out(walk, verdicts)
    for place, verdict in enumerate(verdicts):
        if (
            verdict.status != "fail"
            and (bad := next((index for index in verdict.nodes if index in invalid), None)) is not None
        ):
            difference = Difference(False, f"onnx.checker rejects it: {invalid[bad]}")
            sources = _namesake_first(verdict.sources, walk.graph.nodes[bad].op_type)
            verdicts[place] = replace(verdict, status="fail", cause="checker", sources=sources, difference=difference)
    return verdicts


def sources_of(walk: Walk, ops: Iterable[int], failed: bool = False) -> tuple[Source, ...]:
    """Last first. For a failure, those that changed nothing are left out, unless all did."""
    chosen = [walk.trace.ops[op] for op in sorted(ops, reverse=True)]
    if failed:
        idle = [any(walk.trace.same(out, given) for out in op.outputs[:1] for given in op.inputs) for op in chosen]
        chosen = [op for op, is_idle in zip(chosen, idle, strict=True) if not is_idle] or chosen
    return tuple(dict.fromkeys(op.source for op in sorted(chosen, key=lambda op: op.view)))


def _namesake_first(sources: tuple[Source, ...], op_type: str) -> tuple[Source, ...]:
    """Where one node of several is known to be wrong, the source that is named like it."""
    return tuple(sorted(sources, key=lambda source: op_type.lower() not in source.op.lower().replace("_", "")))


def compare_result(walk: Walk, region: Region, name: str, own: Ref, tensor: int) -> Difference:
    graph, pair = walk.graph, walk.pairs[name]
    involved = [own, walk.trace.values[tensor], *(walk.fed.get(each) for each in graph.needs(region.nodes))]
    involved += [
        walk.own.get(each) for index in region.nodes if walk.matcher.rules.budget for each in graph.writes[index]
    ]
    types = [graph.nodes[index].op_type for index in region.nodes]
    rule = walk.matcher.rules.for_op(types, [walk.trace.ops[op].source.op for op in region.ops], involved)
    if pair.measured and pair.measured[0] == rule and own is walk.own.get(name) and tensor == pair.tensor:
        return pair.measured[1]
    got = walk.matcher.comparable(own, tensor) if pair.how == "value" else values.load(own)
    return compare(got, walk.trace.load(tensor), rule)


def _judge(walk: Walk, region: Region) -> Iterable[Verdict]:
    def verdict(status: str, cause: str | None, difference: Difference) -> list[Verdict]:
        return [Verdict(status, cause, region, [], sources_of(walk, region.ops, status == "fail"), difference)]

    if failure := next((walk.errors[index] for index in region.nodes if index in walk.errors), None):
        return verdict("fail", failure.stage, Difference(False, f"does not {failure.stage}: {failure}"))
    if not all(name in walk.own for name in region.results):
        return verdict("unchecked", None, Difference(True, "it reads a tensor that no node makes"))
    inner = [node for index in region.nodes for node in walk.graph.inside(walk.graph.nodes[index])]
    if any(walk.trace.ops[op].random for op in region.ops) and any(map(traits.may_be_random, inner)):
        if all(map(walk.fits, region.results)):
            return verdict("unchecked", "random", Difference(True, "it is random, so only its shape and type compare"))
    if _overflows_on_entry(walk, region):
        return verdict("unchecked", None, Difference(True, "its input does not fit float16"))
    compared = [name for name in region.results if walk.pairs[name].how != "tie"]
    differences = [compare_result(walk, region, name, walk.own[name], walk.pairs[name].tensor) for name in compared]
    worst = max(differences, key=lambda difference: difference.severity, default=Difference(True))
    if not worst.ok:
        return verdict("fail", "values", worst)
    if len(compared) < len(region.results):
        return verdict("pass", "tie", replace(worst, reason="it differs only among ties, or in an undefined order"))
    if all(difference.vacuous for difference in differences):
        return verdict("unchecked", None, Difference(True, "its result is all NaN on both sides"))
    return verdict("pass", None, worst)


def _overflows_on_entry(walk: Walk, region: Region) -> bool:
    """The op before has then failed already: that is where the overflow starts."""
    for name in walk.graph.needs(region.nodes) if walk.matcher.rules.budget == "fp16" else ():
        pair = walk.pairs.get(name)
        if pair and pair.how != "value" and (walk.fed[name] or {}).get("dtype") == "float16":
            if (np.isinf(values.load(walk.fed[name])) & np.isfinite(walk.trace.load(pair.tensor))).any():
                return True
    return False


def _pardon_rounding(walk: Walk, verdicts: list[Verdict], noise: Noise) -> list[Verdict]:
    def may_be_rounding(verdict: Verdict) -> bool:
        applied, nodes = verdict.difference.applied, [walk.graph.nodes[index] for index in verdict.region.nodes]
        automatic = bool(verdict.difference.would_pass and applied and applied.kind == "automatic")
        return verdict.cause == "values" and automatic and not any(map(traits.is_tree, nodes))

    doubtful = [verdict for verdict in verdicts if may_be_rounding(verdict)]
    tensors = [walk.pairs[name].tensor for verdict in doubtful for name in verdict.region.results]
    if not tensors:
        return verdicts
    ops = sorted({op for verdict in doubtful for op in verdict.region.ops})
    measured = dict(zip(tensors, noise(ops, tensors), strict=True))

    def again(verdict: Verdict, name: str) -> Difference:
        tensor = walk.pairs[name].tensor
        difference = compare_result(walk, verdict.region, name, walk.own[name], tensor)
        if difference.ok or (amount := measured[tensor]) is None:
            return difference
        return within_noise(values.load(walk.own[name]), walk.trace.load(tensor), amount, difference)

    def settle(verdict: Verdict) -> Verdict:
        names = [name for name in verdict.region.results if walk.pairs[name].how != "tie"]
        worst = max((again(verdict, name) for name in names), key=lambda difference: difference.severity)
        return replace(verdict, status="pass", cause=None, difference=worst) if worst.ok else verdict

    return [settle(verdict) if may_be_rounding(verdict) else verdict for verdict in verdicts]


def _separate_dropped(walk: Walk, verdict: Verdict) -> list[Verdict]:
    """Where the nodes are right for a part of the original's ops, the fault is that the rest are missing."""
    region = verdict.region
    if verdict.cause not in ("values", "run") or len(region.ops) < 2 or len(region.results) > 1:
        return [verdict]
    for own, wanted, missing in _without_some_ops(walk, region):
        kept = [op for op in region.ops if op not in missing]
        if missing and kept and (mended := compare_result(walk, region, region.results[0], own, wanted)).ok:
            computing = [op for op in missing if not walk.trace.ops[op].view] or missing
            found = replace(
                verdict.difference, reason=f"the export lacks this op, and then {verdict.difference.reason}"
            )
            return [
                Verdict("fail", "dropped", region, [], sources_of(walk, computing, True), found),
                Verdict("pass", None, replace(region, ops=kept), [], sources_of(walk, kept), mended),
            ]
    return [verdict]


def _without_some_ops(walk: Walk, region: Region) -> Iterator[tuple[Ref, int, list[int]]]:
    """What the nodes give, and the recorded tensor that it should equal, if the listed ops were left out."""
    trace, name = walk.trace, region.results[0]
    between = [tensor for op in region.ops for tensor in trace.ops[op].outputs if walk.is_free(tensor)]
    given = [each for each in walk.graph.needs(region.nodes) if each in walk.pairs]
    for tensor in between[:SUSPECTS]:
        leading = [op for op in trace.upstream([tensor], lambda each: each not in between) if op in region.ops]
        if walk.matcher.fits(walk.own.get(name), tensor):
            yield walk.own[name], tensor, [op for op in region.ops if op not in leading]
        for each in given:
            if walk.matcher.fits(walk.fed[each], tensor) or name not in walk.own or not walk.fits(name):
                if name in (made := trial(walk, each, tensor, set(region.nodes)).made):
                    yield made[name], walk.pairs[name].tensor, leading


def _share_out(walk: Walk, verdicts: list[Verdict]) -> list[Verdict]:
    """Give each node to one verdict. A node that also serves a passing op is not blamed."""
    owner: dict[int, int] = {}
    for place, verdict in enumerate(verdicts):
        if verdict.cause != "dropped":
            owner[verdict.region.nodes[-1]] = place
    for place, verdict in sorted(enumerate(verdicts), key=lambda entry: entry[1].status != "pass"):
        for index in verdict.region.nodes if verdict.cause != "dropped" else ():
            owner.setdefault(index, place)
    nodes: list[list[int]] = [[] for _ in verdicts]
    for index in sorted(owner):
        nodes[owner[index]].append(index)
    shared: list[Verdict] = []
    same_fault: dict[object, int] = {}
    for verdict, own in zip(verdicts, nodes, strict=True):
        # One op of the original, or one node that cannot run, may have several results.
        broken = tuple(index for index in verdict.region.nodes if index in walk.errors)
        key = (
            (verdict.sources,)
            if verdict.cause == "dropped"
            else ("nodes", broken)
            if broken
            else tuple(verdict.region.ops)
        )
        if verdict.status == "fail" and key and (first := same_fault.setdefault(key, len(shared))) < len(shared):
            region = joined([shared[first].region, verdict.region])
            shared[first] = replace(shared[first], region=region, nodes=sorted(shared[first].nodes + own))
        else:
            shared.append(replace(verdict, nodes=own))
    return shared + [_stray(walk, index) for index in range(len(walk.graph.nodes)) if index not in owner]


def _stray(walk: Walk, index: int) -> Verdict:
    """A node that leads to no pair."""
    written = walk.graph.writes[index]
    ops = [walk.trace.producer[walk.trace.hints[name]] for name in written if name in walk.trace.hints][:1]
    region, sources = Region([], [index], ops), sources_of(walk, ops)
    if failure := walk.errors.get(index):
        return Verdict(
            "fail", failure.stage, region, [index], sources, Difference(False, f"does not {failure.stage}: {failure}")
        )
    ran = all(name in walk.own for name in written)
    reason = "nothing in the original compares with its result" if ran else "a node before it cannot run"
    return Verdict("unchecked", None, region, [index], sources, Difference(True, reason))
