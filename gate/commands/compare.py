"""`onnx-gate compare`: a config of one model, made from flags."""

import argparse
import json
import os
import re
from typing import Any, get_args

from gate.commands import check, reports
from gate.config import load
from gate.errors import GateError
from gate.model.plan import Budget, Plan
from gate.model.result import Report
from gate.run import schedule


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("original", metavar="A.onnx", help="the reference, run in onnxruntime without optimizations")
    parser.add_argument("converted", metavar="B.onnx", help="the file to judge")
    configure_judging(parser)
    check.configure_running(parser)


def configure_judging(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--samples", metavar="GLOB", help="real inputs, as under the key `samples`")
    parser.add_argument("--dim", metavar="AXIS=N,N", action="append", default=[], help="sizes of a dynamic axis")
    parser.add_argument("--rtol", help="for the outputs; default: automatic")
    parser.add_argument("--atol", help="for the outputs; default: automatic")
    parser.add_argument("--budget", choices=get_args(Budget), help="the file to judge is lossy on purpose")
    parser.add_argument("--seed", help="for generated inputs")


def run(arguments: argparse.Namespace) -> int:
    return reports.conclude(lambda: _compare(arguments), reports.destinations(arguments))


def _compare(arguments: argparse.Namespace) -> Report:
    for path in (arguments.original, arguments.converted):
        if not os.path.isfile(path):
            raise GateError(f"there is no file {path}.")
    model = {"source": arguments.original, "exported": arguments.converted, **judging_keys(arguments)}
    plan = plan_of(os.path.basename(arguments.converted), model)
    options = schedule.Options(out=arguments.out, python=check.python_flag(arguments.python))
    return check.run_models(plan, plan.models, options, verbose=arguments.verbose, brief=arguments.brief)


def has_judging_flags(arguments: argparse.Namespace) -> bool:
    return any(getattr(arguments, flag) for flag in ("samples", "dim", "rtol", "atol", "budget", "seed"))


def judging_keys(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "samples": arguments.samples,
        "dims": dict(map(_axis_and_sizes, arguments.dim)),
        "tolerance": {"rtol": arguments.rtol, "atol": arguments.atol, "budget": arguments.budget},
        "seed": arguments.seed,
        "search": arguments.search,
    }


def _axis_and_sizes(flag: str) -> tuple[str, list[str]]:
    axis, _, sizes = flag.partition("=")
    return axis, sizes.split(",")


def plan_of(name: str, model: dict[str, Any]) -> Plan:
    """The config's parser checks the flags. Its errors lose their file and line, which the user never wrote."""
    config = json.dumps({"models": {name: model}}, ensure_ascii=False)
    try:
        return load.parse(config.encode(errors="replace"), "flags")
    except GateError as error:
        location = rf"(?m)^flags:1: (models\.{re.escape(name)}\.)?"
        raise GateError(re.sub(location, "", str(error))) from None
