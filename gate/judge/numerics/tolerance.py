"""Which rule applies to an output or an op."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gate.judge.decide import thresholds
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of
from gate.judge.numerics.compare import Rule
from gate.judge.numerics.masks import Hiding
from gate.model.patterns import any_matches
from gate.model.plan import Bound, Budget, Tolerance
from gate.worker.protocol import Ref


@dataclass(frozen=True)
class Rules:
    tolerance: Tolerance
    budget: Budget | None = None
    lenient: bool = False  # floats compare at the export's precision, and [N] equals [N, 1]
    is_mirrored: bool = False  # the original is quantized too, so the file may only round a few values otherwise
    masks_in_file: Mapping[str, str] = field(default_factory=dict)  # `tolerance.masks`, by the file's output names
    hidings: tuple[Hiding, ...] = field(default=(), compare=False)  # of the sample
    is_extreme: bool = False  # the values are the search's, or made up

    def automatic(self, involved: Iterable[Ref], rtols: Mapping[str, float] | None = None) -> Rule:
        """By default, the rule for one op."""
        rtols = rtols or thresholds.OP_RTOL
        dtypes = set(map(_element_dtype, involved))
        rtol = max((rtols[dtype] for dtype in dtypes if dtype in rtols), default=thresholds.OP_RTOL["float32"])
        if self.is_extreme:
            rtol *= thresholds.EXTREMES_FACTOR
        return Rule("automatic", rtol, any_float=self.lenient or self.budget == "fp16", any_rank=self.lenient)

    def for_output(self, name: str | None, involved: Sequence[Ref], made_by: str | None = None) -> Rule:
        """Without a name, the rule that would apply if none were configured."""
        rule = self.automatic(involved, thresholds.OUTPUT_RTOL)
        if name and (bound := self.tolerance.outputs.get(name, self.tolerance.every_output)):
            return _configured(rule, bound)
        if name and self.budget and any(metric.output in (None, name) for metric in self.tolerance.metrics):
            return replace(rule, kind="metrics")
        if self.budget:
            return replace(rule, kind=self.budget, rtol=thresholds.OUTPUT_BUDGET[self.budget], typical=True)
        if made_by in op_kinds.APPROXIMATED:
            return replace(rule, atol=thresholds.APPROXIMATION)
        return rule

    def for_op(self, node_types: Sequence[str], source_ops: Sequence[str], involved: Sequence[Ref]) -> Rule:
        """`involved` are all that go in and come out."""
        rule = self.automatic(involved)
        exact_names_first = sorted(self.tolerance.ops, key=lambda pattern: "*" in pattern)
        for pattern in exact_names_first:
            if any_matches([pattern], [*node_types, *source_ops]):
                return _configured(rule, self.tolerance.ops[pattern])
        # A budget covers only the ops that the conversion touched.
        if self.budget == "fp16" and "float16" in map(_element_dtype, involved):
            return replace(rule, kind="fp16", rtol=thresholds.OP_BUDGET["fp16"], atol=thresholds.APPROXIMATION)
        if self.budget == "int8" and any(map(op_kinds.is_quantized, node_types)):
            return replace(rule, kind="int8", rtol=thresholds.OP_BUDGET["int8"], typical=True)
        if not op_kinds.APPROXIMATED.isdisjoint(node_types):
            return replace(rule, atol=thresholds.APPROXIMATION)
        return rule


def _configured(rule: Rule, bound: Bound) -> Rule:
    return replace(rule, kind="configured", rtol=bound.rtol, atol=bound.atol)


def _element_dtype(ref: Ref) -> str:
    if ref and ref.get("sequence"):
        return _element_dtype(ref["sequence"][0])
    return dtype_of(ref)
