"""What a verdict does not show, in a few words for its line. They hold no name, so no format need escape them."""

from collections import Counter
from collections.abc import Sequence

from gate.model.result import Evidence, ModelResult, Op

GAPS: dict[Evidence | None, str] = {"weak": "could not have shown a fault on these inputs", "none": "never ran"}
HOW_JUDGED: dict[Evidence, str] = {
    "alone": "compared by itself",
    "merged": "compared together with other ops",
    "weak": "its inputs could not have shown a fault",
    "none": "never compared",
}


def has_evidence(model: ModelResult) -> bool:
    """A report of version 1.0 has none."""
    return model.isolation is not None or any(op.evidence for op in model.ops)


def compared_nothing(model: ModelResult) -> bool:
    """It passes only because of a known failure."""
    is_excused = model.status == "pass" and any(op.status == "known" for op in model.ops)
    return is_excused and not model.coverage and has_evidence(model)


def has_gaps(model: ModelResult) -> bool:
    return has_evidence(model) and model.coverage < 1 and any(op.nodes and _gap(op) for op in model.ops)


def is_mostly_merged(model: ModelResult) -> bool:
    return model.isolation is not None and model.isolation < model.coverage / 2 and _nodes(model) > 0


def not_verified(models: Sequence[ModelResult]) -> str:
    """Of models that have gaps: "8 of 44 nodes not verified: 5 could not have shown a fault ..., 3 never ran"."""
    gaps: Counter[str] = Counter()
    for op in (op for model in models for op in model.ops):
        if op.nodes and (gap := _gap(op)):
            gaps[gap] += len(op.nodes)
    total = sum(map(_nodes, models))
    text = f"{gaps.total():,} of {total:,} nodes not verified"
    if len(gaps) == 1:
        return f"{text}, as {'it' if gaps.total() == 1 else 'they'} {next(iter(gaps))}"
    return f"{text}: {', '.join(f'{nodes:,} {gap}' for gap, nodes in gaps.most_common())}"


def caveats(models: Sequence[ModelResult], noun: str) -> list[str]:
    """For a line that speaks of all these models at once, each of which is a `noun`."""

    def among(some: Sequence[ModelResult], text: str) -> str:
        if len(models) == 1:
            return text
        return f"in {len(some):,} of {len(models):,} {noun}s, {text}"

    found = []
    if empty := list(filter(compared_nothing, models)):
        found.append(among(empty, "nothing compared"))
    if partial := list(filter(has_gaps, models)):
        found.append(among(partial, not_verified(partial)))
    if merged := list(filter(is_mostly_merged, models)):
        found.append(among(merged, "most ops were compared in groups, not one by one"))
    return found


def unjudged(model: ModelResult) -> dict[str, list[Op]]:
    """The unchecked ops by their reason, which says what would help; those of most nodes first."""
    groups: dict[str, list[Op]] = {}
    for op in model.ops:
        if op.status == "unchecked" and op.evidence and op.reason:
            groups.setdefault(op.reason, []).append(op)
    return dict(sorted(groups.items(), key=lambda group: -sum(len(op.nodes) for op in group[1])))


def _gap(op: Op) -> str | None:
    if op.evidence in ("alone", "merged"):
        return None
    if op.status == "known":
        return "came under a known failure"
    if op.evidence in GAPS:
        return GAPS[op.evidence]
    if op.status == "unchecked":
        return "could not be compared"
    return None


def _nodes(model: ModelResult) -> int:
    return sum(len(op.nodes) for op in model.ops)


def percent(share: float) -> int:
    """Rounded down, so that 100% means every node. A report may hold any number."""
    if not 0 <= share <= 1:
        return 100 if share > 1 else 0
    return int(share * 100 + 1e-9)
