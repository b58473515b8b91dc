"""A typed Relay function as numbered tensors and the ops between them."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

from tvm import relay

# Their other results exist only in training, and asking for them stops the compiler.
ONE_RESULT = {"nn.batch_norm", "nn.dropout"}
DEEPEST = 20_000  # Python frames; a network is as deep as it has ops


@dataclass(frozen=True)
class Op:
    expression: Any
    inputs: list[int]
    outputs: list[int]


class Dataflow:
    def __init__(self, function: Any) -> None:
        self.tensors: list[Any] = []  # the expression of each
        self.hints: dict[int, str] = {}
        self.ops: list[Op] = []
        self._seen: dict[Any, list[int]] = {}
        self._visits = 1  # the exporter names a call after the count of its visits so far, and so must we
        sys.setrecursionlimit(max(sys.getrecursionlimit(), DEEPEST))
        self.variables = {each.name_hint: tensor for each in function.params for tensor in self._visit(each)}
        self.outputs = self._visit(function.body)

    def results(self) -> list[int]:
        """The tensors that ops make, then the function's other outputs."""
        made = [tensor for op in self.ops for tensor in op.outputs]
        return list(dict.fromkeys(made + self.outputs))

    def _visit(self, expression: Any) -> list[int]:
        """Its tensors, with tuples flattened."""
        self._visits += 1
        if expression not in self._seen:
            self._seen[expression] = self._first_visit(expression)
        return self._seen[expression]

    def _first_visit(self, expression: Any) -> list[int]:
        if isinstance(expression, relay.Tuple):
            return [tensor for field in expression.fields for tensor in self._visit(field)]
        if isinstance(expression, relay.TupleGetItem):
            counts = [_count(kind) for kind in expression.tuple_value.checked_type.fields]
            start = sum(counts[: expression.index])
            if picked := self._visit(expression.tuple_value)[start : start + counts[expression.index]]:
                return picked
        number = self._visits
        if isinstance(expression, (relay.Var, relay.Constant)):
            return self._add(_leaves(expression, expression.checked_type))
        if isinstance(expression, relay.Call):
            reads, name = expression.args, getattr(expression.op, "name", None)
        else:  # a `let` or an `if` has a scope of its own, and counts as one op
            reads, name = relay.analysis.free_vars(expression), None
        inputs = [tensor for each in reads for tensor in self._visit(each)]
        leaves = _leaves(expression, expression.checked_type)
        if name in ONE_RESULT:
            leaves = leaves[:1]
        outputs = self._add(leaves)
        if name:
            self.hints.update({tensor: f"{expression.op}_{number}{index}" for index, tensor in enumerate(outputs)})
        self.ops.append(Op(expression, inputs, outputs))
        return outputs

    def _add(self, leaves: list[Any]) -> list[int]:
        self.tensors += leaves
        return list(range(len(self.tensors) - len(leaves), len(self.tensors)))


def _count(kind: Any) -> int:
    """How many tensors a value of this type holds."""
    if isinstance(kind, relay.TupleType):
        return sum(map(_count, kind.fields))
    if isinstance(kind, relay.TensorType):
        return 1
    return 0


def _leaves(expression: Any, kind: Any) -> list[Any]:
    if isinstance(kind, relay.TupleType):
        return [
            leaf for i, field in enumerate(kind.fields) for leaf in _leaves(relay.TupleGetItem(expression, i), field)
        ]
    if isinstance(kind, relay.TensorType):
        return [expression]
    return []
