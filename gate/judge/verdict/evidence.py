"""Say of each op how it was judged, and let it pass only where a fault would have shown."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gate.judge.numerics.compare import Difference
from gate.judge.numerics.probes import is_informative
from gate.judge.verdict import made_up, replay, sight
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict
from gate.judge.verdict.sight import FEW_LABELS, Sight
from gate.judge.verdict.variation import Variation
from gate.model.result import Evidence
from gate.worker import values

IsShown = Callable[[Sequence[int]], bool]  # whether another sample has shown a region of these very nodes
ROUNDS = 3 * len(made_up.STYLES)  # for one op; a single truth value needs about a dozen
ROUNDS_IN_ALL = 1500
DIFFERS = "on made-up values it differs from the original"
HELP = "Give 'samples', or a 'range' or 'dims', on which it has more to show"


def weigh(aligned: Aligned, variation: Variation, verdicts: list[Verdict], is_shown: IsShown) -> list[Verdict]:
    examiner = _Examiner(aligned, variation, is_shown)
    sights = {verdict: examiner.examine(verdict) for verdict in verdicts if verdict.status == "pass"}
    owned = _with_those_that_show_them(sights)
    weighed = []
    for verdict in verdicts:
        if verdict in sights:
            weighed += _split(variation, verdict, owned[verdict], sights[verdict])
        else:
            weighed.append(replace(verdict, evidence=_without_a_pass(variation, verdict)))
    return weighed


def isolation(variation: Variation, verdict: Verdict) -> Evidence:
    """Several ops of the original in one node are a known fusion, as a convolution with its batch norm."""
    region, trace = verdict.region, variation.alignment.trace
    if any(trace.ops[op].opaque for op in region.ops):
        return "merged"
    if len(region.ops) < 2 or len(variation.computing_nodes(region.nodes)) < 2:
        return "alone"
    return "alone" if len(variation.computing_ops(region.ops)) < 2 else "merged"


def _without_a_pass(variation: Variation, verdict: Verdict) -> Evidence:
    alignment = variation.alignment
    has_run = all(name in alignment.made for index in verdict.nodes for name in alignment.graph.writes[index])
    if verdict.status == "unchecked":
        return "weak" if has_run else "none"
    if verdict.status == "known" and not has_run:
        return "none"
    return isolation(variation, verdict)


def _with_those_that_show_them(sights: dict[Verdict, Sight]) -> dict[Verdict, list[int]]:
    """A node that serves several ops goes to one whose result shows it."""
    showing: dict[int, Verdict] = {}
    for verdict, seen in sights.items():
        if not seen.doubt:
            showing |= {index: verdict for index in verdict.region.nodes if index not in seen.hidden}
    owned: dict[Verdict, list[int]] = {verdict: [] for verdict in sights}
    for verdict, seen in sights.items():
        for index in verdict.nodes:
            is_shown = not seen.doubt and index not in seen.hidden
            owned[verdict if is_shown else showing.get(index, verdict)].append(index)
    return owned


def _split(variation: Variation, verdict: Verdict, nodes: list[int], seen: Sight) -> list[Verdict]:
    parts = []
    hidden = sorted(seen.hidden.intersection(nodes))
    if seen.hider is not None and hidden:
        hider = variation.alignment.graph.label(seen.hider)
        cause = f"{hider.op_type} {hider.name} hides its values, which match none of the original's"
        weak = _weak(verdict, hidden, f"{cause}. Make them an output to have them judged")
        parts.append(_suspected(variation, weak))
    rest = sorted(set(nodes) - seen.hidden)
    shows_data = not variation.in_export.isdisjoint(verdict.region.results)
    judged = replace(verdict, nodes=rest, evidence=isolation(variation, verdict), shows_data=shows_data)
    if seen.doubt:
        weak = _weak(verdict, rest, f"{seen.doubt}. {HELP}")
        if variation.leaves_numbers_unpaired(verdict.region.ops) or DIFFERS in seen.doubt:
            weak = _suspected(variation, weak)
        judged = replace(weak, matched=seen.matched, if_shown=judged) if seen.doubt == FEW_LABELS else weak
    return [*parts, judged] if rest or not verdict.nodes else parts


def _suspected(variation: Variation, weak: Verdict) -> Verdict:
    """Where its nodes have made real data that matches nothing. Empty tensors match nothing anyway."""
    alignment = variation.alignment
    written = [name for index in weak.nodes for name in alignment.graph.writes[index]]
    unpaired = [name for name in written if name in variation.in_export and name not in alignment.pairs]
    if any(is_informative(values.load(alignment.made.get(name))) for name in unpaired):
        return replace(weak, cause="hidden")
    return weak


def _weak(verdict: Verdict, nodes: list[int], reason: str) -> Verdict:
    difference = Difference(True, reason)
    cause = verdict.cause if verdict.cause == "tie" else None
    return replace(verdict, status="unchecked", cause=cause, nodes=nodes, difference=difference, evidence="weak")


class _Examiner:
    def __init__(self, aligned: Aligned, variation: Variation, is_shown: IsShown) -> None:
        self.aligned = aligned
        self.variation = variation
        self.is_shown = is_shown
        self.generator = np.random.default_rng(0)
        self.rounds_left = ROUNDS_IN_ALL

    def examine(self, verdict: Verdict) -> Sight:
        alignment, region = self.aligned.alignment, verdict.region
        was_cut_short = not alignment.gave_up.isdisjoint(region.results)
        if was_cut_short and self.variation.leaves_numbers_unpaired(region.ops):
            return Sight("the search for a fault inside it was cut short")
        seen = sight.look(self.variation, region, alignment.fed, verdict.difference)
        if not seen.doubt or self.is_shown(region.nodes):
            return seen
        return self._on_made_up_values(verdict, seen)

    def _on_made_up_values(self, verdict: Verdict, seen: Sight) -> Sight:
        """They can show that an op is right. That it is wrong they cannot, as no input of the model may give them."""
        again = replay.prepare(self.aligned, self.variation, verdict.region)
        if again is None or not again.given:
            return seen
        matched = Counter(seen.matched)
        for turn in range(min(ROUNDS, self.rounds_left)):
            self.rounds_left -= 1
            replayed = again.on_made_up(made_up.STYLES[turn % len(made_up.STYLES)], self.generator)
            if replayed is None:
                if turn + 1 == len(made_up.STYLES) and not matched:
                    break
                continue
            if not replayed.difference.ok:
                return Sight(f"{seen.doubt}, and {DIFFERS}")
            found = sight.look(self.variation, verdict.region, replayed.known, replayed.difference).with_labels(matched)
            if not found.doubt:
                return found
            matched = found.matched or matched
        return seen
