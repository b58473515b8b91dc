"""Compare one op's results with the original's."""

from dataclasses import replace

import numpy as np

from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import Region
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of
from gate.judge.numerics import masks
from gate.judge.numerics.compare import Difference, Rule, by_channel, compare, worst
from gate.judge.verdict.op_verdict import Cause, Verdict, namesake_first, sources_of
from gate.model.result import OpStatus
from gate.worker import values
from gate.worker.protocol import Ref


def judge(alignment: Alignment, region: Region) -> Verdict:
    def verdict(status: OpStatus, cause: Cause | None, difference: Difference) -> Verdict:
        sources = sources_of(alignment.trace, region.ops, failed=status == "fail")
        return Verdict(status, cause, region, [], sources, difference)

    broken = [index for index in region.nodes if index in alignment.errors]
    if broken:
        failure = alignment.errors[broken[0]]
        failed = verdict("fail", failure.stage, does_not_run(failure))
        return replace(failed, sources=namesake_first(failed.sources, alignment.graph.nodes[broken[0]].op_type))
    if not all(name in alignment.made for name in region.results):
        return verdict("unchecked", None, Difference(True, "it reads a tensor that no node makes"))
    if _is_random(alignment, region) and all(map(alignment.fits, region.results)):
        return verdict("unchecked", "random", Difference(True, "it is random. Only its shape and type compare"))
    if _overflows_on_entry(alignment, region):
        return verdict("unchecked", None, Difference(True, "its input does not fit float16"))
    compared = untied_results(alignment, region)
    differences = [compare_result(alignment, region, name, alignment.made[name]) for name in compared]
    found = worst(differences, Difference(True))
    if not found.ok:
        return verdict("fail", "values", found)
    if len(compared) < len(region.results):
        return verdict("pass", "tie", replace(found, reason="it differs only among ties, or in an undefined order"))
    return verdict("pass", None, found)


def does_not_run(failure: RunFailure) -> Difference:
    return Difference(False, f"does not {failure.stage}: {failure}")


def untied_results(alignment: Alignment, region: Region) -> list[str]:
    return [name for name in region.results if alignment.pairs[name].basis != "tie"]


def compare_result(alignment: Alignment, region: Region, name: str, made: Ref, tensor: int | None = None) -> Difference:
    """Compare a value for the result `name` with a recorded tensor, by default the one that it is paired with."""
    pair = alignment.pairs[name]
    if tensor is None:
        tensor = pair.tensor
    rule = rule_for(alignment, region, [made, alignment.trace.values[tensor]])
    is_as_paired = made is alignment.made.get(name) and tensor == pair.tensor
    got = alignment.matcher.comparable(made, tensor) if pair.basis == "value" else values.load(made)
    want = alignment.trace.load(tensor)
    if is_as_paired and pair.match and pair.match.rule == rule:
        return by_channel(got, want, rule, pair.match.difference)
    if alignment.matcher.rules.tolerance.masks and alignment.matcher.fits(made, tensor) and isinstance(got, np.ndarray):
        got = np.where(unmasked(alignment, name, got.shape), got, want.reshape(got.shape).astype(got.dtype))
    return by_channel(got, want, rule, compare(got, want, rule))


def unmasked(alignment: Alignment, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Where the tensor counts: not at the positions that every output leaves out, if it has those positions."""
    rules, trace = alignment.matcher.rules, alignment.trace
    if not rules.tolerance.masks:
        return np.array(True)
    reached = alignment.graph.made_from([name])
    inputs = {rules.masks_in_file.get(output) for output in alignment.outputs if output in reached}
    only = inputs.pop() if len(inputs) == 1 else None
    if only is None or only not in trace.inputs:
        return np.array(True)
    kept = masks.spread(trace.load(trace.inputs[only]), shape)
    return np.array(True) if kept is None else kept


def rule_for(alignment: Alignment, region: Region, compared: list[Ref]) -> Rule:
    graph, rules = alignment.graph, alignment.matcher.rules
    involved = [*compared, *(alignment.fed.get(name) for name in graph.needs(region.nodes))]
    if rules.budget:  # a conversion may cast there and back inside the op
        involved += [alignment.made.get(name) for index in region.nodes for name in graph.writes[index]]
    node_types = [graph.nodes[index].op_type for index in region.nodes]
    return rules.for_op(node_types, [alignment.trace.ops[op].source.op for op in region.ops], involved)


def _is_random(alignment: Alignment, region: Region) -> bool:
    original_draws = any(alignment.trace.ops[op].random for op in region.ops)
    return original_draws and any(op_kinds.may_draw(alignment.graph, index) for index in region.nodes)


def _overflows_on_entry(alignment: Alignment, region: Region) -> bool:
    """The op before has then failed already: that is where the overflow starts."""
    if alignment.matcher.rules.budget != "fp16":
        return False
    for name in alignment.graph.needs(region.nodes):
        pair = alignment.pairs.get(name)
        if pair is None or pair.basis == "value" or dtype_of(alignment.fed[name]) != "float16":
            continue
        overflows = np.isinf(values.load(alignment.fed[name])) & np.isfinite(alignment.trace.load(pair.tensor))
        if overflows.any():
            return True
    return False
