"""A quantized file is judged on the batches that it was calibrated on, unless the config says what the model gets."""

from collections.abc import Sequence

from gate.judge.graph.load import Graph
from gate.judge.graph.refs import dtype_of, is_float, size_of
from gate.judge.lossy import budgets
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.pipeline.stages import Earlier
from gate.model.result import Finding
from gate.worker import values
from gate.worker.protocol import Feed

MOST_BATCHES = 16
ON_A_CONSTANT = "{} was calibrated on nothing but {:g}, so its ranges fit no real input. Calibrate it on data"


def domain_for(
    pipeline: Pipeline, earlier: Earlier, graph: Graph, batches: Sequence[Feed], label: str, step: str | None
) -> Earlier:
    """What the file `graph` inherits. `batches` are those of the last calibration before it was written."""
    batches = [feed for feed in batches if feed.keys() == earlier.graph.inputs.keys()]
    if not batches or budgets.added(earlier.graph, graph) != "int8":
        return earlier
    if (number := _one_number(batches)) is not None:
        pipeline.results.findings.append(Finding("step", ON_A_CONSTANT.format(label, number), step=step))
        return earlier
    if earlier.sampler.has_declared_values:
        return earlier
    chosen = batches[:: len(batches) // (MOST_BATCHES + 1) + 1]
    pipeline.private = [*pipeline.private, *chosen]
    return earlier.with_calibration([(f"calibration batch {at}", feed) for at, feed in enumerate(chosen, 1)])


def _one_number(batches: Sequence[Feed]) -> float | None:
    """The number that all floats of the batches are, if they are all alike."""
    refs = [ref for feed in batches for ref in feed.values() if is_float(dtype_of(ref)) and size_of(ref) > 1]
    has_other_data = any(size_of(ref) > 1 and not is_float(dtype_of(ref)) for ref in batches[0].values())
    ends = {float(end) for ref in refs for end in (values.load(ref).min(), values.load(ref).max())}
    return ends.pop() if len(ends) == 1 and not has_other_data else None
