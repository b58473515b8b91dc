"""What an agreeing run of an op has shown: had a node been wrong, would the results have differed?"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gate.judge.align import hiding
from gate.judge.align.regions import Region
from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Doubt, Observation, Tally
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, is_float
from gate.judge.numerics import signal
from gate.judge.numerics.probes import is_informative
from gate.judge.numerics.scale import scale
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.variation import Variation
from gate.worker import values
from gate.worker.protocol import Ref


def on_the_sample(aligned: Aligned, region: Region, draft: Observation) -> Observation:
    """Complete an observation that was made on the sample's own values."""
    alignment, variation = aligned.alignment, aligned.variation
    draft = replace(draft, origin=aligned.sample.origin)
    if draft.differs or draft.doubt:
        return draft
    if not alignment.gave_up.isdisjoint(region.results) and variation.leaves_numbers_unpaired(region.ops):
        seen = replace(draft, doubt="cut short")
    else:
        seen = with_doubts(variation, region, alignment.fed, draft)
    if seen.doubt and variation.leaves_numbers_unpaired(region.ops):
        return replace(seen, is_unmatched=has_unmatched_data(variation, region.nodes))
    return seen


def with_doubts(variation: Variation, region: Region, known: Mapping[str, Ref], draft: Observation) -> Observation:
    """Complete an observation that agrees. `known` has what the region's nodes read and made in that run."""
    alignment = variation.alignment
    tensors = [alignment.pairs[name].tensor for name in region.results]
    if variation.in_export.isdisjoint(region.results) and variation.in_original.isdisjoint(tensors):
        return draft  # it depends on sizes and weights alone, which any sample shows
    results = [values.load(known[name]) for name in region.results]
    counted = draft.retry.difference if draft.retry else draft.difference
    if doubt := _doubt_about_results(results, counted) or _doubt_about_nodes(variation, region, known):
        return replace(draft, doubt=doubt)
    hidden = _hidden(variation, region, known)
    if hidden.hiders:
        hider = alignment.graph.label(hidden.hiders[-1])
        draft = replace(draft, hidden=frozenset(hidden.nodes), detail=f"{hider.op_type} {hider.name}")
    tallies = [signal.tally(result) for result in results]
    if any(tally is None for tally in tallies):
        return draft
    labels: Tally = sum(filter(None, tallies), Counter())
    return replace(draft, doubt="few labels", labels=labels)


def has_unmatched_data(variation: Variation, nodes: list[int]) -> bool:
    """Whether these nodes have made real data that equals none of the original's. Empty tensors never do."""
    alignment = variation.alignment
    written = [name for index in nodes for name in alignment.graph.writes[index]]
    unpaired = [name for name in written if name in variation.in_export and name not in alignment.pairs]
    return any(is_informative(values.load(alignment.made.get(name))) for name in unpaired)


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


def _doubt_about_results(results: list[object], difference: Difference) -> Doubt | None:
    applied = difference.applied
    atol = 0.0
    if applied and applied.kind in ("automatic", "configured") and len(results) == 1:
        atol = applied.atol or 0.0
    blanks = [signal.blank(result, atol) for result in results]
    # Labels that are all alike still count beside those of other runs.
    are_labels = all(map(_is_exact, results)) and set(blanks) <= {"constant", "zero"}
    if all(blanks) and not are_labels:
        return blanks[0]
    if applied and applied.kind == "rounding" and isinstance(results[0], np.ndarray):
        is_wide = (applied.atol or 0.0) > thresholds.WIDE_ROUNDING * scale(results[0])
        return "all rounding" if is_wide else None
    return None


def _is_exact(result: object) -> bool:
    return isinstance(result, np.ndarray) and not is_float(result.dtype.name) and result.dtype.kind != "c"


def _doubt_about_nodes(variation: Variation, region: Region, known: Mapping[str, Ref]) -> Doubt | None:
    graph = variation.alignment.graph
    computing = variation.computing_nodes(region.nodes)
    if not computing:
        return None
    data = [name for name in graph.needs(computing) if name in variation.in_export]
    entering = [name for name in data if name in variation.alignment.pairs and is_float(dtype_of(known.get(name)))]
    if any(signal.is_zero(values.load(known[name])) for name in entering):
        return "zero input"
    last = graph.nodes[computing[-1]]
    if hiding.is_saturated(graph, computing[-1], known):
        return "saturated"
    if (bounds := op_kinds.clip_bounds(last, known)) and last.output[0] in known:
        clipped = values.load(known[last.output[0]])
        if not all((clipped == np.asarray(bound, clipped.dtype)).any() for bound in bounds):
            return "bound not reached"
    return None


def _hidden(variation: Variation, region: Region, known: Mapping[str, Ref]) -> hiding.Hidden:
    """The nodes whose values a later node of the region hides. One op of the original answers for its own inside."""
    alignment = variation.alignment
    is_recorded = not any(alignment.trace.ops[op].opaque for op in region.ops)
    if (is_recorded and len(region.ops) < 2) or not variation.leaves_numbers_unpaired(region.ops):
        return hiding.Hidden(set(), [], set())
    graph, variable = alignment.graph, variation.in_export
    return hiding.find(graph, region.nodes, region.results, known, variable, by_selection=is_recorded)
