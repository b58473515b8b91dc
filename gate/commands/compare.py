"""`onnx-gate compare`: a config of one model, made from flags."""

import argparse
import json
import os
import re
from typing import Any

from gate.commands import check, reports
from gate.config import load
from gate.errors import GateError
from gate.model.result import Report
from gate.run import schedule


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("original", metavar="A.onnx", help="the reference, run in onnxruntime without optimizations")
    parser.add_argument("converted", metavar="B.onnx", help="the file to judge")
    parser.add_argument("--samples", metavar="GLOB", help=".npz files, instead of generated inputs")
    parser.add_argument("--dim", metavar="AXIS=N,N", action="append", default=[], help="sizes of a dynamic axis")
    parser.add_argument("--rtol", help="for the outputs; default: automatic")
    parser.add_argument("--atol", help="for the outputs; default: automatic")
    parser.add_argument("--budget", choices=("fp16", "int8"), help="B is lossy on purpose")
    parser.add_argument("--seed", help="for generated inputs")
    check.configure_running(parser)


def run(arguments: argparse.Namespace) -> int:
    def produce() -> Report:
        for path in (arguments.original, arguments.converted):
            if not os.path.isfile(path):
                raise GateError(f"there is no file {path}.")
        model: dict[str, Any] = {
            "source": arguments.original,
            "exported": arguments.converted,
            "samples": arguments.samples,
            "dims": {axis: sizes.split(",") for axis, _, sizes in (dim.partition("=") for dim in arguments.dim)},
            "tolerance": {"rtol": arguments.rtol, "atol": arguments.atol, "budget": arguments.budget},
            "seed": arguments.seed,
        }
        text = json.dumps({"models": {os.path.basename(arguments.converted): model}}, ensure_ascii=False)
        try:
            plan = load.parse(text.encode(errors="replace"), "flags")
        except GateError as error:
            name = re.escape(os.path.basename(arguments.converted))
            raise GateError(re.sub(rf"(?m)^flags:1: (models\.{name}\.)?", "", str(error))) from None
        options = schedule.Options(out=arguments.out, python=check.python_flag(arguments.python))
        return check.gate(plan, plan.models, options, arguments.verbose, arguments.brief)

    return reports.conclude(produce, reports.destinations(arguments))
