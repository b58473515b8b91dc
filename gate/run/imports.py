"""What the user's code imports, read without running it. Only a guess: it picks an interpreter and what to preload."""

import os
import re
import sys
from dataclasses import dataclass

from gate.model.plan import Model

IMPORT = re.compile(
    r"^([ \t]*)(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+\(?([\w, ]*)|import[ \t]+([\w., ]+))", re.MULTILINE
)
SETS_ENVIRONMENT = re.compile(r"environ\[[^]]*\] *=[^=]|environ\.(setdefault|update)|putenv|load_dotenv|sys\.path\b")
MOST_FILES = 50
# A package that the code imports, and what a fork server then loads for it. A leading dot is the worker's own.
PRELOADS = {
    "torch": (".sources.pytorch",),
    "onnx": ("onnx",),
    "sklearn": (".sources.scikit",),
    "mxnet": (".sources.mx",),
    "tvm": (".sources.relay",),
}
SAVED = {"-symbol.json": "mxnet"}  # how a saved model's name ends, and the package that reads it


@dataclass(frozen=True)
class Imports:
    packages: frozenset[str]
    preload: tuple[str, ...]


def search_paths(folder: str) -> tuple[str, ...]:
    return folder, os.path.join(folder, "src")


def scan(references: list[str], folder: str, given: frozenset[str] = frozenset()) -> Imports:
    """Follows the imports that lead to files of the project. `given` are packages that are needed anyway."""
    roots = list(search_paths(folder))
    packages = set(given)
    files: list[str] = []

    def follow(module: str, among: list[str], required: bool) -> None:
        stems = [os.path.join(root, *module.split(".")) for root in among]
        found = [p for stem in stems for p in (f"{stem}.py", os.path.join(stem, "__init__.py")) if os.path.isfile(p)]
        files.extend(path for path in found[:1] if path not in files)
        top = module.partition(".")[0]
        is_own = found or any(os.path.isdir(os.path.join(root, top)) for root in among)
        if top and not is_own and top not in sys.stdlib_module_names and (required or top in PRELOADS):
            packages.add(top)

    for where in (reference.rpartition(":")[0] for reference in references):
        if where.endswith(".py"):
            files.append(os.path.join(folder, where))
        else:
            follow(where, roots, True)
    order_matters = False
    for count, path in enumerate(files):
        if count == MOST_FILES or not os.path.isfile(path):
            break
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
        order_matters |= bool(SETS_ENVIRONMENT.search(text))
        for indent, parent, names, plain in IMPORT.findall(text):
            module = parent.lstrip(".")
            beside = os.path.join(os.path.dirname(path), *[".."] * (len(parent) - len(module) - 1))
            among = [beside] if parent != module else [*roots, beside]
            for name in (part.split()[0] for part in (names or plain or "*").split(",") if part.strip()):
                follow(module or name, among, not indent and parent == module)
                if module:
                    follow(f"{module}.{name}", among, False)
    # Code that prepares the environment for its framework must get to run before the import.
    wanted = [] if order_matters else [name for package in sorted(packages) for name in PRELOADS.get(package, ())]
    return Imports(frozenset(packages), (".source_service", *wanted))


def implied(model: Model) -> frozenset[str]:
    """What the worker itself imports, to read a saved model or to hand a ModelProto to the user's code."""
    packages = {package for ending, package in SAVED.items() if model.source.lower().endswith(ending)}
    if any(step.call for step in model.steps) or (model.source.lower().endswith(".onnx") and model.export.call):
        packages.add("onnx")
    return frozenset(packages)


def references(model: Model) -> list[str]:
    return [*model.callables, *(step.call for step in model.steps if step.call)]
