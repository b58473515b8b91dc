"""The scripts of a repository that export a model, found without running them."""

import ast
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gate.scaffold import arguments, code
from gate.scaffold.code import Definition, File, Index
from gate.worker import registry

ENDS_IN_TORCH = re.compile(r"to_onnx|torch2onnx|main_export|onnx_export(_from_model)?")
DEEPEST = 5  # calls between a script and the exporter


@dataclass(frozen=True)
class Script:
    name: str
    path: str
    framework: str
    command: str
    blanks: tuple[str, ...]  # in the command
    trains: bool
    twin: str | None  # the committed file that it would write, were it not told to write to {out}
    is_redirected: bool  # to {out}
    reached: frozenset[ast.AST]  # the functions and classes that it may run


def find(index: Index, paths: Sequence[str]) -> Iterator[Script]:
    """`paths` are all of the repository's files."""
    for file in index.files:
        started = ast.Module([node for node in file.tree.body if not isinstance(node, Definition)], [])
        reached = list(_reached(index, file, started))
        framework = next(filter(None, (_exports(index, home, body) for home, body in reached)), None)
        if framework is None:
            continue
        given = arguments.filled(file.tree, paths)
        usual = given.usual_output
        twins = [path for path in paths if usual and f"/{path}".endswith("/" + posixpath.normpath(usual))]
        name = posixpath.basename(file.path).removesuffix(".py")
        is_named_so = says_export(name)  # what it reaches elsewhere is only guessed from names, and may be any `run`
        yield Script(
            name,
            file.path,
            framework,
            " ".join([_start(file, paths), *given.words]),
            given.blanks,
            any("backward" in code.called_in(body) for home, body in reached if home is file or not is_named_so),
            twins[0] if len(twins) == 1 else None,
            given.is_redirected,
            frozenset(body for _, body in reached),
        )


def says_export(name: str) -> bool:
    return "export" in name or "onnx" in name


def _reached(index: Index, file: File, start: ast.AST) -> Iterator[tuple[File, ast.AST]]:
    """The code that running it may get to: what it names, as in `main()` or `fire.Fire(main)`, and so on."""
    seen: set[ast.AST] = {start}
    level = [(file, start)]
    for _ in range(DEEPEST):
        yield from level
        deeper: list[tuple[File, ast.AST]] = []
        for home, body in level:
            for reference in (node for node in ast.walk(body) if isinstance(node, ast.Name | ast.Attribute)):
                found = index.find(reference, home)
                if found and found[1] not in seen:
                    seen.add(found[1])
                    deeper.append(found)
        level = deeper
    if any(code.last_name(call.func) in ("app", "cli") for call in ast.walk(start) if isinstance(call, ast.Call)):
        yield file, file.tree  # typer's and click's commands are reached through their decorators


def _exports(index: Index, file: File, body: ast.AST) -> str | None:
    names = _imported_names(file)
    for call in (node for node in ast.walk(body) if isinstance(node, ast.Call)):
        first, dot, rest = code.dotted(call.func).partition(".")
        full_name = names.get(first, first) + dot + rest
        for framework in registry.FRAMEWORKS:
            signs = framework.signs
            if any(re.fullmatch(pattern, full_name) for pattern in signs.export_calls):
                return framework.name
            is_imported = any(name in file.imports for name in signs.imports)
            if is_imported and signs.export_method and _method_for_onnx(call) == signs.export_method:
                return framework.name
    # Lightning, ultralytics and optimum have their own calls, which end in torch's exporter.
    for call in (node for node in ast.walk(body) if isinstance(node, ast.Call)):
        is_a_librarys = index.find(call.func, file) is None and "skl2onnx" not in file.imports
        if is_a_librarys and (ENDS_IN_TORCH.fullmatch(code.last_name(call.func)) or _method_for_onnx(call) == "export"):
            return "torch"
    return None


def _method_for_onnx(call: ast.Call) -> str | None:
    formats = [*call.args[1:2], *(each.value for each in call.keywords if each.arg == "format")]
    is_for_onnx = any(isinstance(each, ast.Constant) and each.value == "onnx" for each in formats)
    if is_for_onnx and isinstance(call.func, ast.Attribute):
        return call.func.attr
    return None


def _imported_names(file: File) -> dict[str, str]:
    names: dict[str, str] = {}
    for node in ast.walk(file.tree):
        if isinstance(node, ast.Import):
            names |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            names |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    return names


def _start(file: File, paths: Sequence[str]) -> str:
    """Python finds only what lies beside a script. One that imports a package of the repository needs its root."""
    folder = posixpath.dirname(file.path)
    is_relative = any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(file.tree))
    roots = [root for root in _folders_above(folder) if _holds_an_import(root, file, paths)]
    if is_relative:
        roots = [root for root in _folders_above(folder) if posixpath.join(root, "__init__.py") not in paths]
    if not roots and _holds_an_import("src", file, paths):
        roots = ["src"]
    if not roots:
        return f"python {shlex.quote(file.path)}"
    root = roots[0]
    parts = posixpath.relpath(file.path, root or ".").removesuffix(".py").split("/")
    is_a_module = all(map(str.isidentifier, parts))
    start = f"python -m {'.'.join(parts)}" if is_a_module else f"python {shlex.quote(file.path)}"
    return start if is_a_module and not root else f"env PYTHONPATH={shlex.quote(root or '.')} {start}"


def _folders_above(folder: str) -> Iterator[str]:
    """The nearest first. The top one is the empty text."""
    while folder:
        folder = posixpath.dirname(folder)
        yield folder


def _holds_an_import(folder: str, file: File, paths: Sequence[str]) -> bool:
    starts = tuple(posixpath.join(folder, name) + end for name in file.imports if name for end in ("/", ".py"))
    return any(path.startswith(starts) and path.endswith(".py") for path in paths)
