"""Every key of the config, once: the parser, the JSON Schema and the docs' tables come from here."""

import posixpath
import re
import shlex
from collections import Counter
from dataclasses import replace
from typing import Any, get_args

from gate.config import limits, tensors
from gate.config.document import BACKSLASH_HINT, Node
from gate.config.kinds import (
    ANYTHING,
    BOOLEAN,
    UNREAD,
    Kind,
    choice,
    list_of,
    map_of,
    nullable,
    number,
    record,
    refuse,
    text,
)
from gate.config.kinds import with_shorthand as short
from gate.model import plan, sample_files
from gate.worker import registry

Keys = dict[str, tuple[Kind, str]]
UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
SHELL_OPERATORS = frozenset({"&&", "||", "|", ";", ">", ">>", "<", "2>&1"})
PLAIN_STEPS = ("fp16", "int8", "optimize", "int8-static")


def _path(word: str) -> str:
    if re.search("[\0-\x1f\x85\u2028\u2029]", word):  # "models\net.py" holds a line break
        raise ValueError("a path", BACKSLASH_HINT)
    return word.replace("\\", "/")


def _reference(wanted: str, *endings: str) -> Kind:
    def convert(word: str) -> str:
        path = _path(word)
        if not (path.lower().endswith(endings) or plan.is_callable(path)):
            raise ValueError(wanted)
        return path

    return text(convert)


def _either(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}"


def _source() -> tuple[Kind, str]:
    formats = registry.saved_formats()
    callables = ["file.py:callable", "package.module:callable"]
    wanted = _either(callables + [saved.in_errors for saved in formats])
    documented = _either([f"`{form}`" for form in callables] + [saved.in_docs for saved in formats])
    return _reference(wanted, *(saved.ending for saved in formats)), f"The original: {documented}."


SAMPLE_FILES = ".npz, .npy, .pt, .safetensors, .csv or .parquet files or of test_data_set_N folders"


def _samples(word: str) -> str:
    path = _path(word)
    if advice := sample_files.for_media([path], path):
        raise ValueError("files of arrays, or file.py:callable", f" These are {advice}.")
    suffix = posixpath.splitext(path.rstrip("/"))[1].lower()
    is_readable = suffix in ("", ".npz", ".npy", *registry.SAMPLE_READERS) or path.endswith(("/", "*"))
    if not (is_readable or "test_data_set_" in path or plan.is_callable(path)):
        raise ValueError(f"a glob or a folder of {SAMPLE_FILES}, or file.py:callable")
    return path


def _command(node: Node, path: str) -> tuple[str, ...]:
    if isinstance(node.value, list):
        words = [item.text for item in node.value]
        if not words or not words[0] or any(word is None or "\0" in word for word in words):
            raise refuse(node, path, "a program and its arguments, each of them text", ' Quote "{out}" in a list.')
        return tuple(words)
    split: tuple[str, ...] = text(_words).parse(node, path)
    return split


def _words(line: str) -> tuple[str, ...]:
    try:
        words = shlex.split(line.replace("\xa0", " "))  # as when it was pasted from a web page
    except ValueError as error:
        raise ValueError("a command line", f" {error}.") from None
    if not words[0] or "\0" in line:
        raise ValueError("a command line")
    if blanks := [word for word in words if re.fullmatch(r"<[\w-]+>", word)]:
        raise ValueError("a command line with no blanks", f" Fill in {', '.join(blanks)}.")
    if SHELL_OPERATORS.intersection(shlex.split(line, posix=False)):
        raise ValueError("one command, as it runs with no shell", " Put several in a script, or in: sh -c '...'")
    return tuple(words)


def _exporter() -> tuple[Kind, str]:
    frameworks = [framework for framework in registry.FRAMEWORKS if framework.exporters]
    names = [name for framework in frameworks for name in framework.exporters]
    documented = [
        f"For {framework.name}. Default `{framework.exporters[0]}`, where the installed version has it."
        for framework in frameworks
    ]
    return choice(*names), " ".join(documented)


def _size(word: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?(?:e\d)?) *([kmg]i?)?b?", word.lower())
    if not match:
        raise ValueError("a size such as 50MB or 2GiB")
    return int(float(match[1]) * UNITS[match[2] or ""])


def _export(**keys: Any) -> plan.Export:
    if "call" in keys and len(keys) > 1:
        others = ", ".join(key for key in keys if key != "call")
        raise ValueError(f"'call' stands alone, as your function does the export. Remove {others}, or set it to null.")
    return plan.Export(**keys)


def _tolerance(**keys: Any) -> plan.Tolerance:
    halves = {key: keys.pop(key) for key in ("rtol", "atol") if key in keys}
    outputs = keys.pop("outputs", {})
    keys["masks"] = {name: entry.pop("mask") for name, entry in outputs.items() if "mask" in entry}
    bounded = {name: entry for name, entry in outputs.items() if entry or name not in keys["masks"]}
    keys["outputs"] = {name: plan.Bound(**entry) for name, entry in bounded.items()}
    if not halves:
        return plan.Tolerance(None, **keys)
    return plan.Tolerance(plan.Bound(**halves), **keys)


def _metric(**keys: Any) -> plan.Metric:
    if ("name" in keys) == ("call" in keys):
        raise ValueError("a metric has either 'name' (top1 or cosine) or 'call'.")
    if "call" in keys and "output" in keys:
        raise ValueError("'call' is given every output. Remove 'output'.")
    if "name" in keys and keys["min"] > 1:
        raise ValueError(f"{keys['name']} is at most 1, so it can never reach a 'min' of {keys['min']:g}.")
    return plan.Metric(**keys)


def _step(**keys: Any) -> plan.Step:
    names = [key for key in (*PLAIN_STEPS, "opset", "call") if key in keys]
    if "name" in keys:
        names.append(keys.pop("name"))
    if len(names) != 1:
        raise ValueError(
            "a step is exactly one of fp16, int8, int8-static, optimize, {opset: N} and {call: file.py:fn}."
        )
    name = names[0]
    if name in PLAIN_STEPS:
        return plan.Step(name, name, **{**keys.pop(name, {}), **keys})
    return plan.Step(name, name, **keys)


def _steps(node: Any, path: str) -> tuple[plan.Step, ...]:
    """A step that is repeated gets a number: fp16, fp16-2."""
    steps = []
    seen: Counter[str] = Counter()
    for step in STEPS.parse(node, path):
        seen[step.name] += 1
        if seen[step.name] > 1:
            step = replace(step, id=f"{step.name}-{seen[step.name]}")
        steps.append(step)
    return tuple(steps)


def _runtime(name: str, **keys: Any) -> plan.Runtime:
    qualifiers = [keys[key] for key in ("environment", "provider") if key in keys and keys[key] != name]
    default_id = "-".join([name, *qualifiers])
    return plan.Runtime(name, **{"id": default_id, **keys})


def _environment(**keys: Any) -> plan.Environment:
    if not keys:
        raise ValueError("give 'python', 'requirements', or both.")
    return plan.Environment(**keys)


TEXT, PATH, OPTIONS = text(), text(_path), map_of(ANYTHING)
PYTHON = text(_path, {"type": ["string", "number"]})
CALLABLE = _reference("file.py:callable or package.module:callable")
OPSET = number(1, 1000, whole=True)
RUNTIME_NAME = choice(*(kind.name for kind in registry.RUNTIMES))

INPUT: Keys = {
    "shape": (tensors.SHAPE, "Sizes; an identifier is a dynamic axis. `1x3x224x224` works too."),
    "dtype": (tensors.DTYPE, "Default `float32`. May be `string`."),
    "range": (list_of(number(), 2, 2), "Inclusive bounds. Default: [by its use](search.md#the-domain)."),
    "values": (list_of(UNREAD, 1), "Elements to draw from."),
    "value": (UNREAD, "The whole tensor, or one element to fill it with."),
    "padding": (choice("right", "left", "both"), "Makes it a mask of sequences, padded on that side."),
}
EXPORT: Keys = {
    "exporter": _exporter(),
    "opset": (OPSET, "The opset that the file must have."),
    "options": (OPTIONS, "Passed to the exporter as they are."),
    "call": (CALLABLE, "Your own `fn(model, sample, path)`: writes `path`, or returns a path or a `ModelProto`."),
}
BOUND: Keys = {
    "rtol": (number(0), "Relative tolerance, as in `numpy.allclose`; 0 if only `atol` is set."),
    "atol": (number(0), "Absolute tolerance; 0 if only `rtol` is set."),
}
OUTPUT_BOUND: Keys = {**BOUND, "mask": (TEXT, "An input: the output is compared only where that is not 0.")}
METRIC: Keys = {
    "name": (choice("top1", "cosine"), "Agreement of the best class, or cosine similarity, with the original's."),
    "output": (TEXT, "Which output. Default: each."),
    "call": (CALLABLE, "Your own `fn(got, want, sample)`, from three dicts of arrays to a number."),
    "min": (number(), "What the mean over the samples must reach."),
}
TOLERANCE: Keys = {
    **BOUND,
    "outputs": (map_of(record(OUTPUT_BOUND, dict)), "Output name to its own `rtol`, `atol` and `mask`."),
    "ops": (map_of(record(BOUND, plan.Bound)), "Node type or source op, or a glob on them, to `rtol` and `atol`."),
    "budget": (choice("fp16", "int8"), "Judge with that step's budget, for a file that is lossy on purpose."),
    "metrics": (list_of(record(METRIC, _metric, ["min"])), "Floors on task metrics. See [lossy files](lossy.md)."),
}
STEP_SETTINGS: Keys = {
    "options": (OPTIONS, "Passed to the converter as they are."),
    "tolerance": (record(TOLERANCE, _tolerance), "For this step alone."),
}
STEP: Keys = {
    "name": (choice(*PLAIN_STEPS), "Which built-in step."),
    **{name: (record(STEP_SETTINGS, dict), f"The same as `name: {name}`, settings inside.") for name in PLAIN_STEPS},
    "opset": (OPSET, "Convert to this opset."),
    "call": (CALLABLE, "Your own function from `ModelProto` to `ModelProto`."),
    **STEP_SETTINGS,
}
STEPS = list_of(short(record(STEP, _step), "name", choice(*PLAIN_STEPS)), 0, 32)
RUNTIME: Keys = {
    "name": (RUNTIME_NAME, _either([f"`{kind.name}`" for kind in registry.RUNTIMES]) + "."),
    "id": (TEXT, "Its label in reports. Default: name, environment and provider, joined."),
    "environment": (TEXT, "A name from `environments`."),
    "provider": (TEXT, "onnxruntime's execution provider, or OpenVINO's device. Default: the CPU."),
    "options": (OPTIONS, "The provider's or device's, passed to it as they are."),
    "libraries": (list_of(PATH), "Of custom ops: each a path, or a `package:function` that returns one."),
}
KNOWN_FAILURE: Keys = {
    "op": (TEXT, "A glob on a node's type, or on a source's op or name. Or the op's title, as a report has it."),
    "at": (PATH, "Only in this file, or on this line, as in `net.py:17`."),
    "code": (TEXT, "Only on a line with this text, wherever it moves."),
    "reason": (TEXT, "Why it is accepted, such as a link to the upstream report."),
    "runtime": (TEXT, "Only in the runtime with this id or name."),
    "when": (map_of(list_of(ANYTHING, 1)), "Only in variants where these `matrix` keys have one of these values."),
    "max_error": (number(0), "Only for values that differ by no more than this."),
}
APP: Keys = {
    "original": (CALLABLE, "Your Python path: `fn(case)`, from a case to arrays, numbers or text, also nested."),
    "shipped": (CALLABLE, "Your ONNX path: `fn(case)`, or `fn(case, model)` to be given the path of the file."),
    "cases": (PATH, "A glob, whose paths are passed as they are, or a `file.py:callable` that returns them."),
}
POLICY: Keys = {
    "allow_ops": (list_of(TEXT), "Globs; any other node type fails."),
    "deny_ops": (list_of(TEXT), "Globs on node types that fail."),
    "max_opset": (OPSET, "The highest opset allowed."),
    "max_size": (text(_size, {"type": ["integer", "string"]}), "Bytes, or `50MB`, `2GiB`; external data counts."),
    "min_coverage": (number(0, 1), "The least share of nodes that must be judged."),
    "stable_interface": (BOOLEAN, "`true` fails a [breaking change](baseline.md) against `--baseline`."),
}
MODEL: Keys = {
    "source": _source(),
    "command": (
        Kind(_command, {"type": ["string", "array"], "items": {"type": ["string", "number", "boolean"]}}),
        "Your own export command, in place of `export`: a string or a list, with no shell.",
    ),
    "files": (
        Kind(UNREAD.parse, {"type": "object", "additionalProperties": {"$ref": "#/definitions/file"}}),
        "For a command: a file's stem, or a glob on it, to [keys for that file alone](command.md#one-file).",
    ),
    "args": (OPTIONS, "Keyword arguments for that callable."),
    "adapter": (CALLABLE, "Brings a framework of your own: `file.py:name`, called with what `source` returns."),
    "inputs": (map_of(short(record(INPUT, tensors.build_input), "shape", tensors.SHAPE)), "Name to input."),
    "constants": (OPTIONS, "For torch: the arguments of `forward` that are no tensors, by name or dotted place."),
    "dims": (
        map_of(list_of(number(0, tensors.LARGEST_SIZE, whole=True), 1, limits.SIZES_PER_AXIS)),
        "Dynamic axis to sizes. Lists advance together and shorter ones cycle; the first sizes are used to export.",
    ),
    "samples": (
        text(_samples),
        "Real data: a glob or a folder of [files](#samples), or `file.py:callable`.",
    ),
    "app": (
        record(APP, plan.App, list(APP)),
        "The code around the model, to [compare on your own cases](app.md) with and without ONNX.",
    ),
    "outputs": (list_of(nullable(TEXT), 1), "Names for the original's outputs; `null` drops one."),
    "export": (record(EXPORT, _export), "How to export."),
    "exported": (PATH, "An existing `.onnx` to judge instead of exporting. Beside a command, its committed twin."),
    "steps": (Kind(_steps, STEPS.schema), "ONNX-to-ONNX conversions, each judged against the file before it."),
    "runtimes": (
        list_of(short(record(RUNTIME, _runtime, ["name"]), "name", RUNTIME_NAME), 1),
        "Who must run the result. Default `[onnxruntime]`.",
    ),
    "environment": (TEXT, "A name from `environments`, for the source."),
    "tolerance": (record(TOLERANCE, _tolerance), "Left out: automatic."),
    "known_failures": (
        list_of(record(KNOWN_FAILURE, plan.KnownFailure, ["op", "reason"])),
        "Failed ops to accept. An entry that matches no failure fails.",
    ),
    "policy": (record(POLICY, plan.Policy), "Rules for the final file."),
    "matrix": (map_of(list_of(ANYTHING, 1)), "Dotted key to values: one model for each combination."),
    "watch": (list_of(PATH), "More globs whose files affect this model."),
    "cache": (BOOLEAN, "`false` runs it every time."),
    "search": (choice(*get_args(plan.Search)), "How hard to look for an input that breaks it. Default `quick`."),
    "seed": (number(0, 2**32 - 1, whole=True), "For building, generated inputs and random ops. Default 0."),
    "timeout": (number(0.001, 10**6), "Seconds for the whole model, once its process has started. Default 900."),
}
BESIDE_A_COMMAND: Keys = {
    "inputs": (map_of(short(record(INPUT, tensors.build_partial_input), "shape", tensors.SHAPE)), MODEL["inputs"][1])
}
FOR_THE_WHOLE_COMMAND = ("command", "files", "export", "matrix", "cache", "timeout")
FILE: Keys = {
    "skip": (TEXT, "Why this file gets no verdict."),
    **{key: entry for key, entry in (MODEL | BESIDE_A_COMMAND).items() if key not in FOR_THE_WHOLE_COMMAND},
}
ENVIRONMENT: Keys = {
    "python": (PYTHON, "A version such as `3.10`, or an interpreter's path."),
    "requirements": (list_of(TEXT), "Installed into a private environment, built once and reused."),
}
ANY_MODEL = record(MODEL, dict)
TOP: Keys = {
    "version": (number(1, 1, whole=True), "The config format, 1. Optional."),
    "python": (PYTHON, "The interpreter that has the frameworks. Found if left out."),
    "environments": (map_of(record(ENVIRONMENT, _environment)), "Name to environment."),
    "defaults": (Kind(UNREAD.parse, ANY_MODEL.schema), "Any model key. Mappings merge, lists replace."),
    "models": (Kind(UNREAD.parse, map_of(ANY_MODEL).schema), "Name to model."),
}
CONFIG = record(TOP, dict, ["models"])
