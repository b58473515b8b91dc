"""The arguments that an export script needs, read from its calls of argparse or click, and from `sys.argv`."""

import ast
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gate.scaffold import code

DECLARATIONS = ("add_argument", "option", "argument")
OUTPUT = re.compile(r"(out|output|save|dest|export|onnx|to)(_?(path|file|filename|name|model|onnx|dir|folder|to))*")
FOLDER = re.compile(r"dir|folder")
CHECKPOINT = re.compile(r"checkpoint|ckpt|weights")
CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors")
FORMAT = re.compile(r"include|formats?|(export|output)_(format|type)")


@dataclass(frozen=True)
class Argument:
    flag: str  # or the name of a positional one
    is_required: bool
    default: str = ""  # the texts in it
    about: str = ""  # its help and its choices

    @property
    def name(self) -> str:
        return self.flag.lstrip("-").replace("-", "_").lower()

    def with_value(self, value: str) -> str:
        return f"{self.flag} {value}" if self.flag.startswith("-") else value


@dataclass(frozen=True)
class Filled:
    words: tuple[str, ...]
    blanks: tuple[str, ...]  # the arguments that a person must give
    usual_output: str | None  # where the script writes unless it is told otherwise
    is_redirected: bool  # to {out}


def filled(tree: ast.Module, paths: Sequence[str]) -> Filled:
    """`paths` are the repository's files."""
    declared = list(_declared(tree)) or list(_from_argv(tree))
    outputs = [each for each in declared if OUTPUT.fullmatch(each.name)]
    outputs = outputs or [each for each in declared if each.default.endswith(".onnx") and "input" not in each.name]
    output = min(outputs, key=lambda each: not each.is_required, default=None)
    checkpoints = [path for path in paths if path.endswith(CHECKPOINT_SUFFIXES)]
    words, blanks = [], []
    for argument in declared:
        if argument is output:
            words.append(argument.with_value(_in_out(argument)))
        elif FORMAT.fullmatch(argument.name) and "onnx" in argument.about.lower():
            words += [] if "onnx" in argument.default else [argument.with_value("onnx")]
        elif argument.is_required and CHECKPOINT.search(argument.name) and len(checkpoints) == 1:
            words.append(argument.with_value(shlex.quote(checkpoints[0])))
        elif argument.is_required:
            blanks.append(f"<{argument.flag.lstrip('-')}>")
            words.append(argument.with_value(blanks[-1]))
    return Filled(tuple(words), tuple(blanks), output.default or None if output else None, output is not None)


def _in_out(output: Argument) -> str:
    is_a_file = ".onnx" in output.default
    if not is_a_file and FOLDER.search(f"{output.name} {output.about.lower()}"):
        return "{out}"
    name = posixpath.basename(output.default) if is_a_file else "model.onnx"
    return f"{{out}}/{name}" if re.fullmatch(r"[\w.-]+", name) else "{out}/model.onnx"


def _declared(tree: ast.Module) -> Iterator[Argument]:
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)]
    for call in sorted(calls, key=lambda each: each.lineno):
        flags = [str(each.value) for each in call.args if isinstance(each, ast.Constant)]
        if code.last_name(call.func) not in DECLARATIONS or not flags:
            continue
        keywords = {each.arg: each.value for each in call.keywords}
        settings = {name: getattr(value, "value", None) for name, value in keywords.items()}
        if str(settings.get("action")).startswith("store_") or settings.get("is_flag"):
            continue
        flag = max(flags, key=lambda each: (each.startswith("-"), len(each)))
        is_positional = (
            not flag.startswith("-") and settings.get("nargs") not in ("?", "*") and "default" not in keywords
        )
        about = " ".join(_texts(keywords[name]) for name in ("help", "choices") if name in keywords)
        default = _texts(keywords["default"], "/") if "default" in keywords else ""
        yield Argument(flag, is_positional or settings.get("required") is True, default, about)


def _from_argv(tree: ast.Module) -> Iterator[Argument]:
    """Each goes by the variable that it is given to, and one that is not given to any is taken for the output."""
    names: dict[int, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            names |= dict.fromkeys(_argv_places(node.value), code.last_name(node.targets[0]) or "argument")
    places = set(_argv_places(tree))
    for place in range(1, max(places, default=0) + 1):
        yield Argument(names.get(place, "output" if len(places) == 1 else "argument"), is_required=True)


def _argv_places(tree: ast.AST) -> Iterator[int]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and code.dotted(node.value) == "sys.argv":
            if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, int) and node.slice.value:
                yield node.slice.value


def _texts(node: ast.AST, joint: str = " ") -> str:
    texts = [each for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]
    return joint.join(str(each.value) for each in sorted(texts, key=lambda each: (each.lineno, each.col_offset)))
