"""The report flags that several commands share, and the end of a run: write the files, print the verdict."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gate import __version__, files
from gate.baseline import comparison
from gate.errors import GateError
from gate.model.result import EXIT_CODES, Finding, Report
from gate.process import secrets
from gate.report import formats, json_report, terminal
from gate.report.formats import FORMATS
from gate.text import one_line


@dataclass(frozen=True)
class Destinations:
    files: dict[formats.Name, str]  # each one's path
    brief: bool = False
    baseline: str | None = None
    allow_breaking: bool = False
    parts: tuple[str, ...] = ()  # the reports that are being merged


def configure(parser: argparse.ArgumentParser) -> None:
    for name, kind in FORMATS.items():
        parser.add_argument(f"--{name}", metavar="FILE", help=f"write the report as {kind.title}")
    parser.add_argument("--brief", action="store_true", help="print only the failures and the verdict")
    parser.add_argument("--baseline", metavar="REPORT", help="an earlier --json file: show what has changed since")
    parser.add_argument("--allow-breaking", action="store_true", help="let a breaking change pass `stable_interface`")


def destinations(arguments: argparse.Namespace) -> Destinations:
    paths = {name: path for name in FORMATS if (path := getattr(arguments, name))}
    return Destinations(paths, arguments.brief, arguments.baseline, arguments.allow_breaking)


def wants_colour() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def conclude(produce: Callable[[], Report], where: Destinations) -> int:
    """Make the report, compare it with the baseline, print it and write it. Returns the exit status."""
    _require_fit_targets(where)
    _remove_earlier_reports(where)
    try:
        report = secrets.redacted(produce())
    except GateError as error:
        with contextlib.suppress(GateError):
            _write(secrets.redacted(Report((), (Finding("environment", str(error)),), version=__version__)), where)
        raise
    if report.models:
        report = comparison.apply(report, where.baseline, allow_breaking=where.allow_breaking)
    text = terminal.render(report, colour=wants_colour(), brief=where.brief)
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
        sys.stdout.flush()
    _write(report, where)
    return EXIT_CODES[report.status]


def _require_fit_targets(where: Destinations) -> None:
    """A report may replace only an empty file, or an earlier report of its format. Raises GateError."""
    flags: dict[str, formats.Name] = {}
    for name, path in where.files.items():
        if os.path.isdir(path):
            raise GateError(f"cannot write the report {path}: it is a folder.")
        if files.is_stream(path):
            continue
        if (other := flags.setdefault(os.path.realpath(path), name)) != name:
            raise GateError(f"--{other} and --{name} both name {path}. Give each report a file of its own.")
        if os.path.exists(path) and not _is_empty_or_a_report(path, name):
            raise GateError(f"--{name} would replace {path}, which is no such report. Name another file, or remove it.")


def _is_empty_or_a_report(path: str, name: formats.Name) -> bool:
    with _writing(path):
        if os.path.getsize(path) > json_report.MOST_BYTES:
            return False
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
    return not text.strip() or FORMATS[name].has_written(text)


def _remove_earlier_reports(where: Destinations) -> None:
    """So that a run that dies cannot leave an earlier pass behind. Those that the run reads stay."""
    for path in where.files.values():
        is_read = files.is_among(path, [where.baseline, *where.parts])
        if os.path.exists(path) and not files.is_stream(path) and not is_read:
            with _writing(path):
                os.unlink(os.path.realpath(path))


def _write(report: Report, where: Destinations) -> None:
    _require_fit_targets(where)  # the user's code may have written one meanwhile
    for name, path in where.files.items():
        if role := _still_needed_as(path, report, where):
            print(one_line(f"onnx-gate: {path} was left as it is, as it is {role}."), file=sys.stderr)
            continue
        with _writing(path):
            files.write_atomically(path, FORMATS[name].render(report))


def _still_needed_as(path: str, report: Report, where: Destinations) -> str | None:
    """What a second try would need that file for, if anything."""
    if report.status != "pass" and files.is_among(path, [where.baseline]):
        return "the baseline of a run that did not pass"
    if report.findings and files.is_among(path, where.parts):
        return "a part of a merge that has no verdict"
    return None


@contextlib.contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GateError(f"cannot write the report {path}: {error.strerror}.") from None
