"""Add the commands that lead from a failed op to a pass, as this user would type them."""

import argparse
import shlex
from dataclasses import replace

from gate.model.result import ModelResult, Op, Report

REPEATED_FLAGS = ("config", "python", "source", "samples", "rtol", "atol", "budget", "seed", "timeout")


def flags_of(arguments: argparse.Namespace) -> str:
    """What makes another command work on the same models, with a leading space."""
    words = [word for flag in REPEATED_FLAGS if getattr(arguments, flag, None) for word in _flag(arguments, flag)]
    words += [word for dim in getattr(arguments, "dim", ()) for word in ("--dim", dim)]
    if command := getattr(arguments, "words", None):
        words += command if command[0] == "--" else ["--", *command]
    return "".join(f" {shlex.quote(word)}" for word in words)


def added(report: Report, flags: str) -> Report:
    return replace(report, models=tuple(_with_commands(model, flags) for model in report.models))


def _flag(arguments: argparse.Namespace, name: str) -> tuple[str, str]:
    return f"--{name}", getattr(arguments, name)


def _with_commands(model: ModelResult, flags: str) -> ModelResult:
    """`fix` knows torch's exporters, and changes no file that a later step has made."""

    def with_commands(op: Op) -> Op:
        if op.status != "fail":
            return op
        commands = []
        if (model.exporter or (op.layer and "torch" in model.versions)) and not op.step:
            commands.append(f"For a verified fix, run `onnx-gate fix{flags}`.")
        if op.layer in ("translation", "runtime", "runtime-optimizer") and (op.nodes or not model.exported_at):
            commands.append(f"To go on meanwhile, run `onnx-gate accept --reason TEXT{flags}`.")
        return replace(op, next_step=" ".join(filter(None, (op.next_step, *commands))))

    return replace(model, ops=tuple(map(with_commands, model.ops)))
