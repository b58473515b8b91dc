"""What to do about a file that is lossy, on purpose or not."""

from gate import pasted
from gate.judge.decide.observation import Fault
from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of
from gate.judge.lossy import budgets
from gate.judge.observe.op import FileOp
from gate.judge.observe.stage import Stage

KEEP_IN_FLOAT = "Keep this node in float with the quantizer's option nodes_to_exclude"
BY_FAULT: dict[Fault | None, str] = {
    "clipping": "Calibrate on data like the samples, with the same preprocessing, or give 'samples' like that data.",
    "coarse": f"Its values need finer steps. {KEEP_IN_FLOAT}, or check the calibration data and per_channel.",
    "weights": "Quantize the original's weights again. If the quantizer moves them on purpose, set tolerance.ops.",
    "arithmetic": "Rounding does not explain this. Check its weights, scales and zero points, or quantize it again.",
}
WHAT_IT_IS = {"int8": "is quantized", "fp16": "computes in float16"}


def for_op(judged: FileOp) -> str | None:
    stage, fault = judged.aligned.stage, judged.op.fault
    if stage.rules.is_mirrored:
        return None
    if fault == "values" and _is_lossy(judged):
        return missing_budget(stage)
    return BY_FAULT.get(fault) if stage.rules.budget else None


def _is_lossy(judged: FileOp) -> bool:
    alignment, members = judged.aligned.alignment, judged.op.region.nodes
    graph = alignment.graph
    is_half = any(dtype_of(alignment.fed.get(name)) == "float16" for index in members for name in graph.reads[index])
    return is_half or any(op_kinds.is_quantized(graph.nodes[index].op_type) for index in members)


def missing_budget(stage: Stage) -> str | None:
    """Which key to set, where the file is lossy, the original is not, and nothing says that this is meant."""
    if stage.rules.budget:
        return None
    answers = stage.answers
    if isinstance(answers.original, OnnxOriginal):
        budget = budgets.added(answers.original.graph, stage.graph)
    else:
        trace = answers.trace(answers.samples[0])
        parts = budgets.lossy_parts(stage.graph)
        if any(dtype_of(ref) == "float16" for ref in trace.values):
            del parts["fp16"]
        budget = next(iter(parts), None)
    if budget is None:
        return None
    key = pasted.keys(tolerance={"budget": budget})
    return f"The file {WHAT_IT_IS[budget]}. If that is meant, set {key}, or give compare --budget {budget}."
