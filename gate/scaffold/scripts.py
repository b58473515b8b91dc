"""The scripts of a repository that export a model, found without running them."""

import ast
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from gate.scaffold import code
from gate.scaffold.code import Definition, File, Index
from gate.worker import registry

DEEPEST = 4  # calls between a script and the exporter


@dataclass(frozen=True)
class Script:
    name: str
    path: str
    framework: str
    command: str
    arguments: tuple[str, ...]  # required, so to be filled in
    trains: bool


def find(index: Index) -> Iterator[Script]:
    for file in index.files:
        started = ast.Module([node for node in file.tree.body if not isinstance(node, Definition)], [])
        reached = list(_reached(index, file, started))
        framework = next(filter(None, (_exports(home, body) for home, body in reached)), None)
        if framework is None:
            continue
        arguments = tuple(_required_arguments(file.tree))
        command = " ".join([_start(file), *arguments])
        name = posixpath.basename(file.path).removesuffix(".py")
        trains = any("backward" in code.called_in(body) for _, body in reached)
        yield Script(name, file.path, framework, command, arguments, trains)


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


def _exports(file: File, body: ast.AST) -> str | None:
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
        is_method = isinstance(call.func, ast.Attribute)
        if is_method and code.last_name(call.func) == "to_onnx" and "skl2onnx" not in file.imports:
            return "torch"  # Lightning's, which ends in torch's exporter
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


def _start(file: File) -> str:
    """A file that imports from its own package runs only as a module."""
    top = file.path.partition("/")[0]
    is_relative = any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(file.tree))
    parts = file.path.removesuffix(".py").removeprefix("src/").split("/")
    if (is_relative or top in file.imports) and all(map(str.isidentifier, parts)):
        return f"python -m {'.'.join(parts)}"
    return f"python {shlex.quote(file.path)}"


def _required_arguments(tree: ast.Module) -> Iterator[str]:
    """Those that argparse insists on, as blanks."""
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if code.last_name(call.func) != "add_argument":
            continue
        flags = [str(each.value) for each in call.args if isinstance(each, ast.Constant)]
        settings = {each.arg: getattr(each.value, "value", None) for each in call.keywords}
        if not flags:
            continue
        flag = max(flags, key=len)
        if not flag.startswith("-") and settings.get("nargs") not in ("?", "*"):
            yield f"<{flag}>"
        elif settings.get("required") is True:
            yield f"{flag} <{flag.lstrip('-')}>"
