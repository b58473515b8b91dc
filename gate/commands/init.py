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
    source = origin.named(arguments.origin) if arguments.origin else origin.installed()
    if arguments.origin and not source:
        raise GateError(f"--from must be a repository and a tag or commit, such as {templates.ACTION_TO_FILL_IN}.")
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
    print(f"\n{'Replace what is marked FILL IN, then' if has_blanks else 'Next'}:\n  onnx-gate check")
    if not (shutil.which("pre-commit") or shutil.which("pre-commit", path=os.path.dirname(sys.executable))):
        print("  pip install pre-commit")
    print("  pre-commit install")
    print("  Commit and push, then require the check 'onnx-gate' in the branch's protection rules.")
    return 0


def _config(path: str, found: list[Candidate], source: Origin | None) -> Iterator[str]:
    models: dict[str, Candidate] = {}
    for model in found or [templates.EXAMPLE]:
        names = itertools.chain([model.name or "model"], (f"{model.name}-{n}" for n in itertools.count(2)))
        models[next(name for name in names if name not in models)] = model
    # With none ready, one stays in with its blanks, so that `check` points at their lines.
    ready = [name for name, model in models.items() if not model.missing]
    blank = [name for name, model in models.items() if model.has_blanks]
    active = ready or [name for name in blank if not models[name].obstacle or not found][:1]
    if not _create(path, templates.config(models, active, source)):
        yield f"kept   {path}, which is already there"
        return
    yield f"wrote  {path}" + ("" if found else ", but found no .onnx file and nothing that builds a model")
    for name, model in sorted(models.items(), key=lambda entry: entry[0] not in active)[:MOST_LISTED]:
        todo = f": FILL IN {'; '.join(model.missing)}{'' if name in active else ', then uncomment it'}"
        yield f"         {name} ({model.source}){todo if model.missing else ''}"
    if len(models) > MOST_LISTED:
        yield f"         and {len(models) - MOST_LISTED:,} more"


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


def _workflow(
    root: str, here: str, source: Origin | None, config_path: str | None, found: list[Candidate]
) -> Iterator[str]:
    folder = os.path.join(root, WORKFLOWS)
    others = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    name = next((name for name in others if "onnx-export-gate@" in project.read(folder, name)), "onnx-gate.yml")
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
