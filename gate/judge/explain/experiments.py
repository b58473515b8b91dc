"""Try a failing sample in other ways, to learn which layer broke."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gate.judge.check import RuntimeCheck
from gate.judge.execute.live_original import LiveOriginal
from gate.judge.execute.runner import Runner
from gate.judge.execute.trace import source_from
from gate.judge.observe import outputs
from gate.judge.observe.outputs import Outcome
from gate.model.result import Source
from gate.worker.protocol import Feed, Ref

Kind = Literal[
    "right-in-reference",  # for a failure in another runtime than the reference
    "own-branch",  # the model computes what the file does, once it is told that it is being exported
    "wrong-when-captured",  # before any translation to ONNX
    "right-unoptimized",  # with the exporter's optimizer off
    "right-at-opset",
]
NEWEST_OPSET = 17  # that the tracer of every supported torch has


class Clue(NamedTuple):
    kind: Kind
    lines: tuple[Source, ...] = ()  # at which the model asks whether it is being exported
    opset: int | None = None  # the lowest at which it is right


@dataclass(frozen=True)
class Exporter:
    """What can be asked of the exporter that made the file. Each gives None where it cannot."""

    run_captured: Callable[[Feed], list[Ref] | None]
    export_unoptimized: Callable[[], str | None]  # the new file's path
    export_at_opset: Callable[[int], str | None]


def find_clue(check: RuntimeCheck, exporter: Exporter | None) -> Clue | None:
    stage = check.stage
    outcome = next((outcome for outcome in check.outcomes if not outcome.ok), None)
    faults = {each.op.fault for each in check.ops if each.verdict.status == "fail"}
    if outcome is None or not stage.outputs or faults <= {"fusion", "run when optimized", "branch"}:
        return None
    sample = outcome.sample

    def passes(path: str | None, runner: Runner = check.runner) -> bool:
        return path is not None and outputs.run_file(stage, runner, [sample], path)[0].ok

    if check.runner is not stage.reference_runtime and passes(stage.graph.path, stage.reference_runtime):
        return Clue("right-in-reference")
    if lines := _own_branches(check, outcome):
        return Clue("own-branch", lines)
    if exporter is None:
        return None
    captured = exporter.run_captured(sample.feed)
    if captured is None:  # only the tracer is quick enough to try several times
        opset = _lowest_right_opset(stage.graph.opset, lambda each: passes(exporter.export_at_opset(each)))
        return Clue("right-at-opset", opset=opset) if opset else None
    if len(captured) == len(stage.outputs) and not outputs.compared(stage, sample, captured, sample.outputs).ok:
        return Clue("wrong-when-captured")
    return Clue("right-unoptimized") if passes(exporter.export_unoptimized()) else None


def _own_branches(check: RuntimeCheck, outcome: Outcome) -> tuple[Source, ...]:
    stage, original = check.stage, check.stage.original
    if outcome.failure or not isinstance(original, LiveOriginal):
        return ()
    pretended = original.run_as_exporting(outcome.sample.feed)
    if not pretended or not pretended["asked"]:
        return ()
    is_the_cause = outputs.compared(stage, outcome.sample, outcome.got, pretended["outputs"]).ok
    return tuple(map(source_from, pretended["asked"])) if is_the_cause else ()


def _lowest_right_opset(own: int | None, is_right_at: Callable[[int], bool]) -> int | None:
    higher = range((own or NEWEST_OPSET) + 1, NEWEST_OPSET + 1)
    if not higher or not is_right_at(higher[-1]):
        return None
    return higher[bisect.bisect_left(higher[:-1], True, key=is_right_at)]
