"""An op of the original that never reaches a file: the exporter refuses it, or no file could hold it."""

from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Observation
from gate.judge.decide.rule import decide
from gate.model.result import Layer, Op, Source


def as_op(
    sources: tuple[Source, ...],
    reason: str,
    layer: Layer | None,
    next_step: str,
    *,
    sample: str | None = None,
    is_accepted: bool = False,
) -> Op:
    """The op for the report. `is_accepted` is for a known failure."""
    verdict = decide([Observation("export", Difference(False, reason))], is_accepted=is_accepted)
    return Op(
        verdict.status,
        sources=sources,
        reason=reason,
        layer=layer,
        next_step=next_step,
        sample=sample,
        evidence=verdict.evidence,
    )
