"""What the original's outputs are called."""

from collections.abc import Sequence
from dataclasses import dataclass

from gate.judge.graph.output_pairs import Naming
from gate.judge.inputs.sample import Sample
from gate.judge.pipeline.source import Built
from gate.judge.stop import Note, Stop
from gate.model.plan import Model
from gate.worker import protocol
from gate.worker.pairing import is_crosswise


@dataclass(frozen=True)
class OutputNames:
    reported: list[str | None]  # in reports, in `tolerance.outputs` and in our own export; None drops an output
    own: tuple[Naming, ...]  # those that pair with a file's; `output_0` is made up, and so is not among them


def of_outputs(
    model: Model, built: Built, samples: Sequence[Sample], note: Note, in_file: Sequence[str]
) -> OutputNames:
    """`in_file` are the names that a command gave them, to go by where the config has none."""
    count = _count(samples)
    declared = built.graph.outputs if built.graph else built.about.get("outputs")
    own: Naming = declared or _keys(built)
    configured: list[str | None] = []
    if model.outputs:
        if len(model.outputs) != count:
            advice = "List them all, with null for those to drop"
            raise Stop("outputs", f"'outputs' names {len(model.outputs)}, but the original has {count}. {advice}")
        configured = _in_own_order(model.outputs, own, note)
    is_named = len(in_file) == count and not any(map(str.isdecimal, in_file))  # the tracer numbers them
    if not is_named or is_crosswise(list(in_file), [name or "" for name in own]):
        in_file = ()
    reported = list(configured or declared or in_file or (f"output_{index}" for index in range(count)))
    for name in model.tolerance.outputs:
        if name not in reported:
            listed = ", ".join(filter(None, reported))
            raise Stop("outputs", f"tolerance.outputs names '{name}', but the outputs are {listed}", "error")
    return OutputNames(reported, (configured, own))


def _count(samples: Sequence[Sample]) -> int:
    first = samples[0]
    count = len(first.outputs)
    if not count:
        raise Stop("outputs", "the original has no outputs, so there is nothing to compare")
    for sample in samples:
        if len(sample.outputs) != count:
            counts = f"{count} outputs on {first.label}, but {len(sample.outputs)} on {sample.label}"
            raise Stop("outputs", f"the original has {counts}, which no ONNX graph can do")
    return count


def _keys(built: Built) -> Naming:
    if built.worker is None:
        return []
    return built.worker.insist(protocol.OUTPUT_KEYS, protocol.Empty(), "build", "naming the outputs") or []


def _in_own_order(configured: Naming, own: Naming, note: Note) -> list[str | None]:
    """`outputs` names by position, which must not give one output the name that the original has for another."""
    misplaced = [name for name, theirs in zip(configured, own, strict=False) if name and name != theirs and name in own]
    if not misplaced:
        return list(configured)
    order = ", ".join(name or "one without a name" for name in own)
    if not all(name in own for name in configured if name):
        message = f"'outputs' gives the name '{misplaced[0]}' to another output than the original does"
        raise Stop("outputs", f"{message}. List them in its order: {order}", "error")
    note(f"'outputs' is not in the original's order ({order}), so they are paired by name")
    return [name if name in configured else None for name in own]
