"""`onnx-gate check`."""

import argparse
import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from gate import __version__, records
from gate.cache import verdicts
from gate.commands import next_steps, recorded, reports, tracked
from gate.commands.progress import Progress
from gate.config import accepted, load, select
from gate.config.accepted import Accepted
from gate.errors import GateError
from gate.model.plan import Model, Plan, Search
from gate.model.result import Report, Shard
from gate.process import secrets
from gate.run import schedule
from gate.run.placement import repository_root
from gate.worker.reads.states import DEFAULT_CACHE

CACHE_MEGABYTES = "2000"


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number of 1 or more, not {text!r}")
    return int(text)


def shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise argparse.ArgumentTypeError(f"must be I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(index), int(count)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="default: the nearest onnx-gate.yaml")
    parser.add_argument("--model", metavar="NAME", action="append", default=[], help="repeats; * and ? match")
    parser.add_argument("--jobs", metavar="N", type=positive, help="models to run side by side; default: the cores")
    parser.add_argument("--shard", metavar="I/N", type=shard, help="run only part I of N; `merge` joins the reports")
    parser.add_argument("--no-cache", action="store_true", help="run every model, and record nothing")
    parser.add_argument("--cache-dir", metavar="DIR", help=f"default: {DEFAULT_CACHE} beside the config")
    parser.add_argument(
        "--cache-verdicts-only",
        action="store_true",
        help="keep no exported file in the cache; --out then lacks those of a cached pass",
    )
    configure_running(parser)


def configure_running(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="PATH", help="the project's interpreter, instead of the config's")
    parser.add_argument("--search", choices=get_args(Search), help="for every model, instead of its `search`")
    parser.add_argument("--out", metavar="DIR", help="keep exported models, reproducers and logs here")
    parser.add_argument("--verbose", "-v", action="store_true", help="show why each model runs, its stages and its log")
    reports.configure(parser)


def run(arguments: argparse.Namespace) -> int:
    where = reports.destinations(arguments)
    # pre-commit names only the branch where all of its history is new.
    if reference := os.environ.get("PRE_COMMIT_TO_REF") or os.environ.get("PRE_COMMIT_LOCAL_BRANCH"):
        return _run_on_pushed(arguments, reference, where)
    return reports.conclude(lambda: _check(arguments, config_path(arguments)), where)


def config_path(arguments: argparse.Namespace) -> str:
    return str(arguments.config or load.find(os.getcwd()))


def _run_on_pushed(arguments: argparse.Namespace, reference: str, where: reports.Destinations) -> int:
    from gate.commands import pushed  # a commit should not pay for importing it

    config = os.path.abspath(config_path(arguments))
    root = repository_root(os.path.dirname(config))
    other = pushed.find(root, reference)
    if other is None:
        return reports.conclude(lambda: _check(arguments, config), where)
    if not pushed.holds(other, config):
        print(f"onnx-gate: nothing to judge, as the pushed commit has no {os.path.basename(config)}.")
        return 0
    arguments.cache_dir = arguments.cache_dir or os.path.join(os.path.dirname(config), DEFAULT_CACHE)

    def produce() -> Report:
        with pushed.copy_of(other) as copy:
            report = _check(arguments, os.path.join(copy, os.path.relpath(config, root)))
            pushed.refuse_imports_from_checkout(other, report)
        return report

    return reports.conclude(produce, where)


def _check(arguments: argparse.Namespace, config: str) -> Report:
    plan = load.load(config)
    options = options_for(arguments, plan)
    models = select.by_name(plan.models, arguments.model)
    if arguments.search:
        models = [_with_search(model, arguments.search) for model in models]
    part = None
    if arguments.shard:
        part = _shard_of(plan, models, *arguments.shard)
        models = select.of_shard(models, part.index, part.count)
    with contextlib.ExitStack() as stack:
        if os.environ.get("PRE_COMMIT") and any(model.command for model in models):
            stack.enter_context(tracked.telling_of_changes(repository_root(plan.folder)))
        report = run_models(plan, models, options, verbose=arguments.verbose, brief=arguments.brief)
    report = next_steps.added(report, next_steps.flags_of(arguments))
    return replace(report, shard=part, selection=tuple(arguments.model))


def options_for(arguments: argparse.Namespace, plan: Plan) -> schedule.Options:
    cache = verdicts.Options(
        arguments.cache_dir or os.path.join(plan.folder, DEFAULT_CACHE),
        _cache_bytes(),
        enabled=not arguments.no_cache,
        keeps_files=not arguments.cache_verdicts_only,
    )
    python = python_flag(arguments.python)
    return schedule.Options(arguments.jobs, arguments.out, python, cache, guards_tracked_files=True)


def _with_search(model: Model, search: Search) -> Model:
    files = tuple(replace(entry, model=replace(entry.model, search=search)) for entry in model.files)
    return replace(model, search=search, files=files)


def _shard_of(plan: Plan, selected: Sequence[Model], index: int, count: int) -> Shard:
    """The digest leaves out the folder, as each shard's machine may have the repository elsewhere."""
    digest = records.digest(replace(plan, folder="", models=tuple(selected)))
    return Shard(index, count, digest, tuple(model.name for model in selected))


def _cache_bytes() -> int:
    megabytes = os.environ.get("ONNX_GATE_CACHE_MB") or CACHE_MEGABYTES
    if not megabytes.isdecimal():
        raise GateError(f"ONNX_GATE_CACHE_MB must be a whole number of megabytes, not {megabytes!r}.")
    return int(megabytes) * 10**6


def python_flag(python: str | None) -> str | None:
    """A path on the command line is relative to where the user stands, not to the config."""
    if python and os.path.exists(python):
        return os.path.abspath(python)
    return python


def run_models(
    plan: Plan,
    models: Sequence[Model],
    options: schedule.Options,
    *,
    verbose: bool,
    brief: bool,
    entries: Sequence[Accepted] | None = None,
) -> Report:
    """`entries` take the place of those in the file of accepted ops."""
    entries = accepted.read(plan.folder) if entries is None else entries
    models = [accepted.applied(model, entries, plan.folder) for model in models]
    secrets.learn_from_env_files(plan.folder, repository_root(plan.folder))
    with contextlib.closing(Progress(len(models), verbose=verbose, brief=brief)) as progress:
        results = recorded.with_notes(schedule.run(plan, models, options, progress), entries, plan.folder)
    folder = os.path.relpath(plan.folder, repository_root(plan.folder)).replace(os.sep, "/")
    commit = os.environ.get("GITHUB_SHA") or os.environ.get("CI_COMMIT_SHA")
    return Report(tuple(results), folder=folder, version=__version__, commit=commit)
