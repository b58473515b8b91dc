"""The models of a repository: its saved files, and the functions and classes that look as if they build one."""

import ast
import itertools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gate.scaffold import code, layers, shapes
from gate.scaffold.code import Definition, File, Index
from gate.scaffold.shapes import Guess

BASES = {"Module": "torch", "LightningModule": "torch", "Sequential": "torch", "PreTrainedModel": "torch"}
BASES |= {"HybridBlock": "mxnet", "HybridSequential": "mxnet"}
TORCH_USERS = {"torch", "torchvision", "timm", "transformers", "lightning", "pytorch_lightning"}
NOT_A_LIBRARY = re.compile(r"(test_.*|.*_test|conftest|setup|noxfile)\.py")
SCRIPT_WORK = {"parse_args", "backward", "fit", "DataLoader", "export", "save", "main", "train"}
MOST_LAYERS = 2000


@dataclass(frozen=True)
class Candidate:
    name: str
    source: str
    framework: str
    arguments: tuple[str, ...] = ()  # required, so to be filled in
    inputs: dict[str, Guess] = field(default_factory=dict)
    obstacle: str | None = None
    needs_samples: bool = False  # it takes named columns or text, which cannot be generated

    @property
    def has_blanks(self) -> bool:
        """Of the kind that `check` refuses, naming their lines."""
        return self.needs_samples or not all(guess.complete for guess in self.inputs.values())

    @property
    def missing(self) -> list[str]:
        """What a person has to supply before it can be checked."""
        wanted = [f"the argument {name}" for name in self.arguments]
        wanted += [f"the shape of {name}" for name, guess in self.inputs.items() if not guess.complete]
        wanted += ["samples, a function that returns some rows"] if self.needs_samples else []
        return wanted + ([self.obstacle] if self.obstacle else [])


def find(folder: str) -> list[Candidate]:
    paths = code.list_files(folder)
    scripts = (p for p in paths if p.endswith(".py") and not NOT_A_LIBRARY.fullmatch(posixpath.basename(p)))
    found = list(_builders(Index([file for path in scripts if (file := code.parse(folder, path))])))
    for path in paths:
        stem = re.sub(r"(?i)(\.onnx|-symbol\.json)$", "", posixpath.basename(path))
        if path.lower().endswith(".onnx"):
            found.append(Candidate(stem, path, "onnx"))
        elif path.endswith("-symbol.json"):
            found.append(Candidate(stem, path, "mxnet", inputs={"data": Guess()}))
    return found


def _builders(index: Index) -> Iterator[Candidate]:
    everything = [(file, node) for file in index.files for node in file.tree.body if isinstance(node, Definition)]
    makers = [(file, node, framework) for file, node in everything if (framework := _framework(index, file, node))]
    # What another maker calls or extends is a part of that model, or that model by another name.
    used = {
        found[1]
        for file, node, _ in makers
        for reference in (*_references(node), *getattr(node, "bases", ()))
        if (found := index.find(reference, file)) and found[1] is not node
        if isinstance(node, ast.ClassDef) or not (code.required(node) or node.name.startswith("_"))
    }
    for file, node, framework in makers:
        if node not in used and not node.name.startswith("_") and not node.name.endswith(("Loss", "_loss")):
            yield _candidate(index, file, node, framework)


def _references(node: Definition) -> list[ast.expr]:
    """A block's class may be called, or handed to what calls it."""
    calls = [call for call in ast.walk(node) if isinstance(call, ast.Call)]
    return [part for call in calls for part in (call.func, *call.args)]


def _framework(index: Index, file: File, node: Definition, depth: int = 0) -> str | None:
    if isinstance(node, ast.ClassDef):
        for home, each in index.lineage(file, node):
            for framework in filter(None, (BASES.get(code.last_name(base)) for base in each.bases)):
                if home.imports & (TORCH_USERS if framework == "torch" else {framework}):
                    return framework
        return None
    made = code.returned(node)
    if made and depth < layers.DEEPEST and (found := index.find(made.func, file)):
        return _framework(index, *found, depth + 1)
    called, annotation = code.dotted(made and made.func), code.last_name(node.returns)
    name = called.rpartition(".")[2]
    if "onnx" in file.imports and (name in ("make_model", "parse_model") or called == "onnx.load"):
        return "onnx"
    if "sklearn" in file.imports and "fit" in code.called_in(node) and re.match(r"fit$|make_pipeline$|[A-Z]", name):
        return "sklearn"
    if "mxnet" in file.imports and name in ("HybridSequential", "get_model"):
        return "mxnet"
    loads = name in ("from_pretrained", "create_model") and not re.search(
        "Tokenizer|Processor|Config|Extractor", called
    )
    is_torch = (
        loads or name == "Sequential" or annotation in BASES or re.match(r"(torchvision\.)?models\.|nn\.", called)
    )
    return "torch" if is_torch and file.imports & TORCH_USERS else None


def _candidate(index: Index, file: File, node: Definition, framework: str) -> Candidate:
    signature = index.method(file, node, "__init__") if isinstance(node, ast.ClassDef) else (file, node)
    name = re.sub(r"^(build|make|create|get|load|train)(_|$)", "", node.name)
    if name in ("", "model"):
        name = posixpath.basename(file.path).removesuffix(".py")
    inputs = _inputs(index, file, node) if framework == "torch" else {"data": Guess()} if framework == "mxnet" else {}
    arguments = tuple(code.required(signature[1])) if signature else ()
    tabular = "pandas" in file.imports or any(each.endswith("Vectorizer") for each in code.called_in(node))
    source = f"{file.path}:{node.name}"
    return Candidate(name, source, framework, arguments, inputs, _obstacle(file), framework == "sklearn" and tabular)


def _inputs(index: Index, file: File, node: Definition) -> dict[str, Guess]:
    call = ast.Call(ast.Name(node.name), [], [])
    applied = list(itertools.islice(layers.of(index, call, layers.Scope(file)), MOST_LAYERS))
    names = {node.name}  # from the builder down to the class that it makes
    while isinstance(node, ast.FunctionDef) and (made := code.returned(node)):
        if not (found := index.find(made.func, file)) or found[1].name in names:
            break
        file, node = found
        names.add(node.name)
    forward = index.method(file, node, "forward") if isinstance(node, ast.ClassDef) else None
    wanted = (forward and code.required(forward[1])) or ["x"]
    if len(wanted) == 1:
        return {wanted[0]: shapes.guess(applied, list(_examples(index, names)))}
    fed = [layer.fed for layer in applied]
    return {name: shapes.guess(applied[fed.index(name) :] if name in fed else []) for name in wanted}


def _examples(index: Index, names: set[str]) -> Iterator[tuple[int, ...]]:
    """Constant shapes of random tensors that are made beside a call of the model's builder."""
    for file in (file for file in index.files if names & file.called):
        functions = [node for node in file.tree.body if isinstance(node, ast.FunctionDef)]
        loose = ast.Module([node for node in file.tree.body if not isinstance(node, Definition)], [])
        for body in (body for body in (loose, *functions) if names & code.called_in(body)):
            for call in (node for node in ast.walk(body) if isinstance(node, ast.Call)):
                if code.dotted(call.func) in ("torch.randn", "torch.rand"):
                    sizes = layers.Scope(file).layer(call).arguments
                    sizes = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple) else sizes
                    if len(sizes) > 1 and all(isinstance(size, int) for size in sizes[1:]):
                        yield sizes


def _obstacle(file: File) -> str | None:
    """The gate imports the file, which must not start a training run."""
    for node in file.tree.body:
        guarded = isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
        if not (guarded or isinstance(node, Definition)) and code.called_in(node) & SCRIPT_WORK:
            return f'an `if __name__ == "__main__":` above {file.path}:{node.lineno}, which runs on import'
    return None
