"""Which layer broke, and what to do next."""

from dataclasses import dataclass

from gate.judge.ops.verdict import Verdict
from gate.judge.subject import Subject

REWRITE = "Write this op another way, or report it upstream with the reproducer and list it under known_failures."


@dataclass(frozen=True)
class Evidence:
    """What trying the export in other ways has shown."""

    right_unoptimized: bool = False  # with the exporter's optimizer off
    wrong_when_captured: bool = False  # before any translation to ONNX
    right_in_onnxruntime: bool = False  # for a failure in another runtime


def advise(subject: Subject, runtime: str, verdict: Verdict, evidence: Evidence) -> tuple[str | None, str]:
    cause, reason = verdict.cause, verdict.difference.reason or ""
    if cause == "fusion" and runtime == "onnxruntime":
        return "runtime-optimizer", (
            "It passes with onnxruntime's graph optimizations off (ORT_DISABLE_ALL). Write these lines another way "
            "so that they are not fused, and report it to onnxruntime with the reproducer."
        )
    if cause == "path":
        return "capture", (
            "Say it with tensor ops (torch.where, torch.cond, a reduction), so that the graph holds every path."
        )
    if cause == "read":
        return "capture", "A value that leaves torch (.item(), .tolist(), .numpy()) is frozen. Keep it a tensor."
    if cause == "fusion" or evidence.right_in_onnxruntime or "NOT_IMPLEMENTED" in reason:
        return "runtime", f"The runtime lacks this op or gets it wrong. Try another dtype, opset or version. {REWRITE}"
    if subject.step:
        return "step", _after_step(subject, reason)
    if evidence.right_unoptimized:
        return "exporter-optimizer", "It passes with `optimize: false` under export.options."
    if verdict.right_on:
        return "capture", (
            f"It passes on {verdict.right_on}, so a size may be baked in. "
            "Read sizes as x.shape[i], not through len(), int() or .data."
        )
    if subject.bench.model.exported:
        return None, f"If the source changed on purpose, export {subject.label} again. Otherwise mend this op in it."
    if cause == "magnified":
        return "translation", "Export this op in float64, or make what follows it less sensitive to its last digit."
    if evidence.wrong_when_captured or cause == "dropped":
        return "capture", "The exporter did not see this op as it runs. Write it out of place, with plain tensor ops."
    return "translation", REWRITE


def _after_step(subject: Subject, reason: str) -> str:
    if subject.rules.budget == "fp16":
        start = "The overflow of float16 starts here. " if "NaN or infinite" in reason else ""
        return f"{start}Keep this node in float32 with the step's option node_block_list or op_block_list."
    if subject.rules.budget == "int8":
        return "Keep this node in float with the step's option nodes_to_exclude, or try per_channel: true."
    return f"The step {subject.step} changed what this op computes. Change its options, or leave it out."
