"""`onnx-gate fix`: print a change that is shown to mend the failures."""

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import replace

from gate.commands import check, next_steps, target
from gate.commands.target import Target
from gate.errors import GateError
from gate.fix import change, mirror
from gate.fix.candidates import Candidates
from gate.fix.files import Files
from gate.fix.search import Search, renamed
from gate.fix.trials import Trials
from gate.model.plan import Environment, Model, Plan
from gate.model.result import ModelResult, results_of
from gate.process import secrets
from gate.report import summary
from gate.run import schedule
from gate.run.placement import Placer, repository_root
from gate.text import one_line

MOST_TRIES = 16


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "onnx-gate fix [--write] [FLAGS] [-- COMMAND...]"
    parser.add_argument("--write", action="store_true", help="apply the diff too")
    parser.add_argument(
        "--tries",
        metavar="N",
        type=check.positive,
        default=MOST_TRIES,
        help=f"changes to try on a model; default: {MOST_TRIES}",
    )
    target.configure(parser)


def run(arguments: argparse.Namespace) -> int:
    chosen = target.of(arguments)
    before = _judge(chosen.plan, chosen.plan.models, chosen.options)  # any of them may run the code that changes
    statuses = {model.name: {each.status for each in results_of(model.name, before)} for model in chosen.plan.models}
    failing = [model for model in chosen.models if statuses[model.name] != {"pass"}]
    if not failing:
        _tell("nothing to fix: the gate passes")
        return 0
    files = Files(chosen.plan.folder, repository_root(chosen.plan.folder))
    with mirror.of(files.root) as copy:
        passing = [name for name, own in statuses.items() if own == {"pass"}]
        search = _search(chosen, files, copy, before, passing, arguments.tries)
        left = [model for model in failing if not _mend(search, model, next_steps.flags_of(arguments))]
    if search.changes:
        _deliver(search, files, writes=arguments.write)
    if any("error" in statuses[model.name] for model in left):
        return 2
    return 1 if left else 0


def _search(
    chosen: Target, files: Files, copy: mirror.Mirror, before: Sequence[ModelResult], passing: list[str], tries: int
) -> Search:
    config = chosen.config and os.path.basename(chosen.config)
    plan = _with_interpreters(chosen)
    trials = Trials(plan, config, files, copy, lambda each, models: _judge(each, models, schedule.Options()))
    return Search(trials, Candidates(files, config), before, passing, tries, _tell)


def _judge(plan: Plan, models: Sequence[Model], options: schedule.Options) -> Sequence[ModelResult]:
    return secrets.redacted(check.run_models(plan, models, options, verbose=False, brief=True)).models


def _with_interpreters(chosen: Target) -> Plan:
    """The copy lies elsewhere, where a relative path leads nowhere and an environment would be built again."""
    placer = Placer(chosen.plan, chosen.options.python)
    models = [each for model in chosen.plan.models for each in model.with_entries]
    names = {model.environment for model in models} | {each.environment for model in models for each in model.runtimes}
    environments = dict(chosen.plan.environments)
    for name in filter(None, names):
        with contextlib.suppress(GateError):  # its models have no verdict, and are not run again
            environments[name] = Environment(placer.environment(name).path)
    return replace(chosen.plan, python=placer.project.path, environments=environments)


def _mend(search: Search, model: Model, flags: str) -> bool:
    results = [each for each in results_of(model.name, search.before) if each.status != "pass"]
    failed = [op for result in results for op in summary.failed_ops(result)]
    if not failed or any(result.status == "error" for result in results):
        finding = next(finding for result in results for finding in result.findings)
        _tell(f"{model.name}: no failed op to mend: {finding.message.splitlines()[0]}")
        return False
    if search.mend(model):
        return True
    tried = f"{summary.count(len(search.tried), 'change')} did not make it pass" if search.tried else "none is known"
    _tell(f"{model.name}: no fix for {summary.located_title(failed[0])}: {tried}")
    _tell(f"{model.name}: to go on meanwhile, and then fix the rest: onnx-gate accept --reason TEXT{flags}")
    return False


def _deliver(search: Search, files: Files, *, writes: bool) -> None:
    texts = change.applied(search.changes, files.texts)
    sys.stdout.buffer.write(files.diff(texts))
    sys.stdout.flush()
    for each in search.changes:
        _tell(f"verified: {each.title}")
    earlier = {result.name: result.file for result in search.before}
    for result in search.after:
        if result.file and (old := earlier.get(result.name)):
            for name, new in (
                renamed(old.inputs, result.file.inputs) | renamed(old.outputs, result.file.outputs)
            ).items():
                _tell(
                    f"{result.name}: the exporter now calls '{name}' '{new}'. Pin it with input_names or output_names"
                )
    if writes:
        files.write(texts)
        _tell(f"wrote {', '.join(texts)}")
    else:
        _tell("to apply this, run it again with --write, or give the diff to `git apply`")


def _tell(text: str) -> None:
    print(one_line(f"onnx-gate: {text}"), file=sys.stderr, flush=True)
