"""Find the config, read it, and report all of its problems at once."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gate.config import document, keys, kinds, limits, variants
from gate.config.document import Invalid, Node, Problem
from gate.errors import GateError, suggest
from gate.model.plan import FileEntry, KnownFailure, Model, Plan
from gate.model.sample_size import check_sample_size
from gate.worker.protocol import LIVE_MODEL

NAMES = ("onnx-gate.yaml", "onnx-gate.yml")
MODEL = kinds.record(keys.MODEL, dict, ["source"])
WITH_AN_EXAMPLE = kinds.record({**keys.MODEL, **keys.BESIDE_A_COMMAND}, dict)
FILE = kinds.record(keys.FILE, dict)
NOT_INHERITED_BY_A_COMMAND = ("source", "args", "constants", "export", "exported", "inputs")
OF_A_SOURCE = ("args", "constants")


def find(start: str) -> str:
    """The nearest config in `start` or above it, within the git repository."""
    folder = os.path.abspath(start)
    while True:
        found = [path for name in NAMES if os.path.isfile(path := os.path.join(folder, name))]
        if len(found) > 1:
            raise GateError(f"{folder} has both {' and '.join(NAMES)}. Remove one, or choose with --config.")
        if found:
            return found[0]
        if os.path.exists(os.path.join(folder, ".git")) or os.path.dirname(folder) == folder:
            raise GateError(f"no {NAMES[0]} in {os.path.abspath(start)} or above it. Write one with: onnx-gate init")
        folder = os.path.dirname(folder)


def load(path: str) -> Plan:
    try:
        with open(path, "rb") as file:
            data = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise GateError(f"cannot read the config {path}: {error.strerror}.") from None
    return parse(data, path)


def parse(data: bytes, path: str) -> Plan:
    problems: list[Problem] = []
    try:
        if len(data) > limits.CONFIG_BYTES:
            raise Invalid((1, f"the config is larger than the limit of {limits.CONFIG_BYTES:,} bytes."))
        root, problems = document.read(data)
        if isinstance(root.value, dict):  # x- keys only hold anchors
            root = replace(root, value={key: node for key, node in root.value.items() if not key.startswith("x-")})
        models = tuple(_models(root, problems))
        top = keys.CONFIG.parse(root, "")
        if not problems:
            folder = os.path.dirname(os.path.abspath(path))
            return Plan(folder, models, top.get("python"), top.get("environments", {}))
    except Invalid as invalid:
        problems += invalid.problems
    raise GateError(listed(problems, path))


def listed(problems: list[Problem], path: str) -> str:
    with contextlib.suppress(ValueError):  # another drive
        path = min(path, os.path.relpath(path), key=len)
    lines = [f"{path}:{line}: {message}" for line, message in sorted(set(problems))]
    if len(lines) > kinds.MOST_PROBLEMS:
        lines[kinds.MOST_PROBLEMS :] = ["and more."]
    return "\n".join(lines)


def _section(root: Node, key: str, problems: list[Problem]) -> Node:
    """An empty mapping on line 0 stands for one that is missing or malformed."""
    node = root.as_mapping().get(key)
    if node is not None and isinstance(node.value, dict):
        return node
    if node is not None and node.value is not None:
        problems += kinds.refuse(node, key, "a mapping").problems
    return Node({}, 0)


def _models(root: Node, problems: list[Problem]) -> Iterator[Model]:
    defaults = _section(root, "defaults", problems)
    models = _section(root, "models", problems)
    environments = list(_section(root, "environments", problems).value)
    if models.line and not models.value:
        problems.append((models.line, "'models' is empty, and a gate that checks nothing cannot pass."))
    names: set[str] = set()
    told: set[Problem] = set()
    for variant in variants.of(defaults, models, problems):
        if variant.name in names:
            problems.append((variant.own.line, f"two models are named '{variant.name}'."))
        names.add(variant.name)
        try:
            yield _model(variant, environments)
        except Invalid as invalid:
            for line, message in invalid.problems:
                # A mistake in `defaults` or under an anchor is told once, not for each model that has it.
                if (problem := (line, message.replace(variant.path, "", 1))) not in told:
                    told.add(problem)
                    problems.append((line, message))
        if len(problems) > kinds.MOST_PROBLEMS:
            return


def _model(variant: variants.Variant, environments: list[str]) -> Model:
    node = _own_and_inherited(variant)
    is_command = "command" in node.value and node.value["command"].value is not None
    is_live = "source" in node.value and node.value["source"].value == LIVE_MODEL
    parsed = (WITH_AN_EXAMPLE if is_command or is_live else MODEL).parse(node, variant.path)
    entries = parsed.pop("files", None)
    model = _checked(variant, parsed, node, variant.own, variant.path, environments)
    if entries is None:
        return model
    if not isinstance(entries.value, dict):
        raise kinds.refuse(entries, f"{variant.path}.files", "a mapping from a file's stem to its keys")
    shared = replace(node, value={key: each for key, each in node.value.items() if key in keys.FILE})
    files = []
    for pattern, own in entries.value.items():
        path = f"{variant.path}.files.{pattern}"
        _require_keys_of_a_file(own, path)
        merged = variants.merge(shared, own)
        keys_of_file = {key: parsed[key] for key in ("command", "cache", "timeout") if key in parsed}
        for_file = _checked(variant, keys_of_file | FILE.parse(merged, path), merged, own, path, environments)
        files.append(FileEntry(pattern, tuple(own.value), for_file))
    return replace(model, files=tuple(files))


def _require_keys_of_a_file(entry: Node, path: str) -> None:
    if not isinstance(entry.value, dict):
        raise kinds.refuse(entry, path, "a mapping, such as {skip: only for profiling}")
    for key, node in entry.value.items():
        if key in keys.FOR_THE_WHOLE_COMMAND:
            raise Invalid((node.line, f"{path}.{key}: that is for the command as a whole. Move it out of 'files'."))


def _checked(
    variant: variants.Variant, parsed: dict[str, Any], node: Node, own: Node, path: str, environments: list[str]
) -> Model:
    """`node` has all keys, and `own` those that were written at `path`."""
    model = Model(variant.name, base=variant.base if variant.choice else None, **parsed)
    if found := list(_conflicts(model, own, environments, variant.choice)):
        raise Invalid(*((node.value.get(key, node).line, f"{path}.{key}: {text}") for key, text in found))
    return replace(model, known_failures=tuple(_applicable(model.known_failures, variant.choice)))


def _own_and_inherited(variant: variants.Variant) -> Node:
    """What `defaults` says of sources is not meant for a command, nor its `command` for a source."""
    node = variant.node
    present = {key: each for key, each in node.value.items() if each.value is not None}
    own = {*variant.own.value, *(key.partition(".")[0] for key in variant.choice)} & present.keys()
    if "command" in own or ("command" in present and "source" not in own):
        ignored = [key for key in NOT_INHERITED_BY_A_COMMAND if key not in own]
        clashing, message = "export", "the command's own call of the exporter says that. Remove this key, or 'command'."
    else:
        ignored = ["command", "files"]
        clashing, message = "files", "that is for the files of a 'command'. Remove this key, or add one."
    if clashing in own:
        raise Invalid((present[clashing].line, f"{variant.path}.{clashing}: {message}"))
    return replace(node, value={key: each for key, each in node.value.items() if key not in ignored})


def _applicable(entries: tuple[KnownFailure, ...], choice: variants.Choice) -> Iterator[KnownFailure]:
    for entry in entries:
        chosen = {key: choice[key].plain() for key in entry.when}
        if all(chosen[key] in values or chosen[key] == list(values) for key, values in entry.when.items()):
            yield replace(entry, when={})


def _conflicts(model: Model, own: Node, environments: list[str], choice: variants.Choice) -> Iterator[tuple[str, str]]:
    """What is wrong between keys that are each well formed, as (key, message)."""
    used = [("environment", model.environment), *(("runtimes", runtime.environment) for runtime in model.runtimes)]
    for key, name in used:
        if name and name not in environments:
            yield key, f"'{name}' is not in 'environments'.{suggest(name, environments)}"
    ids = [runtime.id for runtime in model.runtimes]
    if len(set(ids)) < len(ids):
        yield "runtimes", "two runtimes have the same id. Give each its own 'id'."
    for entry in model.known_failures:
        if entry.runtime and entry.runtime not in {*ids, *(runtime.name for runtime in model.runtimes)}:
            yield "known_failures", f"'{entry.runtime}' is not one of this model's runtimes: {', '.join(ids)}."
        for key in entry.when.keys() - choice.keys():
            yield "known_failures", f"'{key}' under 'when' is not a key of 'matrix'.{suggest(key, choice)}"
    axes = {axis for spec in model.inputs.values() for axis in spec.shape if isinstance(axis, str)}
    own_dims = own.value.get("dims", Node({}, 0)).as_mapping()  # those from `defaults` need not fit every model
    for axis in model.dims:
        if model.inputs and not (model.command or model.source == LIVE_MODEL) and axis not in axes and axis in own_dims:
            yield "dims", f"no input has an axis named '{axis}'.{suggest(axis, axes)}"
    for key in OF_A_SOURCE if model.command and not model.source else ():
        if key in own.value and getattr(model, key):
            yield key, "that is for a 'source'. Remove this key, or 'command', or add a source."
    if model.exported and model.export.call:
        yield "exported", "set either 'exported' or 'export.call'."
    for name in model.constants.keys() & model.inputs.keys():
        yield "constants", f"'{name}' is under 'inputs' too. It is either a tensor or a constant."
    kept = [name for name in model.outputs or () if name]
    if model.outputs and (not kept or len(set(kept)) < len(kept)):
        yield "outputs", "keep at least one output, and give each its own name."
    try:
        _check_generated_samples(model)
    except ValueError as error:
        yield "inputs", str(error)


def _check_generated_samples(model: Model) -> None:
    """Raises ValueError where one would be too large."""
    if model.samples and not model.dims:  # none is generated
        return
    for turn in range(max(map(len, model.dims.values()), default=1)):
        sizes = {axis: choices[turn % len(choices)] for axis, choices in model.dims.items()}
        check_sample_size(model.inputs, sizes)
