"""The report flags that several commands share, and the end of a run: write the files, print the verdict."""

import argparse
import contextlib
import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

from gate import __version__
from gate.errors import GateError
from gate.files import write_atomically
from gate.model.result import EXIT_CODES, Finding, Report
from gate.report import terminal

# Each flag, its name for people, and the module of gate.report whose `render(report)` gives its text.
FORMATS = {
    "json": ("JSON", "json_report"),
    "markdown": ("Markdown", "markdown"),
    "junit": ("JUnit XML", "junit"),
    "html": ("one HTML page", "page"),
}


@dataclass(frozen=True)
class Destinations:
    files: dict[str, str]  # format to path
    brief: bool = False


def configure(parser: argparse.ArgumentParser) -> None:
    for name, (title, _) in FORMATS.items():
        parser.add_argument(f"--{name}", metavar="FILE", help=f"write the report as {title}")
    parser.add_argument("--brief", action="store_true", help="print only the failures and the verdict")


def destinations(arguments: argparse.Namespace) -> Destinations:
    return Destinations({name: path for name in FORMATS if (path := getattr(arguments, name))}, arguments.brief)


def wants_colour() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


def conclude(produce: Callable[[], Report], where: Destinations) -> int:
    """Old files go first, so that a run that dies cannot leave an earlier pass behind."""
    for path in where.files.values():
        if os.path.isdir(path):
            raise GateError(f"cannot write the report {path}: it is a folder.")
        if os.path.isfile(path) and not path.startswith("/dev/"):
            _attempt(path, os.unlink)
    try:
        report = produce()
    except GateError as error:
        with contextlib.suppress(GateError):
            _write(Report((), (Finding("environment", str(error)),), version=__version__), where)
        raise
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.buffer.write(
            terminal.render(report, colour=wants_colour(), brief=where.brief).encode(
                sys.stdout.encoding, "backslashreplace"
            )
        )
        sys.stdout.flush()
    _write(report, where)
    return EXIT_CODES[report.status]


def _write(report: Report, where: Destinations) -> None:
    for name, path in where.files.items():
        text = importlib.import_module(f"gate.report.{FORMATS[name][1]}").render(report)
        _attempt(path, lambda path, text=text: write_atomically(path, text))  # type: ignore[misc]


def _attempt(path: str, action: Callable[[str], None]) -> None:
    try:
        action(path)
    except OSError as error:
        raise GateError(f"cannot write the report {path}: {error.strerror}.") from None
