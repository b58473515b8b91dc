"""An axis whose size is arithmetic on others, such as `past + length`."""

import ast
import operator
from collections.abc import Callable, Mapping

OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
LONGEST = 200  # characters


def operands(axis: str) -> list[str]:
    """The names in it; none for a plain name, or for text that is no such arithmetic."""
    if axis.isidentifier() or len(axis) > LONGEST:
        return []
    try:
        tree = ast.parse(axis, mode="eval").body
    except (SyntaxError, ValueError):
        return []
    nodes = list(ast.walk(tree))
    if not all(map(_is_arithmetic, nodes)):
        return []
    return [node.id for node in nodes if isinstance(node, ast.Name)]


def size(axis: str, sizes: Mapping[str, int]) -> int:
    """Raises ZeroDivisionError."""
    return _value(ast.parse(axis, mode="eval").body, sizes)


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return type(node.value) is int
    return isinstance(node, (ast.BinOp, ast.Name, ast.Load, *OPERATORS))


def _value(node: ast.AST, sizes: Mapping[str, int]) -> int:
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)](_value(node.left, sizes), _value(node.right, sizes))
    if isinstance(node, ast.Name):
        return sizes[node.id]
    return int(ast.literal_eval(ast.unparse(node)))
