"""The report flags that several commands share, and the end of a run: write the files, print the verdict."""

import argparse
import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from gate import __version__, baseline
from gate.errors import GateError
from gate.files import write_atomically
from gate.model.result import EXIT_CODES, Finding, Report
from gate.report import terminal

Format = Literal["json", "markdown", "junit", "html"]

# Each flag, its name for people, and the module of gate.report whose `render(report)` gives its text.
FORMATS: dict[Format, tuple[str, str]] = {
    "json": ("JSON", "json_report"),
    "markdown": ("Markdown", "markdown"),
    "junit": ("JUnit XML", "junit"),
    "html": ("one HTML page", "page"),
}


@dataclass(frozen=True)
class Destinations:
    files: dict[Format, str]  # each one's path
    brief: bool = False
    baseline: str | None = None
    allow_breaking: bool = False
    has_every_model: bool = True


def configure(parser: argparse.ArgumentParser) -> None:
    for name, (title, _) in FORMATS.items():
        parser.add_argument(f"--{name}", metavar="FILE", help=f"write the report as {title}")
    parser.add_argument("--brief", action="store_true", help="print only the failures and the verdict")
    parser.add_argument("--baseline", metavar="REPORT", help="an earlier --json file: show what has changed since")
    parser.add_argument("--allow-breaking", action="store_true", help="let a breaking change pass `stable_interface`")


def destinations(arguments: argparse.Namespace) -> Destinations:
    files = {name: path for name in FORMATS if (path := getattr(arguments, name))}
    has_every_model = not getattr(arguments, "model", None)
    return Destinations(files, arguments.brief, arguments.baseline, arguments.allow_breaking, has_every_model)


def wants_colour() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def conclude(produce: Callable[[], Report], where: Destinations) -> int:
    """Old files go first, so that a run that dies cannot leave an earlier pass behind."""
    earlier = None
    if where.baseline:  # it may be one of those files
        earlier = baseline.read(where.baseline)
    for path in where.files.values():
        if os.path.isdir(path):
            raise GateError(f"cannot write the report {path}: it is a folder.")
        if os.path.isfile(path) and not path.startswith("/dev/"):
            with _writing(path):
                os.unlink(path)
    try:
        report = produce()
    except GateError as error:
        with contextlib.suppress(GateError):
            _write(Report((), (Finding("environment", str(error)),), version=__version__), where)
        raise
    if earlier and report.models:
        is_whole = where.has_every_model and not report.shard and not report.findings
        report = baseline.compare(report, earlier, allow_breaking=where.allow_breaking, is_whole=is_whole)
    text = terminal.render(report, colour=wants_colour(), brief=where.brief)
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
        sys.stdout.flush()
    _write(report, where)
    return EXIT_CODES[report.status]


def _write(report: Report, where: Destinations) -> None:
    for name, path in where.files.items():
        _, module = FORMATS[name]
        text = importlib.import_module(f"gate.report.{module}").render(report)  # a hook imports none of them
        with _writing(path):
            write_atomically(path, text)


@contextlib.contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GateError(f"cannot write the report {path}: {error.strerror}.") from None
