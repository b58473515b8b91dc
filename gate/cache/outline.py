"""What of a Python file a run can have depended on: all of its code but the bodies of the functions that never ran."""

import ast
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from gate.cache.digests import of_text

Function = ast.FunctionDef | ast.AsyncFunctionDef
Docstrings = Literal["none", "module", "all"]  # those that count
# Any other decorator may read the docstring of what it is given.
PLAIN_DECORATORS = {
    *("property", "setter", "staticmethod", "classmethod", "abstractmethod", "override", "dataclass"),
    *("cache", "lru_cache", "cached_property", "wraps", "contextmanager", "no_grad", "inference_mode"),
}


@dataclass(frozen=True)
class Outline:
    digest: str  # of that code, and of which parts of it share a line
    lines: tuple[int, ...]  # those that it stands on
    kept: tuple[int, ...]  # the functions whose bodies count, numbered as they are met


def of(
    text: bytes, counts: Callable[[int, Function], bool], docstrings: Docstrings, python: tuple[int, int]
) -> Outline | None:
    """`counts` is asked of each function, with its number. None for a file that this Python cannot compile."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text, feature_version=python)
            compile(tree, "outline", "exec", dont_inherit=True)
        pruner = _Pruner(counts, docstrings)
        pruner.visit(tree)
        places = [line for node in ast.walk(tree) for line in _lines_of(node)]
        ranks = {line: rank for rank, line in enumerate(sorted(set(places)))}
        digest = of_text(repr([ast.dump(tree), [ranks[line] for line in places]]))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return Outline(digest, tuple(ranks), tuple(pruner.kept))


def span(function: Function) -> range:
    """Its lines, from that of its first decorator."""
    first = min(node.lineno for node in (function, *function.decorator_list))
    return range(first, (function.end_lineno or function.lineno) + 1)


class _Pruner(ast.NodeVisitor):
    def __init__(self, counts: Callable[[int, Function], bool], docstrings: Docstrings) -> None:
        self.kept: list[int] = []
        self._counts, self._docstrings = counts, docstrings
        self._met = 0

    def visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.expr):  # which holds no `def`
            return
        if isinstance(node, (ast.Module, ast.ClassDef, Function)):
            docstring = node.body[:1] if ast.get_docstring(node, clean=False) is not None else []
            code = node.body[len(docstring) :]
            if isinstance(node, Function) and not self._keeps(node):
                code = []
            node.body = [*(docstring if self._reads_docstring(node) else ()), *code]
        self.generic_visit(node)

    def _keeps(self, function: Function) -> bool:
        self._met += 1
        if counts := self._counts(self._met, function):
            self.kept.append(self._met)
        return counts

    def _reads_docstring(self, node: ast.Module | ast.ClassDef | Function) -> bool:
        if isinstance(node, ast.Module):
            return self._docstrings != "none"
        return self._docstrings == "all" or not PLAIN_DECORATORS.issuperset(map(_name, node.decorator_list))


def _name(decorator: ast.expr) -> str:
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    return getattr(called, "attr", None) or getattr(called, "id", "")


def _lines_of(node: ast.AST) -> list[int]:
    if isinstance(node, ast.expr):
        return [node.lineno, node.end_lineno or node.lineno]
    return [node.lineno] if isinstance(node, ast.stmt) else []
