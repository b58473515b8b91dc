"""`onnx-gate init`."""

import argparse
import itertools
import os
import shutil
import sys
from collections.abc import Iterator

from gate.config.load import NAMES
from gate.errors import GateError
from gate.run.placement import repository_root
from gate.scaffold import discover, origin, project, templates
from gate.scaffold.discover import Candidate
from gate.scaffold.origin import Origin
from gate.text import one_line

HOOKS, WORKFLOWS = ".pre-commit-config.yaml", ".github/workflows"
MOST_LISTED = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="origin",
        metavar="REPO@REV",
        help="where the hook and the action get the gate; default: where this one was installed from",
    )


def run(arguments: argparse.Namespace) -> int:
    source = _origin(arguments.origin)
    root = repository_root(os.getcwd())
    here = os.path.relpath(os.getcwd(), root).replace(os.sep, "/")
    name = next(filter(os.path.lexists, NAMES), NAMES[0])
    config_path = None if here == "." else f"{here}/{name}"
    found = discover.find(os.getcwd())
    has_blanks = False
    for line in itertools.chain(
        _config(name, found, source),
        _hook(root, source, config_path),
        _workflow(root, here, source, config_path, found),
    ):
        print(one_line(line))
        has_blanks |= "FILL IN" in line
    _print_next_steps(has_blanks)
    return 0


def _origin(flag: str | None) -> Origin | None:
    if not flag:
        return origin.installed()
    if named := origin.named(flag):
        return named
    raise GateError(f"--from must be a repository and a tag or commit, such as {templates.ACTION_TO_FILL_IN}.")


def _print_next_steps(has_blanks: bool) -> None:
    heading = "Replace what is marked FILL IN, then" if has_blanks else "Next"
    print(f"\n{heading}:")
    print("  onnx-gate check")
    if not (shutil.which("pre-commit") or shutil.which("pre-commit", path=os.path.dirname(sys.executable))):
        print("  pip install pre-commit")
    print("  pre-commit install")
    print("  Commit and push, then require the check 'onnx-gate' in the branch's protection rules.")


def _config(path: str, found: list[Candidate], source: Origin | None) -> Iterator[str]:
    models = _by_unique_name(found or [templates.EXAMPLE])
    active = _active(models, has_found_any=bool(found))
    text, written = templates.config(models, active, source)
    if not _create(path, text):
        yield f"kept   {path}, which is already there"
        return
    if found:
        yield f"wrote  {path}"
    else:
        yield f"wrote  {path}, but found no .onnx file and nothing that builds a model"
    for name in sorted(models, key=lambda each: (each not in written, each not in active))[:MOST_LISTED]:
        model = models[name]
        line = f"         {name} ({model.command or model.source})"
        if name not in written:
            line += ": left out, to keep the config short"
            line += f". It needs {'; '.join(model.missing)}" if model.missing else ""
        elif model.missing:
            line += f": FILL IN {'; '.join(model.missing)}{'' if name in active else ', then uncomment it'}"
        elif name not in active:
            line += ": commented out, as another script is likelier to be the export"
        yield line
    if len(models) > MOST_LISTED:
        yield f"         and {len(models) - MOST_LISTED:,} more, left out"


def _active(models: dict[str, Candidate], *, has_found_any: bool) -> list[str]:
    """Those that are ready. Where none is, one stays in with its blanks, so that `check` points at their lines."""
    commands = [name for name, model in models.items() if model.command and not model.obstacle]
    if commands:  # running a script may do anything, so only the likeliest is run unasked
        return commands[:1]
    if ready := [name for name, model in models.items() if not model.missing]:
        return ready
    with_blanks = [name for name, model in models.items() if model.has_blanks]
    return [name for name in with_blanks if not models[name].obstacle or not has_found_any][:1]


def _by_unique_name(found: list[Candidate]) -> dict[str, Candidate]:
    models: dict[str, Candidate] = {}
    for model in found:
        name = model.name or "model"
        numbers = itertools.count(2)
        while name in models:
            name = f"{model.name}-{next(numbers)}"
        models[name] = model
    return models


def _hook(root: str, source: Origin | None, config_path: str | None) -> Iterator[str]:
    entry = templates.hook(source, config_path)
    path = os.path.relpath(os.path.join(root, HOOKS))
    if _create(path, f"repos:\n{entry}"):
        yield f"wrote  {path}"
    elif "id: onnx-export-gate" in project.read(root, HOOKS):
        yield f"kept   {path}, which already has the hook"
        return
    else:
        yield f"kept   {path}, which is already there. ADD this under its 'repos:'"
        yield from entry.splitlines()
    if not source:
        yield "         It runs the onnx-gate on PATH. Give --from to have pre-commit install the gate for everyone."
    elif source.is_local:
        yield f"         It installs the gate from {source.repository}. For other machines, set 'repo' to a URL."
    if source and origin.can_move(source.fixed_revision):
        yield f"         '{source.revision}' can move, and pre-commit will not follow it. Run: pre-commit autoupdate"


def _workflow(
    root: str, here: str, source: Origin | None, config_path: str | None, found: list[Candidate]
) -> Iterator[str]:
    folder = os.path.join(root, WORKFLOWS)
    name = _workflow_with_the_action(folder) or "onnx-gate.yml"
    path = os.path.relpath(os.path.join(folder, name))
    text = templates.workflow(
        source,
        config_path,
        branch=project.default_branch(root),
        python=project.python_version(root),
        install=project.install_commands(root, here, found or [templates.EXAMPLE]),
        lfs=project.uses_lfs(root),
    )
    if not _create(path, text):
        yield f"kept   {path}, which is already there"
        return
    yield f"wrote  {path}"
    if not (source and source.slug):
        yield f"         FILL IN the GitHub repository that hosts the gate, in place of {templates.ACTION_TO_FILL_IN}."


def _workflow_with_the_action(folder: str) -> str | None:
    if not os.path.isdir(folder):
        return None
    for name in sorted(os.listdir(folder)):
        if "onnx-export-gate@" in project.read(folder, name):
            return name
    return None


def _create(path: str, text: str) -> bool:
    """False where something of that name is already there."""
    if os.path.lexists(path):
        return False
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise GateError(f"cannot write {path}: {error.strerror}.") from None
    return True
