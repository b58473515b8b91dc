"""What one agreeing run of an op has shown: had a node been wrong, would the results have differed?"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gate.judge.align import hiding
from gate.judge.align.regions import Region
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, is_float
from gate.judge.numerics import signal
from gate.judge.numerics.compare import Difference
from gate.judge.numerics.scale import scale
from gate.judge.numerics.signal import Tally
from gate.judge.verdict.variation import Variation
from gate.worker import values
from gate.worker.protocol import Ref

WIDE_PARDON = 0.1  # of a result's scale; with so much room for rounding, a fault fits too
FEW_LABELS = "its few labels or truth values may match by chance"


@dataclass(frozen=True)
class Sight:
    doubt: str | None = None  # why the results show nothing
    matched: Tally = field(default_factory=Counter)  # where that is for want of more labels
    hidden: frozenset[int] = frozenset()  # nodes that the results would not show even so
    hider: int | None = None

    def with_labels(self, more: Tally) -> "Sight":
        if self.doubt != FEW_LABELS:
            return self
        matched = self.matched + more
        doubt = None if signal.is_beyond_chance(matched) else FEW_LABELS
        return Sight(doubt, matched, self.hidden, self.hider)


def look(variation: Variation, region: Region, known: Mapping[str, Ref], difference: Difference) -> Sight:
    """`known` has what the region's nodes read and made in that run."""
    alignment = variation.alignment
    is_fixed = variation.in_export.isdisjoint(region.results) and variation.in_original.isdisjoint(
        alignment.pairs[name].tensor for name in region.results
    )
    if is_fixed:
        return Sight()
    results = [values.load(known[name]) for name in region.results]
    doubt = _doubt_about_results(results, difference) or _doubt_about_nodes(variation, region, known)
    if doubt:
        return Sight(doubt)
    hidden = _hidden(variation, region, known)
    hider = hidden.hiders[-1] if hidden.hiders else None
    tallies = [signal.tally(result) for result in results]
    if any(tally is None for tally in tallies):
        return Sight(hidden=frozenset(hidden.nodes), hider=hider)
    matched: Tally = sum(filter(None, tallies), Counter())
    return Sight(FEW_LABELS, Counter(), frozenset(hidden.nodes), hider).with_labels(matched)


def hidden_from_outputs(variation: Variation) -> list[str]:
    """The last paired tensors that the outputs show only through an op that hides them."""
    alignment = variation.alignment
    graph, known = alignment.graph, alignment.fed
    hidden = hiding.find(graph, range(len(graph.nodes)), graph.outputs, known, variation.in_export).tensors
    found = []
    for index, written in enumerate(graph.writes):
        for name in hidden.intersection(written).intersection(alignment.pairs):
            is_last = any(hiding.hides(graph, reader, known) for reader in graph.consumers[name])
            if is_last and graph.nodes[index].op_type != "Cast" and not hiding.hides(graph, index, known):
                found.append(name)
    return sorted(found)


def _doubt_about_results(results: list[object], difference: Difference) -> str | None:
    applied = difference.applied
    atol = 0.0
    if applied and applied.kind in ("automatic", "configured") and len(results) == 1:
        atol = applied.atol or 0.0
    blanks = [signal.blank(result, atol) for result in results]
    are_labels = all(signal.tally(result) is not None for result in results)
    if all(blanks) and not (are_labels and set(blanks) <= {"constant", "zero"} and _are_exact(results)):
        return f"its result is {blanks[0]}"
    if applied and applied.kind == "rounding" and isinstance(results[0], np.ndarray):
        is_wide = (applied.atol or 0.0) > WIDE_PARDON * scale(results[0])
        return "its result is little but rounding" if is_wide else None
    return None


def _are_exact(results: list[object]) -> bool:
    """Labels that are all alike still count beside those of other runs."""
    return all(isinstance(result, np.ndarray) and not is_float(result.dtype.name) for result in results)


def _doubt_about_nodes(variation: Variation, region: Region, known: Mapping[str, Ref]) -> str | None:
    graph = variation.alignment.graph
    computing = variation.computing_nodes(region.nodes)
    if not computing:
        return None
    data = [name for name in graph.needs(computing) if name in variation.in_export]
    entering = [name for name in data if name in variation.alignment.pairs and is_float(dtype_of(known.get(name)))]
    if any(signal.is_zero(values.load(known[name])) for name in entering):
        return "an input of it is all zeros, or empty"
    last = graph.nodes[computing[-1]]
    if hiding.is_saturated(graph, computing[-1], known):
        return "its result is saturated"
    if (bounds := op_kinds.clip_bounds(last, known)) and last.output[0] in known:
        clipped = values.load(known[last.output[0]])
        if not all((clipped == np.asarray(bound, clipped.dtype)).any() for bound in bounds):
            return "no value reaches its bound"
    return None


def _hidden(variation: Variation, region: Region, known: Mapping[str, Ref]) -> hiding.Hidden:
    """One op of the original answers for its own inside."""
    alignment = variation.alignment
    if len(region.ops) < 2 and not any(alignment.trace.ops[op].opaque for op in region.ops):
        return hiding.Hidden(set(), [], set())
    if not variation.leaves_numbers_unpaired(region.ops):
        return hiding.Hidden(set(), [], set())
    is_recorded = not any(alignment.trace.ops[op].opaque for op in region.ops)
    graph, variable = alignment.graph, variation.in_export
    return hiding.find(graph, region.nodes, region.results, known, variable, by_selection=is_recorded)
