"""Rewrite Python that takes a number out of a tensor or a shape, which an exporter freezes or refuses."""

import ast
import copy
from collections.abc import Iterator, Sequence

from gate.fix.change import Change, Edit
from gate.fix.code import Code, called_name, expression

# By the name that is called, and the number of its arguments: what computes the same and stays in the graph.
FOR_BOTH = {
    ("len", 1): "a.shape[0]",
    ("float", 1): "a",
    ("bool", 1): "a",
    ("math.sqrt", 1): "a ** 0.5",
    ("numpy.sqrt", 1): "a ** 0.5",
    ("math.pow", 2): "a ** b",
}
FOR_THE_TRACER = {
    ("min", 2): "torch.as_tensor(a).clamp(max=b)",
    ("max", 2): "torch.as_tensor(a).clamp(min=b)",
    ("round", 1): "torch.as_tensor(a).round().long()",
    ("math.ceil", 1): "torch.as_tensor(a).ceil().long()",
    ("math.floor", 1): "torch.as_tensor(a).floor().long()",
    ("math.log", 1): "torch.as_tensor(a).log()",
    ("math.exp", 1): "torch.as_tensor(a).exp()",
    ("torch.tensor", 1): "torch.as_tensor(a)",
}
FOR_DYNAMO = {("min", 2): "torch.sym_min(a, b)", ("max", 2): "torch.sym_max(a, b)"}
OF_A_QUOTIENT = {"int": "a // b", "math.floor": "a // b", "math.ceil": "(a + b - 1) // b"}
INTEGERS = ("a", "torch.as_tensor(a).long()")  # for `int(a)`, where `a` is whole already, and where it is not
LEAVING_TORCH = ("item", "tolist")
NO_TENSORS = ("shape", "size")  # `len` of these is a rank


class Thawing(ast.NodeTransformer):
    """Rewrites each such call in an expression."""

    def __init__(self, code: Code, *, is_dynamo: bool, integer: str = INTEGERS[0]) -> None:
        self._code = code
        self._forms = FOR_BOTH | (FOR_DYNAMO if is_dynamo else FOR_THE_TRACER) | {("int", 1): integer}

    def thawed(self, node: ast.expr) -> ast.expr:
        new: ast.expr = self.visit(copy.deepcopy(node))
        return new

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return node.value if node.attr == "data" and isinstance(node.ctx, ast.Load) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in LEAVING_TORCH:
            return node.func.value
        name = self._code.full_name(node.func) or ast.unparse(node.func)
        form = self._forms.get((name, len(node.args)))
        first = node.args[0] if node.args else None
        if name in OF_A_QUOTIENT and isinstance(first, ast.BinOp) and isinstance(first.op, ast.Div):
            return expression(OF_A_QUOTIENT[name], a=first.left, b=first.right)
        if form is None or node.keywords or all(map(_is_fixed, node.args)):
            return node
        return expression(form, **dict(zip("ab", node.args, strict=False)))


def thawed(code: Code, statement: ast.stmt, *, is_dynamo: bool) -> Iterator[Change]:
    """On the guilty line; on each earlier line of its function; and on all of those, as sizes often come in pairs."""
    function = code.function_around(statement)
    earlier = [node for node in ast.walk(function) if isinstance(node, ast.stmt) and node.lineno <= statement.lineno]
    earlier = sorted((node for node in earlier if node is not function), key=lambda node: -node.lineno)
    for integer in INTEGERS:
        thawing = Thawing(code, is_dynamo=is_dynamo, integer=integer)
        by_line = [edits for node in earlier if (edits := _edits(code, node, thawing))]
        everywhere = [edit for on_a_line in by_line for edit in on_a_line]
        for edits in (*by_line[:2], everywhere):
            if edits:
                yield code.change("keep this value in the graph", edits)


def _edits(code: Code, statement: ast.stmt, thawing: Thawing) -> Sequence[Edit]:
    """The smallest ones: each replaces a call or an attribute that is itself rewritten."""
    if isinstance(statement, ast.Assert | ast.If | ast.While):  # Python reads their values anyway
        return []
    edits: list[Edit] = []
    for node in code.expressions_of(statement):
        if not isinstance(node, ast.Call | ast.Attribute):
            continue
        new, only_inside = thawing.thawed(node), thawing.generic_visit(copy.deepcopy(node))
        edit = code.replace(node, new)
        if ast.dump(new) != ast.dump(only_inside) and not any(map(edit.collides_with, edits)):
            edits.append(edit)
    return edits


def _is_fixed(node: ast.expr) -> bool:
    """Whether it is plainly the same on every input."""
    is_a_shape = called_name(node) in NO_TENSORS and not getattr(node, "args", ())
    is_a_shape = is_a_shape or getattr(node, "attr", None) in NO_TENSORS
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return is_a_shape or names <= {"self"}
