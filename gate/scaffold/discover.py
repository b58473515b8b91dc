"""The models of a repository: its saved files, and the functions and classes that look as if they build one."""

import ast
import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gate.scaffold import code, layers, scripts, shapes
from gate.scaffold.code import Definition, File, Index
from gate.scaffold.shapes import Guess
from gate.worker import registry
from gate.worker.registry import Framework

NOT_A_LIBRARY = re.compile(r"(test_.*|.*_test|conftest|setup|noxfile)\.py")
SCRIPT_WORK = {"parse_args", "backward", "fit", "DataLoader", "export", "save", "main", "train"}
LOADS_WEIGHTS = {"load", "load_state_dict", "load_from_checkpoint", "from_pretrained", "load_model", "load_weights"}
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
    command: str | None = None  # `source` is then the script that it runs
    exported: str | None = None  # the committed twin of the command's file
    reference: str | None = None  # a builder that may serve as the command's `source`

    @property
    def has_blanks(self) -> bool:
        """Of the kind that `check` refuses, naming their lines."""
        return self.needs_samples or not all(guess.complete for guess in self.inputs.values())

    @property
    def missing(self) -> list[str]:
        """What a person has to supply before it can be checked."""
        wanted = [f"the argument {name}" for name in self.arguments]
        wanted += [f"the shape of {name}" for name, guess in self.inputs.items() if not guess.complete]
        if self.needs_samples:
            wanted.append("samples, a function that returns some rows")
        if self.obstacle:
            wanted.append(self.obstacle)
        return wanted


def find(folder: str) -> list[Candidate]:
    paths = code.list_files(folder)
    modules = (p for p in paths if p.endswith(".py") and not NOT_A_LIBRARY.fullmatch(posixpath.basename(p)))
    index = Index([file for path in modules if (file := code.parse(folder, path))])
    found = sorted(scripts.find(index, paths), key=_rank)
    builders = dict(_builders(index))
    committed = [path for path in paths if path.lower().endswith(".onnx")]
    commands = [_of_script(script, builders, committed if len(found) == 1 else []) for script in found]
    if any(not script.trains for script in found):  # the repository's own export is the one that ships
        return commands
    return [*commands, *builders.values(), *_saved(paths)]


def _rank(script: scripts.Script) -> tuple[bool, bool, int, int]:
    """The likeliest to be the repository's export comes first."""
    return script.trains, not scripts.says_export(script.name), script.path.count("/"), len(script.name)


def _of_script(script: scripts.Script, builders: Mapping[Definition, Candidate], committed: list[str]) -> Candidate:
    """`committed` are the ONNX files that no other script could have made."""
    only = committed[0] if len(committed) == 1 and script.is_redirected else None
    return Candidate(
        script.name,
        script.path,
        script.framework,
        script.blanks,
        obstacle="flags that make it export without training" if script.trains else None,
        command=script.command,
        exported=script.twin or only,
        reference=_plain_source(script, builders),
    )


def _plain_source(script: scripts.Script, builders: Mapping[Definition, Candidate]) -> str | None:
    """The one function that needs no arguments and loads weights, or else the one such that the script calls."""
    ready = {node: each for node, each in builders.items() if not (each.arguments or each.obstacle)}
    functions = [node for node in ready if isinstance(node, ast.FunctionDef)]
    loaders = [node for node in functions if code.called_in(node) & LOADS_WEIGHTS]
    for choice in (loaders, [node for node in loaders or functions if node in script.reached]):
        if len(choice) == 1:
            return ready[choice[0]].source
    return None


def _saved(paths: list[str]) -> Iterator[Candidate]:
    formats = [(saved.ending, framework) for framework in registry.FRAMEWORKS for saved in framework.saved]
    for path in paths:
        for ending, framework in formats:
            if path.lower().endswith(ending):
                stem = posixpath.basename(path)[: -len(ending)]
                yield Candidate(stem, path, framework.name, inputs=_usual_inputs(framework))


def _builders(index: Index) -> Iterator[tuple[Definition, Candidate]]:
    everything = [(file, node) for file in index.files for node in file.tree.body if isinstance(node, Definition)]
    makers = [(file, node, framework) for file, node in everything if (framework := _framework(index, file, node))]
    # What another maker calls or extends is a part of that model, or that model by another name.
    used = {part for file, node, _ in makers if _stands_for_its_parts(node) for part in _parts(index, file, node)}
    for file, node, framework in makers:
        if node not in used and not node.name.startswith("_") and not node.name.endswith(("Loss", "_loss")):
            yield node, _candidate(index, file, node, framework)


def _stands_for_its_parts(node: Definition) -> bool:
    """A private function, or one that needs arguments, is no better a source than what it calls."""
    if isinstance(node, ast.ClassDef):
        return True
    return not code.required(node) and not node.name.startswith("_")


def _parts(index: Index, file: File, node: Definition) -> Iterator[Definition]:
    """A block's class may be called, handed to what calls it, or extended."""
    calls = [call for call in ast.walk(node) if isinstance(call, ast.Call)]
    references = [part for call in calls for part in (call.func, *call.args)]
    if isinstance(node, ast.ClassDef):
        references += node.bases
    for reference in references:
        found = index.find(reference, file)
        if found and found[1] is not node:
            yield found[1]


def _framework(index: Index, file: File, node: Definition, depth: int = 0) -> Framework | None:
    if isinstance(node, ast.ClassDef):
        return _framework_of_class(index, file, node)
    made = code.returned(node)
    if made and depth < layers.DEEPEST and (found := index.find(made.func, file)):
        return _framework(index, *found, depth + 1)
    maker = code.dotted(made.func) if made else ""
    for framework in _imported(file):
        signs = framework.signs
        if signs.required_call and signs.required_call not in code.called_in(node):
            continue
        if _matches(signs.makers, maker):
            return framework
    for framework in _imported(file):
        signs = framework.signs
        if _matches(signs.common_makers, maker) or code.last_name(node.returns) in signs.return_types:
            return framework
    return None


def _framework_of_class(index: Index, file: File, node: ast.ClassDef) -> Framework | None:
    for home, ancestor in index.lineage(file, node):
        for base, framework in itertools.product(ancestor.bases, _imported(home)):
            if code.last_name(base) in framework.signs.bases:
                return framework
    return None


def _imported(file: File) -> list[Framework]:
    return [framework for framework in registry.FRAMEWORKS if file.imports.intersection(framework.signs.imports)]


def _matches(patterns: tuple[str, ...], name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in patterns)


def _candidate(index: Index, file: File, node: Definition, framework: Framework) -> Candidate:
    name = re.sub(r"^(build|make|create|get|load|train)(_|$)", "", node.name)
    if name in ("", "model"):
        name = posixpath.basename(file.path).removesuffix(".py")
    inputs = _inputs(index, file, node) if framework.signs.has_torch_layers else _usual_inputs(framework)
    is_tabular = "pandas" in file.imports or any(each.endswith("Vectorizer") for each in code.called_in(node))
    return Candidate(
        name,
        source=f"{file.path}:{node.name}",
        framework=framework.name,
        arguments=tuple(_required(index, file, node, "__init__")),
        inputs=inputs,
        obstacle=_obstacle(file),
        needs_samples=framework.signs.takes_tables and is_tabular,
    )


def _required(index: Index, file: File, node: Definition, method: str) -> list[str]:
    """The parameters without a default: of a function, or of that method of a class."""
    if isinstance(node, ast.FunctionDef):
        return code.required(node)
    if found := index.method(file, node, method):
        return code.required(found[1])
    return []


def _usual_inputs(framework: Framework) -> dict[str, Guess]:
    if framework.signs.usual_input:
        return {framework.signs.usual_input: Guess()}
    return {}


def _inputs(index: Index, file: File, node: Definition) -> dict[str, Guess]:
    call = ast.Call(ast.Name(node.name), [], [])
    applied = list(itertools.islice(layers.of(index, call, layers.Scope(file)), MOST_LAYERS))
    names = {node.name}  # from the builder down to the class that it makes
    while isinstance(node, ast.FunctionDef) and (made := code.returned(node)):
        found = index.find(made.func, file)
        if not found or found[1].name in names:
            break
        file, node = found
        names.add(node.name)
    wanted = ["x"]
    if isinstance(node, ast.ClassDef):
        wanted = _required(index, file, node, "forward") or wanted
        if own := _own_example(index, file, node, wanted):
            return own
    if len(wanted) == 1:
        return {wanted[0]: shapes.guess(applied, list(_examples(index, names)))}
    return {name: shapes.guess(_from_first_use(applied, name)) for name in wanted}


def _own_example(index: Index, file: File, node: ast.ClassDef, names: list[str]) -> dict[str, Guess]:
    """Lightning's `example_input_array`: a tensor, a tuple of arguments or a dict of keywords."""
    found = index.method(file, node, "__init__")
    if not found:
        return {}
    home, constructor = found
    example = code.assignments(constructor).get("self.example_input_array")
    if example is None:
        return {}
    parts = {names[0]: example}
    if isinstance(example, ast.Tuple | ast.List):
        parts = dict(zip([*names, *(f"x{place}" for place in range(len(example.elts)))], example.elts, strict=False))
    elif isinstance(example, ast.Dict):
        parts = {str(getattr(key, "value", "")): value for key, value in zip(example.keys, example.values, strict=True)}
    defaults = {name: value for name, value in code.parameters(constructor).items() if value}
    guesses = {name: shapes.of_example(part, code.assignments(home.tree) | defaults) for name, part in parts.items()}
    if not all(guesses.values()):
        return {}
    return {name: guess for name, guess in guesses.items() if guess}


def _from_first_use(applied: list[layers.Layer], variable: str) -> list[layers.Layer]:
    return list(itertools.dropwhile(lambda layer: layer.fed != variable, applied))


def _examples(index: Index, names: set[str]) -> Iterator[tuple[int, ...]]:
    """Constant shapes of random tensors that are made beside a call of the model's builder."""
    for file in index.files:
        if not names & file.called:
            continue
        functions = [node for node in file.tree.body if isinstance(node, ast.FunctionDef)]
        top_level = ast.Module([node for node in file.tree.body if not isinstance(node, Definition)], [])
        for body in (top_level, *functions):
            if names & code.called_in(body):
                yield from _random_shapes(file, body)


def _random_shapes(file: File, body: ast.AST) -> Iterator[tuple[int, ...]]:
    for node in ast.walk(body):
        if not isinstance(node, ast.Call) or code.dotted(node.func) not in ("torch.randn", "torch.rand"):
            continue
        sizes = layers.Scope(file).layer(node).arguments
        if len(sizes) == 1 and isinstance(sizes[0], tuple):
            sizes = sizes[0]
        if len(sizes) > 1 and all(isinstance(size, int) for size in sizes[1:]):
            yield sizes


def _obstacle(file: File) -> str | None:
    """The gate imports the file, which must not start a training run."""
    for node in file.tree.body:
        guarded = isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
        if not (guarded or isinstance(node, Definition)) and code.called_in(node) & SCRIPT_WORK:
            return f'an `if __name__ == "__main__":` above {file.path}:{node.lineno}, which runs on import'
    return None
