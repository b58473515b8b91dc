"""The functions of the worker's `equivalents.py`, read as text: the host imports no framework."""

import ast
import copy
import functools
import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass

from gate import worker

PATH = os.path.join(os.path.dirname(worker.__file__), "sources", "pytorch", "equivalents.py")
REPLACED = "function"  # the parameter that gets the function that is replaced


@dataclass(frozen=True)
class Equivalent:
    node: ast.FunctionDef
    body: str
    op: str = ""  # these four as in `replaces`
    calls: str = ""
    modules: str = ""
    hint: str = ""

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def parameters(self) -> list[str]:
        return [each.arg for each in (*self.node.args.args, *self.node.args.kwonlyargs)]

    @property
    def formula(self) -> ast.expr | None:
        """What it returns, where it is nothing but that."""
        first = self.node.body[0]
        return first.value if isinstance(first, ast.Return) else None

    @property
    def definition(self) -> str:
        """Without annotations, which the user's file may not have the imports for."""
        arguments = copy.deepcopy(self.node.args)
        for each in ast.walk(arguments):
            if isinstance(each, ast.arg):
                each.annotation = None
        return f"def {self.name}({ast.unparse(arguments).replace(chr(39), chr(34))}):\n{self.body}"

    def with_its_helpers(self) -> "list[Equivalent]":
        used = [each.id for each in ast.walk(self.node) if isinstance(each, ast.Name) and each.id in equivalents()]
        return [self, *(helper for name in dict.fromkeys(used) for helper in equivalents()[name].with_its_helpers())]

    def bind(self, args: Sequence[ast.expr], keywords: Sequence[ast.keyword]) -> dict[str, ast.expr] | None:
        """Each parameter's argument or default. None where it does not take that call."""
        try:
            bound = self._signature().bind(*args, **{each.arg or "": each.value for each in keywords})
        except TypeError:
            return None
        bound.apply_defaults()
        return dict(bound.arguments)

    def _signature(self) -> inspect.Signature:
        arguments, kind = self.node.args, inspect.Parameter
        defaults = [kind.empty] * (len(arguments.args) - len(arguments.defaults)) + list(arguments.defaults)
        parameters = [
            kind(each.arg, kind.POSITIONAL_OR_KEYWORD, default=default)
            for each, default in zip(arguments.args, defaults, strict=True)
        ]
        if arguments.vararg:
            parameters.append(kind(arguments.vararg.arg, kind.VAR_POSITIONAL))
        for each, keyword_default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
            parameters.append(kind(each.arg, kind.KEYWORD_ONLY, default=keyword_default or kind.empty))
        if arguments.kwarg:
            parameters.append(kind(arguments.kwarg.arg, kind.VAR_KEYWORD))
        return inspect.Signature(parameters)


@functools.cache
def equivalents() -> dict[str, Equivalent]:
    with open(PATH, encoding="utf-8") as file:
        lines = file.read().splitlines()
    found = {}
    for node in ast.parse("\n".join(lines)).body:
        if isinstance(node, ast.FunctionDef) and node.name.startswith("_"):
            body = "\n".join(lines[node.body[0].lineno - 1 : node.end_lineno])
            about = next((each for each in node.decorator_list if isinstance(each, ast.Call)), None)
            args = map(ast.literal_eval, about.args if about else ())
            keywords = {str(each.arg): ast.literal_eval(each.value) for each in (about.keywords if about else ())}
            found[node.name] = Equivalent(node, body, *args, **keywords)
    return found
