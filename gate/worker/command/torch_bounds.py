"""The sizes that an export's caller has allowed each axis, in whichever form torch took them."""

from __future__ import annotations

import sys
from typing import Any, Iterator

import torch
from torch.utils._pytree import tree_flatten

from .messages import AxisBound


def of_tensors(program: Any, asked: list[Any]) -> list[dict[str, AxisBound]]:
    """For each tensor that the ExportedProgram takes, by position. `asked` are the calls' `dynamic_shapes`.

    The program has the range of every axis. But torch also narrows a range to the branch that the example took,
    which is a fault. So an end counts only where the caller has written that number.
    """
    declared = [end for shapes in asked for end in _ends(shapes)]
    own = {spec.arg.name for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"}
    found = []
    for node in program.graph.nodes:
        example = node.meta.get("val")
        if node.op == "placeholder" and node.name in own and isinstance(example, torch.Tensor):
            sizes = {str(axis): size for axis, size in enumerate(example.shape) if isinstance(size, torch.SymInt)}
            bounds = {axis: _bound(program, size.node.expr, declared) for axis, size in sizes.items()}
            found.append({axis: bound for axis, bound in bounds.items() if bound})
    return found


def _ends(dynamic_shapes: Any) -> Iterator[int]:
    for size in tree_flatten(getattr(dynamic_shapes, "_shapes", dynamic_shapes))[
        0
    ]:  # a ShapesCollection has them there
        for end in (getattr(size, "min", None), getattr(size, "max", None)):
            if isinstance(end, int):
                yield end


def _bound(program: Any, expression: Any, declared: list[int]) -> AxisBound:
    bound: AxisBound = {}
    span = program.range_constraints.get(expression)
    if span is None:
        return bound
    if span.lower in declared and span.lower > 2:  # torch itself starts every range at 0 or 2
        bound["least"] = int(span.lower)
    if span.upper in declared and span.upper < sys.maxsize - 1:
        bound["most"] = int(span.upper)
    factors = [expression.coeff(symbol) for symbol in expression.free_symbols]
    if len(factors) == 1 and factors[0].is_Integer and factors[0] > 1 and declared:  # as `32 * Dim("blocks")`
        bound["step"] = int(factors[0])
    return bound
