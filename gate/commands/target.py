"""What `accept` and `fix` work on: the config's models, or a command as `run` takes it."""

import argparse
from dataclasses import dataclass, replace

from gate.commands import check, compare, run
from gate.config import load, select
from gate.errors import GateError
from gate.model.plan import Model, Plan
from gate.run import schedule


@dataclass(frozen=True)
class Target:
    plan: Plan
    models: list[Model]
    options: schedule.Options
    config: str | None  # its path; None for a command


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", metavar="COMMAND", nargs=argparse.REMAINDER, help="as for `run`; default: the config")
    parser.add_argument("--config", metavar="FILE", help="default: the nearest onnx-gate.yaml")
    parser.add_argument("--model", metavar="NAME", action="append", default=[], help="repeats; * and ? match")
    run.configure_model(parser)
    parser.add_argument("--python", metavar="PATH", help="the project's interpreter, instead of the config's")
    parser.set_defaults(search=None, jobs=None, out=None, cache_dir=None, no_cache=False, cache_verdicts_only=False)


def of(arguments: argparse.Namespace) -> Target:
    config = None
    if arguments.words:
        plan = run.plan_for(arguments)
        options = schedule.Options(python=check.python_flag(arguments.python))
    elif compare.has_judging_flags(arguments) or arguments.source or arguments.timeout:
        raise GateError("those flags are for a command after `--`. For the config's models, set their keys.")
    else:
        config = check.config_path(arguments)
        plan = load.load(config)
        options = replace(check.options_for(arguments, plan), guards_tracked_files=False)
    return Target(plan, list(select.by_name(plan.models, arguments.model)), options, config)
