"""Which unpaired tensor of the export may stand for which unpaired tensor of the original. Trials decide.

A *site* is an unpaired tensor of the export, and a *suspect* one of the original.
"""

import enum
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gate.judge.align.alignment import Alignment
from gate.judge.align.likeness import awaits_rounding
from gate.judge.align.matching import Dtypes
from gate.judge.align.regions import source_ops
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import shape_of
from gate.judge.numerics.probes import correlation, probe
from gate.worker import values

# These bound the work for one fault. They reach well past the longest decomposition of one op.
MOST_SUSPECTS = 32
MOST_SITES = 160
SITES_FOR_A_SUSPECT = 6
FIRST_SUSPECTS, SITES_FOR_A_FIRST_SUSPECT = 4, 24  # a fault is most often in the first ops behind the last pair
GUESSES_OF_A_KIND = 60  # so that many poor guesses of one kind do not crowd out the next kind
IDLE_OPS_AHEAD = 4
CORRELATED = 0.5  # four standard deviations above what chance gives for 64 probes
CLOSE = 0.98  # an error of up to a fifth of the tensor's scale
FEWEST_PROBES_FOR_CLOSE = 16
NEAR_OPS = 3  # that compute something; a fault further behind the last pair would have another op to blame first
PROPORTIONAL = 1 - 1e-9
SAME_ENERGY = (0.8, 1.25)  # a factor within about a tenth of 1 is a stale weight, not a constant that was moved


class Likeness(enum.IntEnum):
    """Why a site may stand for a suspect, best first."""

    NAMED = 0
    CLOSE = 1
    NEXT = 2  # of the same shape, and on both sides the very next thing computed
    RESEMBLES = 3
    SAME_SHAPE = 4
    OTHER_SHAPE = 5


class Guess(NamedTuple):
    """Sorts best first."""

    likeness: Likeness
    suspect_rank: int
    site_rank: int
    site: str
    tensor: int


class Counterpart(NamedTuple):
    site: str
    tensor: int
    certain: bool


def before(alignment: Alignment, end: str, weakest: Likeness) -> list[Guess]:
    """Guesses among the tensors that lead to `end`, likeliest first. One that is too late is narrowed afterwards."""
    nodes = alignment.graph.cone([end], alignment.pairs)
    sites = _nearest_first(alignment, sites_before(alignment, nodes, end))
    if not sites:
        return []
    suspects = _suspects(alignment, nodes, end, sites)
    grader = _Grader(alignment, nodes, sites, _first_draw(alignment, nodes, end, suspects))
    ranked: list[Guess] = []
    for suspect_rank, tensor in enumerate(suspects):
        if not alignment.trace.values[tensor]:
            continue
        found = []
        for site_rank, site in enumerate(sites):
            likeness = grader.grade(site, tensor)
            if likeness is not None and likeness <= weakest:
                found.append(Guess(likeness, suspect_rank, site_rank, site, tensor))
        most = SITES_FOR_A_FIRST_SUSPECT if suspect_rank < FIRST_SUSPECTS else SITES_FOR_A_SUSPECT
        ranked += sorted(found)[:most]
    guesses = []
    for likeness in Likeness:
        guesses += sorted(guess for guess in ranked if guess.likeness == likeness)[:GUESSES_OF_A_KIND]
    return guesses


def sites_before(alignment: Alignment, nodes: list[int], end: str) -> list[str]:
    graph = alignment.graph
    names = (name for index in nodes if graph.nodes[index].op_type != "Constant" for name in graph.writes[index])
    unpaired = (name for name in names if name != end and name not in alignment.pairs)
    used = (name for name in unpaired if name in graph.consumers and name not in alignment.for_shape)
    return [name for name in used if not awaits_rounding(alignment, name)]


def _nearest_first(alignment: Alignment, sites: list[str]) -> list[str]:
    from_inputs = sorted((name for name in sites if alignment.frontier[name]), key=alignment.depth.__getitem__)
    from_weights = [name for name in sites if not alignment.frontier[name]]
    return from_inputs[:MOST_SITES] + from_weights[:MOST_SITES]


def _suspects(alignment: Alignment, nodes: list[int], end: str, sites: list[str]) -> list[int]:
    """In the original's order; then the sites' namesakes; then the very tensors that the nodes are fed."""
    trace = alignment.trace
    given = alignment.paired_inputs(nodes)
    result = alignment.expected(end)
    if result is not None:
        ops = source_ops(alignment, nodes, [result])
    else:
        roots = {twin for each in given for twin in trace.twins(each)}
        ops = trace.upstream(trace.downstream(roots, alignment.is_unclaimed, MOST_SUSPECTS), alignment.is_claimed)
    between = _unclaimed_results(alignment, ops)[: 2 * MOST_SUSPECTS]
    # An op that happens to change nothing on this sample may still be exported wrongly.
    idle = [
        tensor
        for each in given
        for tensor in trace.downstream([each], alignment.is_unclaimed, IDLE_OPS_AHEAD)
        if trace.same(tensor, each)
    ]
    namesakes = filter(alignment.is_unclaimed, (trace.hints[site] for site in sites if site in trace.hints))
    return list(dict.fromkeys([*sorted({*between, *idle}), *namesakes, *sorted(given)]))


def _unclaimed_results(alignment: Alignment, ops: list[int]) -> list[int]:
    return [tensor for op in ops for tensor in alignment.trace.ops[op].outputs if alignment.is_unclaimed(tensor)]


def _first_draw(alignment: Alignment, nodes: list[int], end: str, suspects: list[int]) -> int:
    """The first random tensor of the original in this stretch; 0 unless it draws at least as often as these nodes."""
    tensors = [each for each in suspects if alignment.is_unclaimed(each)]
    if (result := alignment.expected(end)) is not None:
        tensors.append(result)
    theirs = set(filter(alignment.trace.is_random, tensors))
    ours = [index for index in nodes if op_kinds.may_draw(alignment.graph, index)]
    if len(ours) > len(theirs):
        return 0
    return min(theirs, default=0)


class _Grader:
    def __init__(self, alignment: Alignment, nodes: list[int], sites: list[str], first_draw: int) -> None:
        self.alignment = alignment
        self.first_draw = first_draw
        self.given = alignment.paired_inputs(nodes)
        self.probes = {site: probe(values.load(alignment.made.get(site))) for site in sites}
        self.drawn: set[str] = set()  # made from random numbers
        graph = alignment.graph
        for index in nodes:
            if not self.drawn.isdisjoint(graph.reads[index]) or op_kinds.may_draw(graph, index):
                self.drawn.update(graph.writes[index])

    def grade(self, site: str, tensor: int) -> Likeness | None:
        alignment, trace = self.alignment, self.alignment.trace
        if site in self.drawn and tensor < self.first_draw:  # both draw here, and this tensor is not yet random
            return None
        fits = alignment.matcher.fits(alignment.made.get(site), tensor)
        if tensor in self.given:  # the export does something to a value that the original leaves alone
            return Likeness.SAME_SHAPE if fits and tensor in alignment.frontier[site] else None
        if trace.hints.get(site) == tensor:
            return Likeness.NAMED
        if fits:
            return self._grade_fitting(site, tensor)
        if site not in alignment.made:
            return Likeness.SAME_SHAPE
        if alignment.frontier[site] and shape_of(alignment.made[site]) is not None:
            return Likeness.OTHER_SHAPE
        return None

    def _grade_fitting(self, site: str, tensor: int) -> Likeness:
        trace = self.alignment.trace
        if site in self.drawn and trace.is_random(tensor):
            return Likeness.NAMED
        alike = correlation(self.probes[site], trace.probe(tensor))
        if alike > CLOSE and self.probes[site].size >= FEWEST_PROBES_FOR_CLOSE:
            return Likeness.CLOSE
        if alike > CORRELATED:
            return Likeness.RESEMBLES
        if self.alignment.depth[site] == 1 and self.given.issuperset(trace.ops[trace.producer[tensor]].inputs):
            return Likeness.NEXT
        return Likeness.SAME_SHAPE


def counterparts(alignment: Alignment, name: str) -> Iterator[Counterpart]:
    """Sites and suspects inside the op that ends in the paired tensor `name`, which look like each other."""
    if name not in alignment.pairs:
        return
    nodes = alignment.graph.cone([name], alignment.pairs)
    sites = sites_before(alignment, nodes, name)[-MOST_SITES:]
    if not sites:
        return
    for op in source_ops(alignment, nodes, [alignment.pairs[name].tensor])[:MOST_SUSPECTS]:
        for tensor in filter(alignment.is_unclaimed, alignment.trace.ops[op].outputs):
            yield from _counterparts_of(alignment, tensor, sites)


def _counterparts_of(alignment: Alignment, tensor: int, sites: list[str]) -> Iterator[Counterpart]:
    trace = alignment.trace
    fitting = [site for site in sites if alignment.matcher.fits(alignment.made.get(site), tensor)]
    if not fitting or any(map(alignment.is_claimed, trace.twins(tensor))):
        return
    fitting = [site for site in fitting if trace.hints.get(site) == tensor] or fitting
    probes = {site: probe(values.load(alignment.made[site])) for site in fitting}
    correlations = {site: correlation(probes[site], trace.probe(tensor)) for site in fitting}
    for site in sorted(fitting, key=correlations.__getitem__, reverse=True):
        is_named = trace.hints.get(site) == tensor
        is_alike = correlations[site] > CORRELATED
        is_made_alike = _is_made_alike(alignment, site, tensor, correlations)
        if is_named or is_made_alike or (is_alike and not is_scaled_copy(probes[site], trace.probe(tensor))):
            yield Counterpart(site, tensor, certain=is_named or (is_alike and is_made_alike))


def _is_made_alike(alignment: Alignment, site: str, tensor: int, correlations: dict[str, float]) -> bool:
    """From the same inputs, and no later tensor comes closer: a MatMul resembles its Linear too."""
    graph, trace = alignment.graph, alignment.trace
    inputs = frozenset(trace.ops[trace.producer[tensor]].inputs)
    if not inputs or alignment.frontier[site] != inputs:
        return False
    if correlations[site] <= CLOSE and not is_as_far(alignment, site, tensor):
        return False
    following = [name for index in graph.consumers[site] for name in graph.writes[index]]
    return all(correlations.get(name, -1) <= correlations[site] for name in following)


def idle_sites(alignment: Alignment, name: str) -> Iterator[tuple[str, int]]:
    """Before the mismatch `name`: nodes that hand their input on where the original changes it, as a loose Clip."""
    graph, trace = alignment.graph, alignment.trace
    nodes = graph.cone([name], alignment.pairs)
    suspects = _unclaimed_results(alignment, source_ops(alignment, nodes, [alignment.pairs[name].tensor]))
    for site in graph.needs(nodes):
        if site not in graph.producer or site not in alignment.pairs or alignment.pairs[site].basis != "value":
            continue
        op_type = graph.nodes[graph.producer[site]].op_type
        tensor = alignment.pairs[site].tensor
        does_nothing_by_design = op_type != "Identity" and op_type in {"Cast", "CastLike", "Expand", *op_kinds.VIEWS}
        if does_nothing_by_design or tensor not in alignment.paired_inputs(graph.cone([site], alignment.pairs)):
            continue
        for suspect in suspects[:MOST_SUSPECTS]:
            maker = trace.ops[trace.producer[suspect]]
            if tensor in maker.inputs and alignment.matcher.fits(alignment.made.get(site), suspect):
                yield site, suspect


def first_retyped(alignment: Alignment, name: str, dtypes: Dtypes) -> tuple[str, int] | None:
    """The earliest site before `name` that differs from a suspect in nothing but these dtypes."""
    matcher = alignment.matcher
    nodes = alignment.graph.cone([name], alignment.pairs)
    suspects = _unclaimed_results(alignment, source_ops(alignment, nodes, [alignment.pairs[name].tensor]))
    for site in sites_before(alignment, nodes, name)[:MOST_SITES]:
        made = alignment.made.get(site)
        alike = [tensor for tensor in suspects if matcher.differing_dtypes(made, tensor) == dtypes]
        if found := matcher.first_match(made, alike, ()):
            return site, found.tensor
    return None


def is_as_far(alignment: Alignment, site: str, tensor: int) -> bool:
    """Whether the two lie close behind the last pairs, and about equally far."""
    ops = alignment.trace.upstream([tensor], alignment.is_claimed)
    computing = [op for op in ops if not alignment.trace.ops[op].view]
    most_nodes = 2 * len(ops) + 1  # a simple op becomes one node or two, and there may be a cast
    return alignment.depth[site] <= most_nodes and len(computing) <= NEAR_OPS


def is_scaled_copy(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Exporters move constant factors around, such as attention's."""
    if correlation(ours, theirs) <= PROPORTIONAL:
        return False
    least, most = SAME_ENERGY
    return not least < float(ours @ ours) / float(theirs @ theirs) < most
