"""The layers that a torch model's code applies, in order, as far as reading it can tell."""

import ast
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gate.scaffold import code
from gate.scaffold.code import File, Index

DEEPEST = 12
ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv}
UNKNOWN = "?"


@dataclass(frozen=True)
class Layer:
    name: str
    arguments: tuple[Any, ...] = ()  # without the tensor; None where the value is not known
    keywords: dict[str, Any] = field(default_factory=dict)
    fed: str | None = None  # the variable that the outermost `forward` gave it

    def get(self, position: int, keyword: str, default: Any = None) -> Any:
        if position < len(self.arguments):
            return self.arguments[position]
        return self.keywords.get(keyword, default)


@dataclass(frozen=True)
class Scope:
    file: File
    given: dict[str, Any] = field(default_factory=dict)
    assigned: dict[str, ast.expr] = field(default_factory=dict)

    def value(self, node: ast.expr | None, depth: int = 0) -> Any:
        """A number, a flag or a tuple of them; otherwise None."""
        if node is None or depth > DEEPEST:
            return None
        if isinstance(node, ast.Constant) and (isinstance(node.value, int) or node.value == "same"):
            return node.value
        if isinstance(node, (ast.Tuple, ast.List)):
            return tuple(self.value(item, depth + 1) for item in node.elts)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return self.value(ast.BinOp(ast.Constant(0), ast.Sub(), node.operand), depth + 1)
        if isinstance(node, ast.BinOp) and type(node.op) in ARITHMETIC:
            left, right = self.value(node.left, depth + 1), self.value(node.right, depth + 1)
            if not (isinstance(left, int) and isinstance(right, int)) or right == 0:  # it may be a divisor
                return None
            return ARITHMETIC[type(node.op)](left, right)
        name = code.dotted(node)
        if name in self.given:
            return self.given[name]
        return self.value(self.assigned.get(name) or code.assignments(self.file.tree).get(name), depth + 1)

    def enter(self, file: File, function: ast.FunctionDef, call: ast.Call) -> "Scope":
        given = {name: Scope(file).value(default) for name, default in code.parameters(function).items()}
        given |= dict(zip(given, map(self.value, call.args), strict=False))
        given |= {keyword.arg: self.value(keyword.value) for keyword in call.keywords if keyword.arg}
        return Scope(file, given, code.assignments(function))

    def layer(self, call: ast.Call, skip: int = 0) -> Layer:
        keywords = {keyword.arg: self.value(keyword.value) for keyword in call.keywords if keyword.arg}
        return Layer(code.last_name(call.func), tuple(map(self.value, call.args[skip:])), keywords)


def of(index: Index, made: ast.expr | None, scope: Scope, depth: int = 0) -> Iterator[Layer]:
    """`made` is the expression that builds the model or a part of it."""
    if isinstance(made, ast.Name) and depth <= DEEPEST:
        yield from of(index, scope.assigned.get(made.id), scope, depth + 1)
    elif not isinstance(made, ast.Call) or depth > DEEPEST:
        yield Layer(UNKNOWN)
    elif found := index.find(made.func, scope.file):
        file, node = found
        if isinstance(node, ast.ClassDef):
            yield from _of_class(index, file, node, made, scope, depth + 1)
        else:
            yield from of(index, code.returned(node), scope.enter(file, node, made), depth + 1)
    elif code.last_name(made.func) == "Sequential":
        for part in made.args:
            yield from of(index, part, scope, depth + 1)
    else:
        yield scope.layer(made)


def _of_class(
    index: Index, file: File, node: ast.ClassDef, call: ast.Call, outer: Scope, depth: int
) -> Iterator[Layer]:
    constructor, forward = (index.method(file, node, name) for name in ("__init__", "forward"))
    if not forward:
        yield Layer(UNKNOWN)
        return
    scope = outer.enter(*constructor, call) if constructor else Scope(file)
    for each in _calls(forward[1]):
        name = code.dotted(each.func)
        tensor = next(iter(each.args), None)
        if name.startswith("self."):
            layers = list(of(index, scope.assigned.get(name), scope, depth))
        elif name.startswith(("F.", "torch.", "functional.", "nn.")):
            layers = [scope.layer(each, skip=1)]
        else:
            layers = [scope.layer(each)]
            if isinstance(each.func, ast.Attribute):  # a method of the tensor
                tensor = each.func.value
        yield from (replace(layer, fed=code.dotted(tensor) or None) for layer in layers)


def _calls(node: ast.AST) -> Iterator[ast.Call]:
    """In the order that they run: arguments first."""
    # A function's decorators and defaults do not run when it is called.
    children = node.body if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node)
    for child in children:
        yield from _calls(child)
    if isinstance(node, ast.Call):
        yield node
