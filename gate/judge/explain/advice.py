"""Which layer broke, and what to do next."""

from dataclasses import dataclass
from typing import NamedTuple

import onnx

from gate.judge.check import RuntimeCheck
from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.explain import frozen, lossy, symptoms
from gate.judge.explain.experiments import Clue
from gate.judge.graph.load import attribute
from gate.judge.observe.op import FileOp, ObservedOp
from gate.judge.observe.stage import Stage
from gate.model.result import Layer, Source
from gate.worker.protocol import ExportLayer, Remedies

REWRITE = "Compute this with other ops, and report it upstream."
MOST_LINES = 3
INVERTED_BERNOULLI = (
    "onnxruntime runs Bernoulli by ONNX's own expansion, which gives 1 with probability 1 - p. "
    "Compare a uniform draw with p instead, as in rand_like(p) < p."
)
REMOVED_DROPOUT = (
    "onnxruntime's optimizer removes Dropout, even in training mode. "
    "Draw the mask yourself, as in x * (rand_like(x) >= p) / (1 - p)."
)
PASSED_TWICE = "The example has one tensor for both {} and {}, so the file reads only one. Pass a .clone() for one."
FILLED_CACHE = (
    "{0} is a cache, which is filled at {1}. A run before the export had filled it, so the file has it as a constant. "
    "Export a model that has not run yet, or compute {0} on every call."
)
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
    opset: int | None = None  # the lowest that mends it


@dataclass(frozen=True)
class Provenance:
    """How the export came to be."""

    remedies: Remedies  # the framework's own words
    committed: bool  # it is a file that the user keeps, not one made in this run
    frozen: tuple[Source, ...] = ()  # the lines at which the tracer warns that it froze a value
    call: str | None = None  # the user's own export code, which made it
    has_private_data: bool = False  # the samples are the user's, and may not be quoted
    passed_twice: tuple[str, str] | None = None  # two inputs that were one tensor in the example
    source: str | None = None  # the config's, where a command has made the file


def advise(check: RuntimeCheck, judged: FileOp, provenance: Provenance, clue: Clue | None) -> Advice:
    """REWRITE is for a fault of translation, so every other cause is ruled out first."""
    if next_step := symptoms.of_the_machine(judged.verdict.difference.reason or ""):
        return Advice("runtime", next_step)
    if advice := _for_runtime(check, judged, provenance, clue):
        return advice
    is_converted = check.stage.maker != "export"
    if next_step := lossy.for_op(judged):
        return Advice("step" if is_converted else None, next_step)
    if is_converted:
        return Advice("step", _after_conversion(check.stage, judged))
    if provenance.passed_twice:
        return Advice("capture", PASSED_TWICE.format(*provenance.passed_twice))
    if advice := clue and _for_clue(clue, judged, provenance):
        return advice
    return _for_capture(check, judged.op, provenance) or _for_export(check.stage, judged, provenance, clue)


def _for_clue(clue: Clue, judged: FileOp, provenance: Provenance) -> Advice | None:
    """Where an experiment has shown the cause."""
    if clue.kind == "own-branch":
        asked = ", ".join(f"{line.op}() at {line.file}:{line.line}" for line in clue.lines[:MOST_LINES])
        remedy = "Make both paths compute the same, or move the difference into a wrapper that you export."
        return Advice("capture", f"The model's own code takes another path while it is exported: {asked}. {remedy}")
    if judged.op.fault in ("branch", "read"):
        return None
    if clue.kind == "right-at-opset":
        return Advice(
            "translation", f"It passes at opset {clue.opset}. Export with that or a higher one.", opset=clue.opset
        )
    if clue.kind == "right-unoptimized":
        return Advice("exporter-optimizer", (GENERAL | provenance.remedies)["optimizer"])
    return None


def _is_kept(stage: Stage, provenance: Provenance) -> bool:
    """Whether the user has the file itself, and maybe no code that makes it."""
    is_the_source = isinstance(stage.original, OnnxOriginal) and not (provenance.call or stage.step)
    return provenance.committed or is_the_source


def _for_runtime(check: RuntimeCheck, judged: FileOp, provenance: Provenance, clue: Clue | None) -> Advice | None:
    fault = judged.op.fault
    runtime = check.runner.runtime.name
    is_kept = _is_kept(check.stage, provenance)
    if fault in ("branch", "read"):
        return None
    report = f"Try another version of {runtime} or another opset, or report it there."
    if fault in ("run in file", "run when optimized"):
        shapes = "Check the shapes that the file declares for its tensors, by which the runtime plans its memory."
        if fault == "run when optimized":
            return Advice("runtime-optimizer", f"It runs with the runtime's optimizations off. {shapes} {report}")
        return Advice("runtime", f"{shapes} {report}")
    op_types = {member.node.op_type for member in judged.members}
    if fault == "fusion" and runtime == "onnxruntime" and judged.op.is_random and "Dropout" in op_types:
        return Advice("runtime-optimizer", REMOVED_DROPOUT)
    if fault == "fusion" and runtime == "onnxruntime":
        avoid = "Deploy it so" if is_kept else "Write these lines another way so that they are not fused"
        return Advice(
            "runtime-optimizer",
            f"It passes with onnxruntime's graph optimizations off (ORT_DISABLE_ALL). {avoid}, "
            "and report it to onnxruntime.",
        )
    if fault == "distribution" and runtime == "onnxruntime" and "Bernoulli" in op_types:
        return Advice("runtime", INVERTED_BERNOULLI)
    if symptoms.lacks_kernel(judged.verdict.difference.reason or ""):
        lacks = f"{runtime} has no kernel for this op with these types. Try another version or provider of it"
        if is_kept:
            return Advice("runtime", f"{lacks}, or get the file in another dtype or opset.")
        return Advice("runtime", f"{lacks}, another opset, or cast the op's inputs to float32 or int64.")
    if fault == "fusion" or (clue and clue.kind == "right-in-reference"):
        return Advice("runtime", f"The runtime lacks this op or gets it wrong. {report}")
    return None


def _for_capture(check: RuntimeCheck, op: ObservedOp, provenance: Provenance) -> Advice | None:
    remedies = GENERAL | provenance.remedies
    fault, right_on = op.fault, op.diagnosis.right_on
    if (fault == "branch" or right_on) and (cache := frozen.cache_before(check, op)):
        name, line = cache
        return Advice("capture", FILLED_CACHE.format(name, f"{line.file}:{line.line}"))
    if fault == "branch":
        return Advice("capture", remedies["branch"])
    remedy = remedies["read"]
    if right_on and fault != "read":
        remedy = f"It passes on {right_on}, so a size may be baked in. {remedies['size']}"
    if freezing := frozen.explaining(check, op, provenance.frozen):
        lines = ", ".join(f"{line.file}:{line.line}" for line in freezing.lines)
        return Advice("capture", f"The tracer warns that it froze a value at {lines}. {remedy}", freezing.sources)
    if fault == "read" or right_on:
        return Advice("capture", remedy)
    return None


def _for_export(stage: Stage, judged: FileOp, provenance: Provenance, clue: Clue | None) -> Advice:
    fault, sources = judged.op.fault, judged.op.sources
    if provenance.committed:
        again = f"If the source changed on purpose, export {stage.label} again."
        return Advice(None, f"{again} Otherwise mend this op in it.")
    if _is_kept(stage, provenance):
        return Advice(None, f"Mend this node in {stage.label}, or get the file anew from the tool that made it.")
    if fault == "magnified":
        return Advice(
            "translation", "Export this op in float64, or make what follows it less sensitive to its last digit."
        )
    if any(_trains(member.node) for member in judged.members):
        return Advice("capture", "It was exported in training mode. Export in eval mode, with no `training` option.")
    if provenance.source:
        same = f"Check that the command exports what {provenance.source} builds: the same weights, ops and mode."
        if fault in ("dropped", "weights"):
            return Advice(None, same)
        return Advice(None, f"{same} If it fails without 'source' too, the exporter is at fault.")
    if provenance.call:
        same = f"Check that {provenance.call} exports the source as it is: the same weights, ops, mode and options."
        return Advice(None, f"{same} If it fails without export.call too, the exporter is at fault.")
    if fault == "dropped":
        return Advice(
            "capture",
            "The exporter did not see this op. If it writes in place, make it return a new tensor; "
            "otherwise look for code that skips it while exporting.",
        )
    if clue and clue.kind == "wrong-when-captured":
        return Advice(
            "capture", "The exporter did not see this op as it runs. Write it out of place, with plain tensor ops."
        )
    if sources and sources[0].op.endswith(".apply"):
        return Advice("translation", "This function brings its own translation. Make `symbolic` and `forward` agree.")
    return Advice("translation", REWRITE)


def _trains(node: onnx.NodeProto) -> bool:
    """Exporters leave a Dropout out in eval mode, or give it no third input."""
    if node.op_type == "Dropout":
        return len(node.input) > 2
    return node.op_type == "BatchNormalization" and bool(attribute(node, "training_mode", 0))


def for_refused_export(layer: ExportLayer | None, reason: str) -> str | None:
    """None where only writing the op another way helps."""
    if "not part of the active trace" in reason:
        return "The tracer cannot enter a scripted submodule. Script the whole model, or none of it."
    if layer == "capture":
        return "Say it with tensor ops that the exporter can capture."
    return None


def _after_conversion(stage: Stage, judged: FileOp) -> str:
    whose = "the step's option" if stage.maker == "step" else "the converter's"
    if stage.rules.budget == "fp16":
        keep = f"Keep this node in float32 with {whose} node_block_list or op_block_list."
        return f"The overflow of float16 starts here. {keep}" if judged.verdict.difference.non_finite else keep
    if stage.rules.budget == "int8" and not stage.rules.is_mirrored:
        return f"Keep this node in float with {whose} nodes_to_exclude, or try per_channel."
    if stage.maker == "command":
        return "The command changed what this op computes after the export. Mend or drop that conversion."
    return f"The step {stage.step} changed what this op computes. Change its options, or leave it out."
