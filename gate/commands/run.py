"""`onnx-gate run`: a config of one `command`, made from flags."""

import argparse
import itertools
import os
import re

from gate.commands import check, compare, next_steps, reports
from gate.errors import GateError
from gate.model.plan import Plan
from gate.model.result import Report
from gate.run import schedule

PYTHON = re.compile(r"python[\d.]*( -\w+)*$")
SCRIPT = re.compile(r"([^/\\=]+?)\.(py|ipynb|sh)(::.*)?$")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "onnx-gate run [FLAGS] -- COMMAND..."
    parser.add_argument(
        "words",
        metavar="COMMAND",
        nargs=argparse.REMAINDER,
        help="run as it is, with no shell; {out} is a scratch folder",
    )
    configure_model(parser)
    check.configure_running(parser)


def configure_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", metavar="FILE:CALLABLE", help="builds the model that the files must match")
    compare.configure_judging(parser)
    parser.add_argument("--timeout", metavar="N", help="seconds for the command and its checks; default: 900")


def run(arguments: argparse.Namespace) -> int:
    return reports.conclude(lambda: _run(arguments), reports.destinations(arguments))


def _run(arguments: argparse.Namespace) -> Report:
    plan = plan_for(arguments)
    options = schedule.Options(out=arguments.out, python=check.python_flag(arguments.python))
    report = check.run_models(plan, plan.models, options, verbose=arguments.verbose, brief=arguments.brief)
    return next_steps.added(report, next_steps.flags_of(arguments))


def plan_for(arguments: argparse.Namespace) -> Plan:
    words = arguments.words
    if words[:1] == ["--"]:
        words = words[1:]
    if not words:
        raise GateError("there is no command to run. Give one as in: onnx-gate run -- python export.py")
    model = {"command": words, "source": arguments.source, "timeout": arguments.timeout}
    return compare.plan_of(_name(words), model | compare.judging_keys(arguments))


def _name(words: list[str]) -> str:
    """That of the script, the notebook or the module, or else of the program."""
    parts = [part for word in words for part in word.split()]  # a shell is given its line as one word
    for before, part in itertools.pairwise(["", *parts]):
        if before == "-m" and PYTHON.search(" ".join(parts[: parts.index("-m")])):
            return part
        if script := SCRIPT.search(part):
            return script[1]
    programs = [part for part in parts if not (os.path.basename(part) == "env" or "=" in part or part[0] == "-")]
    return os.path.basename(next(iter(programs), "")) or "command"
