"""Rewrite the call that a failed op came from: with an equivalent, in another type, or so that it is not fused."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gate.fix.change import Change, Edit
from gate.fix.code import FUNCTIONAL, IS_EXPORTING, Code, called_name, expression, substituted
from gate.fix.table import REPLACED, Equivalent, equivalents
from gate.model.result import Source

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow", ast.MatMult: "matmul"},
    **{ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or"},
}
ONLY_FUNCTIONS_HAVE = {"Upsample": "antialias", "AvgPool1d": "divisor_override"}  # by the module that lacks it
LONGEST_FORMULA = 100  # characters; a longer one becomes a function
MOST_BARRIERS = 3  # for one line


class Call(NamedTuple):
    """A call of a function or a method, or an operator, in the form of a function's."""

    node: ast.expr
    name: str
    function: ast.expr
    args: list[ast.expr]
    keywords: list[ast.keyword]


def with_equivalents(code: Code, statement: ast.stmt, source: Source) -> Iterator[Change]:
    for equivalent in equivalents().values():
        if not (equivalent.op and re.search(equivalent.op, source.op)):
            continue
        calls = [call for call in _calls_in(code, statement) if call.name in equivalent.calls.split()]
        if calls:
            yield from _rewritten(code, calls, equivalent, f"write {calls[0].name} another way")
        else:
            yield from _subclassed(code, equivalent, source)


def in_another_type(code: Code, statement: ast.stmt, source: Source) -> Iterator[Change]:
    name = source.op.partition(".")[2].partition(".")[0]
    calls = _calls_in(code, statement)
    own = [call for call in calls if call.name == name] or [call for call in calls if _is_of_a_module(call.function)]
    return _rewritten(code, own[:1], equivalents()["_in_a_common_type"], f"compute {name} in another type")


def unfused(code: Code, statement: ast.stmt) -> Iterator[Change]:
    """Put a barrier after an operand of the line's last op, or after that op."""
    value = getattr(statement, "value", None)
    last = next((call for call in _calls_in(code, statement) if call.node is value), None)
    if last is None:
        return
    tensors = [each for each in (*last.args[:1], last.node, *last.args[1:]) if not isinstance(each, ast.Constant)]
    barrier = equivalents()["_unfused"]
    for tensor in tensors[:MOST_BARRIERS]:
        edit = code.replace(tensor, expression(f"{barrier.name}(x)", x=tensor))
        yield code.change("keep the runtime from fusing these ops", [*_definitions(code, barrier), edit])


def _calls_in(code: Code, statement: ast.stmt) -> list[Call]:
    found = []
    for node in code.expressions_of(statement):
        if isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
            name = OPERATORS[type(node.op)]
            found.append(Call(node, name, expression(f"torch.{name}"), [node.left, node.right], []))
        elif isinstance(node, ast.Call):
            found.append(_as_function_call(code, node))
    return found


def _as_function_call(code: Code, node: ast.Call) -> Call:
    function = node.func
    if full_name := code.full_name(function):
        return Call(node, full_name.rpartition(".")[2], function, node.args, node.keywords)
    if isinstance(function, ast.Attribute) and not _is_of_a_module(function):
        as_function = expression(f"torch.{function.attr}")
        return Call(node, function.attr, as_function, [function.value, *node.args], node.keywords)
    return Call(node, "", function, node.args, node.keywords)


def _is_of_a_module(function: ast.expr) -> bool:
    return isinstance(function, ast.Attribute) and ast.unparse(function.value) == "self"


def _rewritten(code: Code, calls: list[Call], equivalent: Equivalent, title: str) -> Iterator[Change]:
    """One change for all these calls. Of two that are nested, it takes the outer."""
    edits: list[Edit] = []
    for call in calls:
        args = [call.function, *call.args] if equivalent.parameters[0] == REPLACED else call.args
        bound = equivalent.bind(args, call.keywords)
        if bound is None or not _is_meant(code, call.node, equivalent):
            continue
        formula = _inlined(code, equivalent, bound)
        edit = code.replace(call.node, formula or ast.Call(ast.Name(equivalent.name), args, call.keywords))
        if not any(map(edit.collides_with, edits)):
            edits += [edit] if formula else [*_definitions(code, equivalent), edit]
    if edits:
        yield code.change(title, list(dict.fromkeys(edits)))


def _is_meant(code: Code, node: ast.expr, equivalent: Equivalent) -> bool:
    """A mode that is a variable may be any."""
    modes = [each.value for each in getattr(node, "keywords", ()) if each.arg == "mode"]
    is_open = any(not isinstance(mode, ast.Constant) for mode in modes)
    return is_open or bool(re.search(equivalent.hint, " ".join(code.text_of(node).split())))


def _inlined(code: Code, equivalent: Equivalent, bound: dict[str, ast.expr]) -> ast.expr | None:
    """None where the formula would compute an argument twice, or would be hard to read."""
    if equivalent.formula is None:
        return None
    formula = expression(code.with_own_names(ast.unparse(equivalent.formula)))
    uses = Counter(each.id for each in ast.walk(formula) if isinstance(each, ast.Name))
    for name, argument in bound.items():
        computes = any(isinstance(each, ast.Call | ast.BinOp) for each in ast.walk(argument))
        if computes and uses[name] > 1:
            return None
    inlined = substituted(formula, bound)
    return inlined if len(ast.unparse(inlined)) <= LONGEST_FORMULA else None


def _definitions(code: Code, equivalent: Equivalent) -> list[Edit]:
    """Without those that an earlier fix has put there."""
    own = {node.name for node in code.tree.body if isinstance(node, ast.FunctionDef)}
    needed = [each for each in equivalent.with_its_helpers() if each.name not in own]
    return list(dict.fromkeys(code.define(code.with_own_names(each.definition)) for each in needed))


def _subclassed(code: Code, equivalent: Equivalent, source: Source) -> Iterator[Change]:
    """The op is a layer's, so the call that makes the layer is rewritten. The subclass keeps its weights' names."""
    for layer, function in zip(equivalent.modules.split(), equivalent.calls.split(), strict=False):
        makers = [node for node in ast.walk(code.tree) if isinstance(node, ast.Call) and called_name(node) == layer]
        makers = [node for node in makers if _is_meant(code, node, equivalent)]
        makers = [node for node in makers if _is_assigned_to(code, node, source.name or "")] or makers
        if not makers:
            continue
        args = [f"self.{name}" for name in equivalent.parameters if name != ONLY_FUNCTIONS_HAVE.get(layer)]
        args[equivalent.parameters.index("input")] = "input"
        if equivalent.parameters[0] == REPLACED:
            args[0] = code.with_own_names(f"{FUNCTIONAL.rpartition('.')[2]}.{function}")
        head = f"class _{layer}(torch.nn.{layer}):\n    def forward(self, input):\n        return "
        body = f"{equivalent.name}({', '.join(args)})"
        subclass = code.define(head + body, f"{head}{body} if {IS_EXPORTING} else super().forward(input)")
        edits = [Edit(code.file, *code.span(node.func), f"_{layer}") for node in makers]
        yield code.change(f"write {layer} another way", [*_definitions(code, equivalent), subclass, *edits])


def _is_assigned_to(code: Code, node: ast.expr, module_path: str) -> bool:
    statement = code.statement_at(node.lineno)
    targets = [getattr(target, "attr", None) for target in getattr(statement, "targets", ())]
    return any(target in module_path.split(".") for target in targets)
