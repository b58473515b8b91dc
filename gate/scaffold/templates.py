"""The texts of the config, the hook entry and the workflow."""

import json
import re
from collections.abc import Iterator, Sequence

from gate.config.document import scalar
from gate.scaffold.discover import Candidate
from gate.scaffold.origin import Origin
from gate.scaffold.shapes import Guess

ACTION_TO_FILL_IN = "org/onnx-export-gate@v1"
EXAMPLE = Candidate("model", "<file.py>:<function>", "torch", inputs={"x": Guess()}, obstacle="the source")
MORE = "# A model also takes `samples: data/*.npz`, `steps: [fp16]`, `tolerance: {atol: 1e-3}` and more."
MOST_LINES = 39
WORKFLOW = """\
name: ONNX export gate

on:
  pull_request:
  merge_group:
  push:
    branches: [{branch}] # pull requests start from this branch's cache, and are compared with its report

permissions:
  contents: read

concurrency:
  group: onnx-gate-${{{{ github.ref }}}}
  cancel-in-progress: ${{{{ github.event_name == 'pull_request' }}}}

jobs:
  onnx-gate:
    runs-on: {runner}
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false{lfs}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "{python}"{install}
      - id: gate
        uses: {action}{inputs}
      # Remove this step on Enterprise Server, which lacks this version of upload-artifact.
      - if: ${{{{ failure() && steps.gate.outputs.out }}}}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: onnx-gate
          path: ${{{{ steps.gate.outputs.out }}}}
"""


def quoted(text: str) -> str:
    """As it is, where YAML of any version reads it back as that text."""
    is_bare = re.fullmatch(r"[A-Za-z_/][\w./@-]*(:[\w./@-]+)*", text) and scalar(text) == text
    is_old_boolean = text.lower() in ("y", "n", "yes", "no", "on", "off")
    if is_bare and not is_old_boolean:
        return text
    return json.dumps(text, ensure_ascii=False)


def config(models: dict[str, Candidate], active: Sequence[str], origin: Origin | None) -> tuple[str, list[str]]:
    """The text, and the models that had room in it. Those that are not `active` are written as comments."""
    lines = [
        "# The models that onnx-gate checks. Paths start in this folder. Try it with: onnx-gate check",
        MORE,
        "models:",
    ]
    if origin and origin.slug and "github.com" in origin.repository:
        schema = f"https://raw.githubusercontent.com/{origin.slug}/{origin.revision}/gate/config/schema.json"
        lines.insert(0, f"# yaml-language-server: $schema={schema}")
    written: list[str] = []
    for name in sorted(models, key=lambda each: each not in active):
        entry = list(_entry(name, models[name], is_active=name in active))
        if written and len(lines) + len(entry) > MOST_LINES:
            break
        lines += entry
        written.append(name)
    return "\n".join(lines) + "\n", written


def _entry(name: str, model: Candidate, *, is_active: bool) -> Iterator[str]:
    if model.missing:
        yield f"  # FILL IN {'; '.join(model.missing)}{'' if is_active else ', then uncomment'}."
    yield from (f"  {'' if is_active else '# '}{line}" for line in _model(name, model))


def _model(name: str, model: Candidate) -> Iterator[str]:
    yield f"{quoted(name)}:"
    if model.command:
        yield f"  command: {quoted(model.command)}"
        if model.exported:
            yield f"  exported: {quoted(model.exported)}  # must behave as the file that the command makes now"
        if model.reference:
            yield f"  # source: {quoted(model.reference)}  # if this is the model that you run, the file must match it"
        return
    yield f"  source: {quoted(model.source)}"
    if model.source.lower().endswith(".onnx"):
        yield "  # Checked on its own. To catch a stale file, name its builder here and the file as `exported`."
    if model.arguments:
        yield f"  args: {{{', '.join(f'{quoted(name)}: <value>' for name in model.arguments)}}}"
    if model.needs_samples:
        yield "  samples: <file.py>:<function>  # returns a DataFrame, or a dict of arrays"
    if model.inputs:
        yield "  inputs:"
    for input_name, guess in model.inputs.items():
        yield f"    {quoted(input_name)}: {_input(guess)}"


def _input(guess: Guess) -> str:
    keys = f"shape: [{', '.join(map(str, guess.shape))}]"
    if guess.vocabulary:
        keys += f", dtype: int64, range: [0, {guess.vocabulary - 1}]"
    elif guess.dtype:
        keys += f", dtype: {guess.dtype}"
    if guess.basis:
        return f"{{{keys}}}  # guessed from {guess.basis}; a name is a dynamic axis"
    return f"{{{keys}}}  # add dtype unless float32"


def hook(origin: Origin | None, config_path: str | None) -> str:
    """An item of `repos`. With no repository to install from, it runs the onnx-gate that is on PATH."""
    if origin:
        lines = [f"repo: {quoted(origin.repository)}", f"rev: {quoted(origin.fixed_revision)}", "hooks:"]
        settings = []
    else:
        lines = ["repo: local", "hooks:"]
        settings = ["name: ONNX export gate", "entry: onnx-gate check --brief", "language: system", "always_run: true"]
        settings += ["pass_filenames: false", "stages: [pre-commit, pre-merge-commit, pre-push, manual]"]
    if config_path:
        settings.append(f"args: [--config, {quoted(config_path)}]")
    return "  - " + "\n    ".join([*lines, "  - id: onnx-export-gate", *(f"    {line}" for line in settings)]) + "\n"


def workflow(
    origin: Origin | None, config_path: str | None, *, branch: str, python: str, install: Sequence[str], lfs: bool
) -> str:
    parts = {"lfs": "", "install": "", "inputs": "", "runner": "ubuntu-latest"}
    if tuple(map(int, python.split("."))) < (3, 10):
        parts["runner"] = "ubuntu-24.04 # on later images, setup-python has nothing before 3.10"
    parts["action"] = f"{ACTION_TO_FILL_IN} # FILL IN the repository that hosts the gate"
    if origin and origin.slug:
        parts["action"] = f"{origin.slug}@{origin.revision}"
    if lfs:
        parts["lfs"] = "\n          lfs: true"
    if install:
        commands = "".join(f"\n          {command}" for command in install)
        parts["install"] = f"\n      - name: Install what the models need\n        run: |{commands}"
    if config_path:
        parts["inputs"] = f"\n        with:\n          config: {quoted(config_path)}"
    return WORKFLOW.format(branch=quoted(branch), python=python, **parts)
