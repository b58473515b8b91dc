"""What the user's code imports, read without running it. Only a guess: it picks an interpreter and what to preload."""

import itertools
import os
import re
import sys
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass

from gate.model import sample_files
from gate.model.plan import Model, is_callable
from gate.worker import registry

# This runs on every cache hit, where parsing each file with `ast` would take many times as long.
IMPORT = re.compile(
    r"^([ \t]*)(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+\(?([\w, ]*)|import[ \t]+([\w., ]+))", re.MULTILINE
)
SETS_ENVIRONMENT = re.compile(r"environ\[[^]]*\] *=[^=]|environ\.(setdefault|update)|putenv|load_dotenv|sys\.path\b")
MOST_FILES = 50


@dataclass(frozen=True)
class Imports:
    packages: frozenset[str]
    preload: tuple[str, ...]


def search_paths(folder: str) -> tuple[str, ...]:
    return folder, os.path.join(folder, "src")


def scan(references: list[str], folder: str, given: frozenset[str] = frozenset()) -> Imports:
    """Follows the imports that lead to files of the project. `given` are packages that are needed anyway."""
    preloads = {framework.package: framework.preload or framework.adapter for framework in registry.FRAMEWORKS}
    found = _Scan(list(search_paths(folder)))
    for reference in references:
        where = reference.rpartition(":")[0]
        if where.endswith(".py"):
            found.files.append(os.path.join(folder, where))
        else:
            found.follow(where, found.roots, is_required=True)
    found.read_files()
    # A framework counts even where only a function imports it.
    packages = given | found.required | (found.optional & preloads.keys())
    preload = [".source_service"]
    if not found.sets_environment:  # such code must get to run before its framework is imported
        preload += [preloads[package] for package in sorted(packages) if package in preloads]
    return Imports(packages, tuple(preload))


class _Scan:
    def __init__(self, roots: list[str]) -> None:
        self.roots = roots
        self.files: list[str] = []  # the project's own
        self.required: set[str] = set()  # packages that a file imports at its top level
        self.optional: set[str] = set()
        self.sets_environment = False

    def read_files(self) -> None:
        for count, path in enumerate(self.files):  # which grows meanwhile
            if count == MOST_FILES or not os.path.isfile(path):
                return
            try:
                with tokenize.open(path) as file:
                    text = file.read()
            except (SyntaxError, UnicodeError):  # importing it will report that
                continue
            if SETS_ENVIRONMENT.search(text):
                self.sets_environment = True
            self._follow_imports(text, os.path.dirname(path))

    def follow(self, module: str, among: list[str], *, is_required: bool) -> None:
        """Note the project's file or the installed package that importing this module would load."""
        if path := next(_module_files(module, among), None):
            if path not in self.files:
                self.files.append(path)
            return
        top = module.partition(".")[0]
        if not top or top in sys.stdlib_module_names or any(os.path.isdir(os.path.join(root, top)) for root in among):
            return
        if is_required:
            self.required.add(top)
        else:
            self.optional.add(top)

    def _follow_imports(self, text: str, folder: str) -> None:
        for indent, parent, members, modules in IMPORT.findall(text):
            module = parent.lstrip(".")
            level = len(parent) - len(module)
            if level:
                among = [os.path.join(folder, *[".."] * (level - 1))]
            else:
                among = [*self.roots, folder]
            names = [part.split()[0] for part in (members or modules or "*").split(",") if part.strip()]
            for name in names:  # without any `as`
                self.follow(module or name, among, is_required=not indent and not level)
                if module:  # what is imported from it may be a submodule
                    self.follow(f"{module}.{name}", among, is_required=False)


def _module_files(module: str, roots: list[str]) -> Iterator[str]:
    for root in roots:
        stem = os.path.join(root, *module.split("."))
        yield from filter(os.path.isfile, (f"{stem}.py", os.path.join(stem, "__init__.py")))


def implied(model: Model) -> frozenset[str]:
    """What the worker itself imports, to read a saved model or to hand a ModelProto to the user's code."""
    packages = set()
    framework = registry.framework_of_file(model.source)
    # The judge reads an ONNX source, so the worker opens it only for the user's export code.
    if framework and (framework.package != registry.ONNX.name or model.export.call):
        packages.add(framework.package)
    if any(step.call for step in model.steps):
        packages.add(registry.ONNX.name)
    return frozenset(packages)


def sample_readers(model: Model, folder: str) -> frozenset[str]:
    """The packages with which the worker reads the model's files of samples."""
    if not model.samples or is_callable(model.samples) or model.samples.lower().endswith((".npz", ".npy")):
        return frozenset()
    suffixes = sample_files.suffixes(model.samples, folder)
    return frozenset(package for suffix, package in registry.SAMPLE_READERS.items() if suffix in suffixes)


def references(model: Model) -> list[str]:
    steps = [step.call for step in model.steps if step.call]
    return [*_scripts(model.command), *model.callables, *model.metric_calls, *steps]


def _scripts(words: tuple[str, ...]) -> Iterator[str]:
    """The Python code that a command names, in the form of references."""
    for before, word in itertools.pairwise(("", *words)):
        is_module = before == "-m" and all(part.isidentifier() for part in word.split("."))
        if is_module or word.endswith(".py"):
            yield f"{word}:__main__"
