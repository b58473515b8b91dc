"""One Python file of the user's: find what is at a line, and make edits that leave the rest as it is."""

import ast
import copy
import functools
import io
import itertools
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from gate.fix.change import Change, Edit

IS_EXPORTING = (
    'torch.onnx.is_in_onnx_export() or torch.jit.is_tracing() or getattr(torch.compiler, "is_exporting", bool)()'
)
FUNCTIONAL = "torch.nn.functional"
NEEDS_NO_PARENTHESES = (ast.Call, ast.Name, ast.Attribute, ast.Subscript, ast.Constant)
Located = ast.expr | ast.stmt | ast.keyword


class Code:
    def __init__(self, file: str, text: str) -> None:
        """Raises SyntaxError."""
        self.file, self.text = file, text
        self.tree = ast.parse(text)
        self._lines = io.StringIO(text, newline="").readlines()
        self._starts = [0, *itertools.accumulate(map(len, self._lines))]
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @functools.cached_property
    def imports(self) -> dict[str, str]:
        """The full name of what each imported name stands for."""
        return dict(pair for node in ast.walk(self.tree) for pair in _bindings(node))

    def full_name(self, node: ast.expr) -> str | None:
        """Of something that is imported, as `torch.nn.functional.pad` for `F.pad`."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id)
        if isinstance(node, ast.Attribute) and (owner := self.full_name(node.value)):
            return f"{owner}.{node.attr}"
        return None

    def statement_at(self, line: int) -> ast.stmt | None:
        """The innermost one."""
        spanning = [
            node
            for node in ast.walk(self.tree)
            if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
        ]
        return spanning[-1] if spanning else None

    def expressions_of(self, statement: ast.stmt) -> list[ast.expr]:
        """Its own, without those of its body, outermost first."""
        roots = [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr)]
        return [node for root in roots for node in ast.walk(root) if isinstance(node, ast.expr)]

    def function_around(self, node: ast.AST) -> ast.AST:
        while node in self.parents and not isinstance(node, ast.FunctionDef):
            node = self.parents[node]
        return node

    def statements_after(self, statement: ast.stmt) -> list[ast.stmt]:
        for _, block in ast.iter_fields(self.parents[statement]):
            if isinstance(block, list) and statement in block:
                return block[block.index(statement) + 1 :]
        return []

    def span(self, node: Located) -> tuple[int, int]:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def text_of(self, node: Located) -> str:
        return self.text[slice(*self.span(node))]

    def indent_of(self, node: Located) -> str:
        line = self._lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def replace(self, node: ast.expr, new: ast.expr) -> Edit:
        text = self.written(new)
        twin = f"({text} if {IS_EXPORTING} else ({self.text_of(node)}))"
        stands_alone = isinstance(self.parents[node], ast.stmt | ast.keyword | ast.Tuple | ast.List)
        is_argument = node in getattr(self.parents[node], "args", ())
        if not (isinstance(new, NEEDS_NO_PARENTHESES) or stands_alone or is_argument):
            text = f"({text})"
        return Edit(self.file, *self.span(node), text, twin)

    def replace_statements(self, old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> Edit:
        """Those of `new` that the file has already keep their text."""
        indent = self.indent_of(old[0])
        start, end = self.span(old[0])[0], self.span(old[-1])[1]
        twin = ast.If(expression(IS_EXPORTING), list(new) or [ast.Pass()], list(old))
        if new and all(each in self.parents for each in new):
            block = self.text[self.span(new[0])[0] : self.span(new[-1])[1]]
            text = block.replace(f"\n{self.indent_of(new[0])}", f"\n{indent}")
        else:
            text = _continued("\n".join(map(self.written, new)), indent)
        if not new and self.statements_after(old[-1]):
            start, end = self._starts[old[0].lineno - 1], self._starts[old[-1].end_lineno or 0]
            return Edit(self.file, start, end, "", f"{indent}{_continued(self.written(twin), indent)}\n")
        return Edit(self.file, start, end, text or "pass", _continued(self.written(twin), indent))

    def define(self, text: str, twin: str | None = None) -> Edit:
        """Add a function or a class after the imports."""
        at = self._after_imports
        before = "\n\n" if at else ""
        after = "" if at else "\n\n"
        return Edit(self.file, at, at, f"{before}{text}\n{after}", twin and f"{before}{twin}\n{after}", is_shared=True)

    def change(self, title: str, edits: Sequence[Edit]) -> Change:
        """A rewriting of the model's code. It gets the import of torch, if the file lacks that."""
        lines = {
            (self.file, line)
            for edit in edits
            if not edit.is_shared
            for line in range(self._line_of(edit.start), self._line_of(max(edit.start, edit.end - 1)) + 1)
        }
        if not any(("torch", "torch") in _bindings(node) for node in self.tree.body):
            at, statement = self._after_imports, "import torch\n"
            is_used = any("torch." in edit.text for edit in edits)
            edits = [Edit(self.file, at, at, statement if is_used else "", statement, is_shared=True), *edits]
        return Change(f"{title}, at {self.file}:{min(lines)[1]}", tuple(edits), frozenset(lines))

    def written(self, node: ast.AST) -> str:
        """As code, with the quotes that this file prefers."""
        text = ast.unparse(ast.fix_missing_locations(node))
        if self.text.count('"') >= self.text.count("'") and '"' not in text:
            text = text.replace("'", '"')
        return text

    def with_own_names(self, text: str) -> str:
        """Our code says `functional`, for which the file may have another name, or none."""
        at_the_top = dict(pair for node in self.tree.body for pair in _bindings(node))
        name = next((name for name, full in at_the_top.items() if full == FUNCTIONAL), FUNCTIONAL)
        return re.sub(r"(?<![\w.])functional\.", f"{name}.", text)

    @functools.cached_property
    def _after_imports(self) -> int:
        """After the last one that comes before any definition; without one, after the docstring."""
        head = list(
            itertools.takewhile(lambda node: not isinstance(node, ast.FunctionDef | ast.ClassDef), self.tree.body)
        )
        last = [node for node in head if isinstance(node, ast.Import | ast.ImportFrom)][-1:]
        if not last and ast.get_docstring(self.tree) is not None:
            return self._starts[self.tree.body[0].end_lineno or 0]
        return self._starts[last[0].end_lineno or 0] if last else 0

    def _offset(self, line: int, column: int) -> int:
        """`ast` counts columns in bytes of UTF-8."""
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())

    def _line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def expression(template: str, **parts: ast.expr) -> ast.expr:
    """The template's names that are among `parts` stand for those."""
    return substituted(ast.parse(template, mode="eval").body, parts)


def substituted(node: ast.expr, parts: Mapping[str, ast.expr]) -> ast.expr:
    class Substitute(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return copy.deepcopy(parts.get(node.id, node))

    new: ast.expr = Substitute().visit(copy.deepcopy(node))
    return new


def called_name(node: ast.AST) -> str:
    """The last part of the name that is called; empty for anything else than a call."""
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def _bindings(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield alias.asname or alias.name, f"{node.module}.{alias.name}"


def _continued(text: str, indent: str) -> str:
    """Indented, but for its first line."""
    return textwrap.indent(text, indent).removeprefix(indent)
