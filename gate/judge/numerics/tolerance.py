"""Which rule applies to an output or an op. docs/tolerances.md gives the reasons for the figures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of
from gate.judge.numerics.compare import Rule
from gate.model.patterns import any_matches
from gate.model.plan import Bound, Budget, Tolerance
from gate.worker.protocol import Ref

# The rtol by the coarsest float type involved: for one op, and for an output, where errors have added up.
OP_RTOL = {"float64": 1e-6, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
OUTPUT_RTOL = {"float64": 1e-6, "float32": 3e-4, "float16": 8e-3, "bfloat16": 6e-2}
# For int8 this is only a ceiling: `verdict.quantized` holds each op to its own scales.
OP_BUDGET: dict[Budget, float] = {"fp16": 2e-2, "int8": 0.25}
OUTPUT_BUDGET: dict[Budget, float] = {"fp16": 3e-2, "int8": 0.5}
APPROXIMATION = 5e-7  # the absolute accuracy of `op_kinds.APPROXIMATED`


@dataclass(frozen=True)
class Rules:
    tolerance: Tolerance
    budget: Budget | None = None
    lenient: bool = False  # floats compare at the export's precision, and [N] equals [N, 1]
    is_mirrored: bool = False  # the original is quantized too, so the file may only round a few values otherwise
    masks_in_file: Mapping[str, str] = field(default_factory=dict)  # `tolerance.masks`, by the file's output names

    def automatic(self, involved: Iterable[Ref], rtols: Mapping[str, float] = OP_RTOL) -> Rule:
        dtypes = set(map(_element_dtype, involved))
        rtol = max((rtols[dtype] for dtype in dtypes if dtype in rtols), default=OP_RTOL["float32"])
        return Rule("automatic", rtol, any_float=self.lenient or self.budget == "fp16", any_rank=self.lenient)

    def for_output(self, name: str | None, involved: Sequence[Ref], made_by: str | None = None) -> Rule:
        """Without a name, the rule that would apply if none were configured."""
        rule = self.automatic(involved, OUTPUT_RTOL)
        if name and (bound := self.tolerance.outputs.get(name, self.tolerance.every_output)):
            return _configured(rule, bound)
        if name and self.budget and any(metric.output in (None, name) for metric in self.tolerance.metrics):
            return replace(rule, kind="metrics")
        if self.budget:
            return replace(rule, kind=self.budget, rtol=OUTPUT_BUDGET[self.budget], typical=True)
        if made_by in op_kinds.APPROXIMATED:
            return replace(rule, atol=APPROXIMATION)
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
            return replace(rule, kind="fp16", rtol=OP_BUDGET["fp16"], atol=APPROXIMATION)
        if self.budget == "int8" and any(map(op_kinds.is_quantized, node_types)):
            return replace(rule, kind="int8", rtol=OP_BUDGET["int8"], typical=True)
        if not op_kinds.APPROXIMATED.isdisjoint(node_types):
            return replace(rule, atol=APPROXIMATION)
        return rule


def _configured(rule: Rule, bound: Bound) -> Rule:
    return replace(rule, kind="configured", rtol=bound.rtol, atol=bound.atol)


def _element_dtype(ref: Ref) -> str:
    if ref and ref.get("sequence"):
        return _element_dtype(ref["sequence"][0])
    return dtype_of(ref)
