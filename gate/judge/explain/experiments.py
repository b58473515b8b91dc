"""Try a failing sample in other ways, to learn which layer broke."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from gate.judge.check import RuntimeCheck
from gate.judge.execute.runner import Runner
from gate.judge.verdict import outputs
from gate.worker.protocol import Feed, Ref

Clue = Literal[
    "right-in-reference",  # for a failure in another runtime than the reference
    "wrong-when-captured",  # before any translation to ONNX
    "right-unoptimized",  # with the exporter's optimizer off
]


@dataclass(frozen=True)
class Exporter:
    """What can be asked of the exporter that made the file. Each gives None where it cannot."""

    run_captured: Callable[[Feed], list[Ref] | None]
    export_unoptimized: Callable[[], str | None]  # the new file's path


def find_clue(check: RuntimeCheck, exporter: Exporter | None) -> Clue | None:
    candidate = check.candidate
    sample = next((outcome.sample for outcome in check.outcomes if not outcome.ok), None)
    unexplained = {each.verdict.cause for each in check.ops if each.verdict.status == "fail"} - {"fusion", "branch"}
    if sample is None or not candidate.outputs or not unexplained:
        return None

    def passes(runner: Runner, path: str) -> bool:
        return outputs.run_file(candidate, runner, [sample], path)[0].ok

    if check.runner is not candidate.reference_runtime and passes(candidate.reference_runtime, candidate.graph.path):
        return "right-in-reference"
    if exporter is None:
        return None
    captured = exporter.run_captured(sample.feed)
    if captured is None:
        return None
    if len(captured) == len(candidate.outputs) and not outputs.compared(candidate, sample, captured, sample.outputs).ok:
        return "wrong-when-captured"
    path = exporter.export_unoptimized()
    if path and passes(check.runner, path):
        return "right-unoptimized"
    return None
