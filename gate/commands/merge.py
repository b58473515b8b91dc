"""`onnx-gate merge`: one verdict from the reports of all shards."""

import argparse
import glob
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gate import __version__, files
from gate.commands import reports
from gate.config import select
from gate.errors import GateError
from gate.model.result import Baseline, Finding, ModelResult, Report, Shard
from gate.report import json_report

MOST_NAMED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reports", metavar="REPORT", nargs="+", help="the --json file of each shard, or a glob")
    reports.configure(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = [path for pattern in arguments.reports for path in _expand(pattern)]
    where = replace(reports.destinations(arguments), parts=tuple(paths))
    _refuse_to_replace_a_shard(where)
    return reports.conclude(lambda: merge(_read(paths)), where)


def _refuse_to_replace_a_shard(where: reports.Destinations) -> None:
    """A shell turns `--json shard-*.json` into the first shard as the target, and the others as the parts."""
    target = where.files.get("json")
    if not target or files.is_stream(target):
        return
    shard = _shard_in(target)
    if shard and shard not in map(_shard_in, where.parts):  # or the merged report will hold all that it does
        raise GateError(
            f"--json would replace {target}, the report of shard {shard.index}/{shard.count}. "
            "Name the merged report's file first, as in: merge --json merged.json shard-*.json"
        )


def _shard_in(path: str) -> Shard | None:
    if files.is_stream(path):  # it can be read only once
        return None
    try:
        return json_report.read(path).shard
    except GateError:
        return None


def _read(paths: Sequence[str]) -> list[tuple[str, Report]]:
    parts, problems = [], []
    for path in paths:
        try:
            parts.append((path, json_report.read(path)))
        except GateError as error:
            problems.append(str(error))
    if problems:
        raise GateError("\n".join(problems))
    return parts


def _expand(pattern: str) -> list[str]:
    """Not every shell expands a glob."""
    if os.path.exists(pattern):
        return [pattern]
    return sorted(glob.glob(pattern, recursive=True)) or [pattern]


def merge(parts: Sequence[tuple[str, Report]]) -> Report:
    """With a shard missing there is no verdict, but what the others found is still shown."""
    if len(parts) == 1:
        _, only = parts[0]
        if only.models and not only.shard:  # a run that was not split is whole
            return only
    shards = [(path, report, report.shard) for path, report in parts if report.shard]
    findings = [finding for _, report in parts for finding in report.findings]
    findings += [
        Finding("environment", f"{path} is not the report of a shard. Write it with: check --shard I/N --json FILE")
        for path, report in parts
        if not report.shard and not report.findings
    ]
    if not shards:
        return Report((), tuple(dict.fromkeys(findings)), version=__version__)
    findings += [Finding("environment", message) for message in _problems(shards)]
    _, first, shard = shards[0]
    of_same_config = [report for _, report, own in shards if own.config == shard.config]
    found: dict[str, list[ModelResult]] = {}
    for report in of_same_config:
        found |= _by_entry(report, shard.selected)
    models = tuple(model for name in shard.selected for model in found.get(name, ()))
    baseline = _joined_baseline(of_same_config)
    fix = "".join(dict.fromkeys(report.fix or "" for report in of_same_config)) or None
    return replace(
        first, models=models, findings=tuple(dict.fromkeys(findings)), shard=None, baseline=baseline, fix=fix
    )


def _joined_baseline(reports: Sequence[Report]) -> Baseline | None:
    """For shards that were each given `--baseline`."""
    parts = [report.baseline for report in reports if report.baseline]
    if not parts:
        return None
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return Baseline(parts[0].commit, sum(part.compared for part in parts), tuple(notes))


def _by_entry(report: Report, selected: Sequence[str]) -> dict[str, list[ModelResult]]:
    """By the model of the config that they belong to. A command has one for each file, named ENTRY/STEM."""
    entries = set(selected)
    found: dict[str, list[ModelResult]] = {}
    for model in report.models:
        entry = model.name
        if entry not in entries and model.base:
            entry = entry.rpartition("/")[0]
        found.setdefault(entry, []).append(model)
    return found


def _problems(shards: Sequence[tuple[str, Report, Shard]]) -> Iterator[str]:
    first_path, first, expected = shards[0]
    seen: dict[int, str] = {}
    for path, report, shard in shards:
        label = f"shard {shard.index}/{shard.count}"
        if (shard.config, shard.selected, report.folder) != (expected.config, expected.selected, first.folder):
            yield f"{path} and {first_path} come from different configs, or from different --model flags."
        elif report.version != first.version:
            yield f"{path} was written by onnx-gate {report.version}, but {first_path} by {first.version}."
        elif shard.count != expected.count or not 1 <= shard.index <= shard.count:
            yield f"{path} is {label}, but {first_path} is one of {expected.count} shards."
        elif shard.index in seen:
            yield f"{label} is given twice: {seen[shard.index]} and {path}."
        else:
            seen[shard.index] = path
            if list(_by_entry(report, shard.selected)) != select.of_shard(shard.selected, shard.index, shard.count):
                yield f"{path} does not hold the models of {label}."
    if len(seen) < expected.count:
        named = _missing_shards(seen, expected.count)
        yield f"missing: the report of shard {named}. Run it, and give merge the report of every shard."
    if not expected.selected:
        yield f"{first_path} names no model, and a gate that checks nothing cannot pass."


def _missing_shards(seen: Collection[int], count: int) -> str:
    """Only the first few, since a report can claim any count."""
    last = min(count, len(seen) + MOST_NAMED)
    names = [f"{index}/{count}" for index in range(1, last + 1) if index not in seen]
    if len(seen) + len(names) < count:
        names.append("...")
    return ", ".join(names)
