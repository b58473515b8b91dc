"""Which rule applies to an output or an op. docs/tolerances.md gives the reasons for the figures."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gate.judge.compare import Rule, is_float
from gate.model.patterns import matches
from gate.model.plan import Bound, Tolerance
from gate.worker.values import Ref

# By the coarsest float type involved: for one op, and for an output, where errors have added up.
AUTOMATIC = {"float64": (1e-6, 1e-6), "float32": (1e-4, 3e-4), "float16": (4e-3, 8e-3), "bfloat16": (3e-2, 6e-2)}
BUDGETS = {"fp16": (2e-2, 3e-2), "int8": (0.25, 0.5)}
OP, OUTPUT = 0, 1
# Runtimes compute these to an absolute accuracy, which shows where all results are tiny.
APPROXIMATED = {"Sigmoid", "Tanh", "Erf", "Gelu", "Softplus", "Elu", "Selu", "Celu", "Mish"}
APPROXIMATION = 5e-7
QUANTIZED = re.compile(r"[Qq]uantize|Integer|^QLinear|NBits|^QGemm|^QAttention|DynamicQuant")


@dataclass(frozen=True)
class Rules:
    tolerance: Tolerance
    budget: str | None = None
    lenient: bool = False

    def automatic(self, values: Iterable[Ref], level: int = OP) -> Rule:
        dtypes = set(map(_dtype, values))
        rtol = max((AUTOMATIC[dtype][level] for dtype in dtypes if dtype in AUTOMATIC), default=1e-4)
        return Rule("automatic", rtol, any_float=self.lenient or self.budget == "fp16", any_rank=self.lenient)

    def for_output(self, name: str | None, values: Sequence[Ref], made_by: str | None = None) -> Rule:
        """Without a name, the rule that would apply if none were configured."""
        rule = self.automatic(values, OUTPUT)
        if name and (bound := self.tolerance.outputs.get(name, self.tolerance.every_output)):
            return _configured(rule, bound)
        if self.budget:
            return replace(rule, kind=self.budget, rtol=BUDGETS[self.budget][OUTPUT], typical=True)
        return replace(rule, atol=APPROXIMATION) if made_by in APPROXIMATED else rule

    def for_op(self, node_types: Sequence[str], source_ops: Sequence[str], values: Sequence[Ref]) -> Rule:
        """`node_types` ends with the node that makes the result. `values` are all that go in and come out."""
        rule = self.automatic(values)
        for pattern, bound in sorted(self.tolerance.ops.items(), key=lambda entry: "*" in entry[0]):
            if any(matches(pattern, name) for name in (*node_types, *source_ops)):
                return _configured(rule, bound)
        # A budget covers only the ops that the conversion touched.
        if self.budget == "fp16" and "float16" in map(_dtype, values):
            return replace(rule, kind="fp16", rtol=BUDGETS["fp16"][OP], atol=APPROXIMATION)
        if self.budget == "int8" and any(map(QUANTIZED.search, node_types)):
            return replace(rule, kind="int8", rtol=BUDGETS["int8"][OP], typical=True)
        return replace(rule, atol=APPROXIMATION) if node_types and node_types[-1] in APPROXIMATED else rule


def _configured(rule: Rule, bound: Bound) -> Rule:
    return replace(rule, kind="configured", rtol=bound.rtol, atol=bound.atol)


def _dtype(ref: Ref) -> str:
    if ref and ref.get("sequence"):
        return _dtype(ref["sequence"][0])
    dtype: str = (ref or {}).get("dtype", "")
    return dtype if is_float(dtype) else ""
