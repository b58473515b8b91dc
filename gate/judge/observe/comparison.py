"""Compare one result of an op with a recorded tensor, by the rule that applies to that op."""

from typing import Any, NamedTuple

import numpy as np

from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import Region
from gate.judge.decide.difference import Difference
from gate.judge.execute.runner import RunFailure
from gate.judge.numerics import masks
from gate.judge.numerics.compare import Rule, by_channel, compare
from gate.judge.numerics.tolerance import Rules
from gate.worker import values
from gate.worker.protocol import Ref


class Comparison(NamedTuple):
    """The file's value, the original's, and the rule between them."""

    got: Any
    want: Any
    rule: Rule

    def difference(self) -> Difference:
        return by_channel(self.got, self.want, self.rule, compare(self.got, self.want, self.rule))


def of_result(alignment: Alignment, region: Region, name: str, made: Ref, tensor: int) -> Comparison:
    """`made` is a value for the result `name`. At the positions that a mask hides, it is taken to be right."""
    rule = rule_for(alignment, region, [made, alignment.trace.values[tensor]])
    is_by_value = alignment.pairs[name].basis == "value"
    got = alignment.matcher.comparable(made, tensor) if is_by_value else values.load(made)
    want = alignment.trace.load(tensor)
    has_masks = alignment.matcher.rules.tolerance.masks or alignment.matcher.rules.hidings
    if has_masks and alignment.matcher.fits(made, tensor) and isinstance(got, np.ndarray):
        kept = unmasked(alignment, name, got.shape)
        got = got if kept.all() else np.where(kept, got, want.reshape(got.shape).astype(got.dtype))
    return Comparison(got, want, rule)


def compare_result(alignment: Alignment, region: Region, name: str, made: Ref, tensor: int | None = None) -> Difference:
    """By default, with the recorded tensor that the result is paired with."""
    pair = alignment.pairs[name]
    if tensor is None:
        tensor = pair.tensor
    comparison = of_result(alignment, region, name, made, tensor)
    is_as_paired = made is alignment.made.get(name) and tensor == pair.tensor
    if is_as_paired and pair.match and pair.match.rule == comparison.rule:  # pairing has compared them already
        return by_channel(*comparison, pair.match.difference)
    return comparison.difference()


def unmasked(alignment: Alignment, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Where the tensor counts: not in the sample's padding, nor at the positions that every output leaves out."""
    rules, trace = alignment.matcher.rules, alignment.trace
    kept = masks.visible(rules.hidings, shape)
    if rules.tolerance.masks:
        reached = alignment.graph.made_from([name]) & alignment.outputs.keys()
        inputs = {rules.masks_in_file.get(output) for output in reached}
        only = inputs.pop() if len(inputs) == 1 else None
        if only is not None and only in trace.inputs:
            kept = masks.spread(trace.load(trace.inputs[only]), shape)
    return np.array(True) if kept is None else kept


def rule_for(alignment: Alignment, region: Region, compared: list[Ref], rules: Rules | None = None) -> Rule:
    """By default, from the rules of the alignment's own sample."""
    graph = alignment.graph
    rules = rules or alignment.matcher.rules
    involved = [*compared, *(alignment.fed.get(name) for name in graph.needs(region.nodes))]
    if rules.budget:  # a conversion may cast there and back inside the op
        involved += [alignment.made.get(name) for index in region.nodes for name in graph.writes[index]]
    node_types = [graph.nodes[index].op_type for index in region.nodes]
    return rules.for_op(node_types, [alignment.trace.ops[op].source.op for op in region.ops], involved)


def does_not_run(failure: RunFailure) -> Difference:
    return Difference(False, f"does not {failure.phase}: {failure}")
