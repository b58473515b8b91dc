"""What there is to tell about a model that did not pass, and where in the repository it lies."""

import posixpath
import re

from gate.model.result import Finding, ModelResult, Op
from gate.report import summary
from gate.text import one_line

LONGEST_PATH = 500
OUTSIDE = re.compile(r"/|\.\.?(/|$)")  # absolute, the root itself, or above it
INSTALLED = "site-packages/"  # starts the file of a line in a library
WINDOWS_ROOT = re.compile(r"[A-Za-z]:|\\")


def of_model(model: ModelResult) -> list[Op | Finding]:
    """Its failed ops, then the other findings, then how far each output is from passing."""
    findings = summary.other_findings(model)
    for output, text in summary.measurements(model):
        findings.append(Finding("outputs", f"{output.name}: {text}", output.runtime, output.step))
    return [*summary.failed_ops(model), *findings]


def from_root(folder: str, file: str | None) -> str | None:
    """None for a path that leaves the repository: a report may have been written by anyone."""
    if not file or file.startswith(INSTALLED):
        return None
    path = posixpath.normpath(posixpath.join(folder, file).replace("\\", "/"))
    if OUTSIDE.match(path) or WINDOWS_ROOT.match(folder) or WINDOWS_ROOT.match(file):
        return None
    if len(path) > LONGEST_PATH or one_line(path) != path:
        return None
    return path
