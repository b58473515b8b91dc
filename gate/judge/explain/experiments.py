"""Try a failing sample in other ways, to learn which layer broke."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from gate.judge.check import RuntimeCheck
from gate.judge.execute.runner import Runner
from gate.judge.observe import outputs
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
    stage = check.stage
    sample = next((outcome.sample for outcome in check.outcomes if not outcome.ok), None)
    unexplained = {each.op.fault for each in check.ops if each.verdict.status == "fail"} - {
        "fusion",
        "run when optimized",
        "branch",
    }
    if sample is None or not stage.outputs or not unexplained:
        return None

    def passes(runner: Runner, path: str) -> bool:
        return outputs.run_file(stage, runner, [sample], path)[0].ok

    if check.runner is not stage.reference_runtime and passes(stage.reference_runtime, stage.graph.path):
        return "right-in-reference"
    if exporter is None:
        return None
    captured = exporter.run_captured(sample.feed)
    if captured is None:
        return None
    if len(captured) == len(stage.outputs) and not outputs.compared(stage, sample, captured, sample.outputs).ok:
        return "wrong-when-captured"
    path = exporter.export_unoptimized()
    if path and passes(check.runner, path):
        return "right-unoptimized"
    return None
