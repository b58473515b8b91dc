"""Rewrite a Python `if` of which an export holds only one side."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gate.fix.change import Change, Edit
from gate.fix.code import Code, called_name, expression, substituted
from gate.fix.frozen import Thawing

EXPORT_QUESTIONS = ("is_in_onnx_export", "is_tracing", "is_exporting", "is_compiling")
OF_TENSORS = ("sum", "mean", "any", "all", "max", "min", "amax", "amin", "norm", "std", "var", "item", "abs")
IDLE_WHEN_UNNEEDED = ("pad", "interpolate")  # as with a padding of 0
RETURNED = "return"  # among the names that a block assigns
MOST_BRANCHES = 3  # of one function

Branch = ast.If | ast.IfExp
Values = dict[str, ast.expr]  # what a block leaves in each name that it assigns


def rewritten(code: Code, statement: ast.stmt, *, is_dynamo: bool) -> Iterator[Change]:
    """For the branches of the guilty line's function that come before that line, the nearest first."""
    function = code.function_around(statement)
    branches = [node for node in ast.walk(function) if isinstance(node, Branch) and node.lineno <= statement.lineno]
    branches = [node for node in branches if not code.text_of(node).startswith("elif")]
    for branch in sorted(branches, key=lambda node: -node.lineno)[:MOST_BRANCHES]:
        if edit := _eager_side(code, branch):
            yield code.change("export the code that the model runs", [edit])
        elif isinstance(branch, ast.If) and _is_only_a_saving(branch):
            yield code.change("run these lines every time", [code.replace_statements([branch], branch.body)])
        else:
            yield from _with_both_sides(code, branch, is_dynamo)


def _eager_side(code: Code, branch: Branch) -> Edit | None:
    """Where it asks whether the model is being exported."""
    is_negated = isinstance(branch.test, ast.UnaryOp) and isinstance(branch.test.op, ast.Not)
    if called_name(getattr(branch.test, "operand", branch.test)) not in EXPORT_QUESTIONS:
        return None
    if isinstance(branch, ast.IfExp):
        return code.replace(branch, branch.body if is_negated else branch.orelse)
    return code.replace_statements([branch], branch.body if is_negated else branch.orelse)


def _is_only_a_saving(branch: ast.If) -> bool:
    """Whether it skips filling a cache that is full, or work that would change nothing."""
    nodes = [node for statement in branch.body for node in ast.walk(statement)]
    fills_a_cache = any(isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) for node in nodes)
    return not branch.orelse and (fills_a_cache or any(called_name(node) in IDLE_WHEN_UNNEEDED for node in nodes))


def _with_both_sides(code: Code, branch: Branch, is_dynamo: bool) -> Iterator[Change]:
    forms = {"torch.where": "torch.where(test, a, b)"}
    if is_dynamo:  # it computes only one side, and the two may differ in shape
        forms["torch.cond"] = "torch.cond(test, lambda: a.clone(), lambda: b.clone())"
    for name, form in forms.items():
        if edit := _Merger(code, form, is_dynamo).edit(branch):
            yield code.change(f"choose with {name}, so that the graph holds both paths", [edit])


@dataclass(frozen=True)
class _Merger:
    """Makes one expression of both sides, where they only assign to names or return."""

    code: Code
    form: str
    is_dynamo: bool

    def edit(self, branch: Branch) -> Edit | None:
        if isinstance(branch, ast.IfExp):
            return self.code.replace(branch, self._choice(branch.test, branch.body, branch.orelse))
        old: list[ast.stmt] = [branch]
        if not branch.orelse and isinstance(branch.body[-1], ast.Return):
            old += self.code.statements_after(branch)
        values = self._run(old, {})
        if values is None:
            return None
        if RETURNED in values:
            return self.code.replace_statements(old, [ast.Return(values[RETURNED])])
        names = [name for name in values if self._is_read_later(name, branch)]
        if not names:
            return None
        value = values[names[0]] if len(names) == 1 else ast.Tuple([values[name] for name in names])
        return self.code.replace_statements(old, ast.parse(f"{', '.join(names)} = {ast.unparse(value)}").body)

    def _run(self, block: Sequence[ast.stmt], values: Values) -> Values | None:
        """None where the block does anything else."""
        values = dict(values)
        for at, statement in enumerate(block):
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    values[name] = substituted(value, values)
                case ast.AugAssign(ast.Name(name), operator, value):
                    values[name] = substituted(ast.BinOp(ast.Name(name), operator, value), values)
                case ast.Return(ast.expr() as value):
                    return {RETURNED: substituted(value, values)}
                case ast.If(test, body, orelse):
                    rest = block[at + 1 :]
                    sides = self._run([*body, *rest], values), self._run([*orelse, *rest], values)
                    return self._merged(substituted(test, values), *sides)
                case _:
                    return None
        return values

    def _merged(self, test: ast.expr, one: Values | None, other: Values | None) -> Values | None:
        if one is None or other is None or (RETURNED in one) != (RETURNED in other):
            return None
        return {
            name: self._choice(test, one.get(name, ast.Name(name)), other.get(name, ast.Name(name)))
            for name in one | other
        }

    def _choice(self, test: ast.expr, one: ast.expr, other: ast.expr) -> ast.expr:
        if ast.unparse(one) == ast.unparse(other):
            return one
        return expression(self.form, test=self._as_tensor(test), a=one, b=other)

    def _as_tensor(self, test: ast.expr) -> ast.expr:
        match test:
            case ast.BoolOp(operator, [first, *rest]):
                others = rest[0] if len(rest) == 1 else ast.BoolOp(operator, rest)
                form = "a & b" if isinstance(operator, ast.And) else "a | b"
                return expression(form, a=self._as_tensor(first), b=self._as_tensor(others))
            case ast.UnaryOp(ast.Not(), operand):
                return expression("~a", a=self._as_tensor(operand))
        is_a_tensor = any(
            called_name(node) in OF_TENSORS and isinstance(getattr(node, "func", None), ast.Attribute)
            for node in ast.walk(test)
        )
        test = Thawing(self.code, is_dynamo=self.is_dynamo).thawed(test)
        if not isinstance(test, ast.Compare) and called_name(test) not in ("any", "all"):
            test = expression("a != 0", a=test)
        if is_a_tensor:
            return test
        return expression("torch.full((), a)" if self.is_dynamo else "torch.as_tensor(a)", a=test)

    def _is_read_later(self, name: str, branch: ast.If) -> bool:
        inside = set(ast.walk(branch))
        outside = [node for node in ast.walk(self.code.function_around(branch)) if node not in inside]
        return any(isinstance(node, ast.Name) and node.id == name for node in outside)
