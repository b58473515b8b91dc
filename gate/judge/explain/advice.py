"""Which layer broke, and what to do next."""

from dataclasses import dataclass
from typing import NamedTuple

from gate.judge.check import RuntimeCheck
from gate.judge.explain.experiments import Clue
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.op_verdict import Verdict
from gate.model.result import Layer, Source
from gate.worker.protocol import ExportLayer, Remedies

REWRITE = "Write this op another way, or report it upstream with the reproducer and list it under known_failures."
GENERAL: Remedies = {
    "branch": "Say it with tensor ops, so that the graph holds every path.",
    "read": "A value that leaves the framework is frozen. Keep it a tensor.",
    "size": "Read sizes from the tensor's shape.",
    "optimizer": "It passes with the exporter's optimizer off.",
}


class Advice(NamedTuple):
    layer: Layer | None
    next_step: str
    sources: tuple[Source, ...] = ()  # where it knows better lines than the verdict does


@dataclass(frozen=True)
class Origin:
    """How the export came to be."""

    remedies: Remedies  # the framework's own words
    committed: bool  # it is a file that the user keeps, not one made in this run
    frozen: tuple[Source, ...] = ()  # the lines at which the tracer warns that it froze a value


def advise(check: RuntimeCheck, verdict: Verdict, origin: Origin, clue: Clue | None) -> Advice:
    candidate, cause = check.candidate, verdict.cause
    reason = verdict.difference.reason or ""
    remedies = GENERAL | origin.remedies
    if cause == "fusion" and check.runner.runtime.name == "onnxruntime":
        return Advice(
            "runtime-optimizer",
            "It passes with onnxruntime's graph optimizations off (ORT_DISABLE_ALL). Write these lines another way "
            "so that they are not fused, and report it to onnxruntime with the reproducer.",
        )
    if cause == "branch":
        return Advice("capture", remedies["branch"])
    if cause == "read":
        return Advice("capture", remedies["read"])
    if cause == "fusion" or clue == "right-in-reference" or "NOT_IMPLEMENTED" in reason:
        lacks = "The runtime lacks this op or gets it wrong. Try another dtype, opset or version."
        return Advice("runtime", f"{lacks} {REWRITE}")
    if candidate.step:
        return Advice("step", _after_step(candidate, reason))
    if clue == "right-unoptimized":
        return Advice("exporter-optimizer", remedies["optimizer"])
    if verdict.right_on:
        return Advice("capture", f"It passes on {verdict.right_on}, so a size may be baked in. {remedies['size']}")
    if origin.committed:
        again = f"If the source changed on purpose, export {candidate.label} again."
        return Advice(None, f"{again} Otherwise mend this op in it.")
    if cause == "magnified":
        return Advice(
            "translation", "Export this op in float64, or make what follows it less sensitive to its last digit."
        )
    if clue == "wrong-when-captured" or cause == "dropped":
        return Advice(
            "capture", "The exporter did not see this op as it runs. Write it out of place, with plain tensor ops."
        )
    return Advice("translation", REWRITE)


def for_refused_export(layer: ExportLayer | None) -> str:
    if layer == "capture":
        return "Say it with tensor ops that the exporter can capture."
    return REWRITE


def _after_step(candidate: Candidate, reason: str) -> str:
    if candidate.rules.budget == "fp16":
        keep = "Keep this node in float32 with the step's option node_block_list or op_block_list."
        if "NaN or infinite" in reason:
            return f"The overflow of float16 starts here. {keep}"
        return keep
    if candidate.rules.budget == "int8":
        return "Keep this node in float with the step's option nodes_to_exclude, or try per_channel: true."
    return f"The step {candidate.step} changed what this op computes. Change its options, or leave it out."
