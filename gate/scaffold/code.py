"""The repository's Python files as syntax trees. Nothing in them is run."""

import ast
import os
import subprocess
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

SKIPPED = {"test", "tests", "testing", "docs", "build", "dist", "node_modules", "site-packages", "onnx-gate-out"}
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta/history")
LARGEST = 1 << 20
Definition = ast.ClassDef | ast.FunctionDef


@dataclass(frozen=True, eq=False)
class File:
    path: str
    tree: ast.Module
    imports: frozenset[str]  # top-level packages
    called: frozenset[str]


def git(folder: str, *words: str) -> str | None:
    try:
        done = subprocess.run(["git", "-C", folder, *words], capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout).strip("\n")


def list_files(folder: str) -> list[str]:
    """Without what git ignores, since CI will not have it."""
    listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if listed is None:
        paths = list(_walk(folder))
    else:
        paths = listed.split("\0")
    environments = tuple(
        path.removesuffix(marker) for path in paths for marker in ENVIRONMENT_MARKERS if path.endswith(f"/{marker}")
    )
    return sorted(
        path
        for path in set(paths)
        if not any(map(_is_skipped, path.split("/")[:-1]))
        and not path.startswith(environments)
        and path.isprintable()
        and os.path.isfile(os.path.join(folder, path))
    )


def _is_skipped(name: str) -> bool:
    return name in SKIPPED or name.startswith(".")


def _walk(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_skipped(name)]
        yield from (os.path.relpath(os.path.join(parent, name), folder).replace(os.sep, "/") for name in names)


def parse(folder: str, path: str) -> File | None:
    try:
        with open(os.path.join(folder, path), "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(file.read(LARGEST))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    modules = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    return File(path, tree, frozenset(module.partition(".")[0] for module in modules), frozenset(called_in(tree)))


class Index:
    """Top-level classes and functions by name. Imports are not followed: a name that is defined once is enough."""

    def __init__(self, files: list[File]) -> None:
        self.files = files
        self._named: dict[str, list[tuple[File, Definition]]] = {}
        for file in files:
            for node in file.tree.body:
                if isinstance(node, Definition):
                    self._named.setdefault(node.name, []).append((file, node))

    def find(self, reference: ast.expr, file: File) -> tuple[File, Definition] | None:
        if dotted(reference).partition(".")[0] in ("nn", "torch", "F", "self"):
            return None
        found = self._named.get(last_name(reference), [])
        in_this_file = [(home, node) for home, node in found if home is file]
        if in_this_file:
            return in_this_file[-1]
        if len(found) == 1:
            return found[0]
        return None

    def lineage(self, file: File, node: ast.ClassDef) -> list[tuple[File, ast.ClassDef]]:
        """The class, then those of its ancestors that the repository defines."""
        line = [(file, node)]
        for home, child in line:
            for found in filter(None, (self.find(base, home) for base in child.bases)):
                if isinstance(found[1], ast.ClassDef) and found not in line:
                    line.append((found[0], found[1]))
        return line

    def method(self, file: File, node: ast.ClassDef, name: str) -> tuple[File, ast.FunctionDef] | None:
        for home, each in self.lineage(file, node):
            for member in each.body:
                if isinstance(member, ast.FunctionDef) and member.name == name:
                    return home, member
        return None


def dotted(node: ast.AST | None) -> str:
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Name):
        return node.id
    return ""


def last_name(node: ast.AST | None) -> str:
    return dotted(node).rpartition(".")[2]


def called_in(node: ast.AST) -> set[str]:
    return {last_name(call.func) for call in ast.walk(node) if isinstance(call, ast.Call)}


def assignments(body: ast.AST) -> dict[str, ast.expr]:
    """The first value of each name, and of each `self.name`."""
    found: dict[str, ast.expr] = {}
    for target, value in _assigned(body):
        found.setdefault(dotted(target), value)
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            found = dict(zip(map(dotted, target.elts), value.elts, strict=False)) | found
    found.pop("", None)  # from targets that have no name, such as items
    return found


def _assigned(body: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Targets and values: at the top level of a module, or anywhere in a function."""
    nodes = body.body if isinstance(body, ast.Module) else ast.walk(body)
    for node in nodes:
        if isinstance(node, ast.Assign):
            yield from ((target, node.value) for target in node.targets)
        elif isinstance(node, ast.AnnAssign) and node.value:
            yield node.target, node.value


def parameters(function: ast.FunctionDef) -> dict[str, ast.expr | None]:
    """Each with its default; `self` is left out."""
    given = function.args
    names = [each.arg for each in given.posonlyargs + given.args + given.kwonlyargs]
    defaults = [*[None] * (len(given.posonlyargs + given.args) - len(given.defaults)), *given.defaults]
    return {name: value for name, value in zip(names, defaults + given.kw_defaults, strict=True) if name != "self"}


def required(function: ast.FunctionDef) -> list[str]:
    return [name for name, default in parameters(function).items() if default is None]


def returned(function: ast.FunctionDef) -> ast.Call | None:
    """The call that made what the function returns, seen through variables and `.eval()`."""
    returns = [node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]
    if not returns:
        return None
    value, names = returns[0], assignments(function)
    while True:
        if isinstance(value, ast.Name) and value.id in names:
            value = names.pop(value.id)
        elif not isinstance(value, ast.Call):
            return None
        elif isinstance(value.func, ast.Attribute) and value.func.attr in ("eval", "to", "cpu", "float", "train"):
            value = value.func.value
        else:
            return value
