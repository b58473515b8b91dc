"""`onnx-gate run`: a config of one `command`, made from flags."""

import argparse
import os

from gate.commands import check, compare, reports
from gate.errors import GateError
from gate.model.result import Report
from gate.run import schedule


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "onnx-gate run [FLAGS] -- COMMAND..."
    parser.add_argument(
        "words",
        metavar="COMMAND",
        nargs=argparse.REMAINDER,
        help="run as it is, with no shell; {out} is a scratch folder",
    )
    compare.configure_judging(parser)
    parser.add_argument("--timeout", metavar="N", help="seconds for the command and its checks; default: 900")
    check.configure_running(parser)


def run(arguments: argparse.Namespace) -> int:
    return reports.conclude(lambda: _run(arguments), reports.destinations(arguments))


def _run(arguments: argparse.Namespace) -> Report:
    words = arguments.words
    if words[:1] == ["--"]:
        words = words[1:]
    if not words:
        raise GateError("there is no command to run. Give one as in: onnx-gate run -- python export.py")
    model = {"command": words, "timeout": arguments.timeout, **compare.judging_keys(arguments)}
    plan = compare.plan_of(_name(words), model)
    options = schedule.Options(out=arguments.out, python=check.python_flag(arguments.python))
    return check.run_models(plan, plan.models, options, verbose=arguments.verbose, brief=arguments.brief)


def _name(words: list[str]) -> str:
    """That of the script, or else of the program."""
    script = next((word for word in words if word.endswith(".py")), words[0])
    return os.path.basename(script).removesuffix(".py").strip() or "command"
