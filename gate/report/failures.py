"""What there is to tell about a model that did not pass, and where in the repository it lies."""

import posixpath
import re

from gate.model.result import Finding, ModelResult, Op
from gate.report import summary
from gate.report.terminal import plain

LONGEST = 500


def told_of(model: ModelResult) -> list[Op | Finding]:
    """Its failed ops, then the other findings. With no op to blame, how far each output is from passing."""
    failed = summary.failed_ops(model)
    sizes = [
        Finding("outputs", f"{output.name}: {size}", output.runtime, output.step)
        for output in model.outputs
        if not failed and (size := summary.measurement(output))
    ]
    return [*failed, *summary.other_findings(model), *sizes]


def from_root(folder: str, file: str | None) -> str | None:
    """None for a path that leaves the repository: a report may have been written by anyone."""
    if not file:
        return None
    path = posixpath.normpath(posixpath.join(folder, file).replace("\\", "/"))
    outside = re.match(r"/|\.\.?(/|$)", path) or any(re.match(r"[A-Za-z]:|\\", part) for part in (folder, file))
    return None if outside or len(path) > LONGEST or plain(path) != path else path
