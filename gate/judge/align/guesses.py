"""Which unpaired tensor of the export may stand for which unpaired tensor of the original. Trials decide."""

import enum
from collections.abc import Iterator

import numpy as np

from gate.judge import traits
from gate.judge.align import regions
from gate.judge.align.matching import correlation
from gate.judge.align.trace import probe, shape_of
from gate.judge.align.walk import Walk
from gate.worker import values

SUSPECTS = 32  # recorded tensors
PLACES = 160  # tensors of the export
PLACES_FOR_EACH, MOST_GUESSES = 6, 120
CORRELATED, CLOSE = 0.5, 0.98


class Evidence(enum.IntEnum):
    NAMED = 0
    CLOSE = 1
    NEXT = 2  # of the same shape, and on both sides the very next thing computed
    RESEMBLES = 3
    SAME_SHAPE = 4
    OTHER_SHAPE = 5


def before(walk: Walk, end: str, weakest: Evidence) -> list[tuple[Evidence, str, int]]:
    """Guesses among the tensors that lead to `end`, likeliest first. One that is too late is narrowed afterwards."""
    graph, trace = walk.graph, walk.trace
    nodes = graph.cone([end], walk.pairs)
    everywhere = _places(walk, nodes, end)
    if not everywhere:
        return []
    places = sorted((name for name in everywhere if walk.frontier[name]), key=walk.depth.__getitem__)[:PLACES]
    places += [name for name in everywhere if not walk.frontier[name]][:PLACES]  # made from weights alone
    drawn: set[str] = set()
    for index in nodes:
        if not drawn.isdisjoint(graph.reads[index]) or any(map(traits.may_be_random, graph.inside(graph.nodes[index]))):
            drawn.update(graph.writes[index])
    given = {walk.pairs[name].tensor for name in graph.needs(nodes) if name in walk.pairs}
    if (result := walk.pairs[end].tensor if end in walk.pairs else walk.outputs.get(end)) is not None:
        ops = regions.source_ops(walk, nodes, [result])
    else:
        ahead = trace.downstream({twin for each in given for twin in trace.twins(each)}, walk.is_free, SUSPECTS)
        ops = trace.upstream(ahead, lambda tensor: not walk.is_free(tensor))
    suspects = [tensor for op in ops for tensor in trace.ops[op].outputs if walk.is_free(tensor)][: 2 * SUSPECTS]
    # An op that happens to change nothing on this sample may still be exported wrongly.
    idle = [t for each in given for t in trace.downstream([each], walk.is_free, 4) if trace.same(t, each)]
    suspects = sorted({*suspects, *idle})
    suspects += [trace.hints[name] for name in places if name in trace.hints and walk.is_free(trace.hints[name])]
    probes = {name: probe(values.load(walk.own.get(name))) for name in places}

    def evidence(place: str, tensor: int) -> Evidence | None:
        fits = walk.matcher.fits(walk.own.get(place), tensor)
        if tensor in given:  # the export does something to a value that the original leaves alone
            return Evidence.SAME_SHAPE if fits and tensor in walk.frontier[place] else None
        if trace.hints.get(place) == tensor or (fits and place in drawn and trace.is_random(tensor)):
            return Evidence.NAMED
        if fits and (likeness := correlation(probes[place], trace.probe(tensor))) > CORRELATED:
            return Evidence.CLOSE if likeness > CLOSE and probes[place].size >= 16 else Evidence.RESEMBLES
        if fits and walk.depth[place] == 1 and given.issuperset(trace.ops[trace.producer[tensor]].inputs):
            return Evidence.NEXT
        if fits or place not in walk.own:
            return Evidence.SAME_SHAPE
        return Evidence.OTHER_SHAPE if walk.frontier[place] and shape_of(walk.own[place]) is not None else None

    ranked = []
    for order, tensor in enumerate(dict.fromkeys([*suspects, *sorted(given)])):
        graded = ((evidence(place, tensor), rank, place) for rank, place in enumerate(places) if trace.values[tensor])
        found = [(how, order, rank, place, tensor) for how, rank, place in graded if how is not None and how <= weakest]
        ranked += sorted(found)[: PLACES_FOR_EACH * (4 if order < 4 else 1)]
    # A share for each kind of evidence, so that many poor guesses of one kind do not crowd out the next kind.
    shares = [[entry for entry in sorted(ranked) if entry[0] == how][: MOST_GUESSES // 2] for how in Evidence]
    return [(how, place, tensor) for share in shares for how, _, _, place, tensor in share]


def counterparts(walk: Walk, name: str) -> Iterator[tuple[str, int, bool]]:
    """Unpaired tensors on both sides of one op that look like each other, and whether that is beyond doubt."""
    graph, trace = walk.graph, walk.trace
    nodes = graph.cone([name], walk.pairs) if name in walk.pairs else []
    places = _places(walk, nodes, name)[-PLACES:]
    for op in regions.source_ops(walk, nodes, [walk.pairs[name].tensor])[:SUSPECTS] if places else ():
        for tensor in filter(walk.is_free, trace.ops[op].outputs):
            fitting = [place for place in places if walk.matcher.fits(walk.own.get(place), tensor)]
            if not fitting or not all(map(walk.is_free, trace.twins(tensor))):
                continue
            fitting = [place for place in fitting if trace.hints.get(place) == tensor] or fitting
            probes = {place: probe(values.load(walk.own[place])) for place in fitting}
            likeness = {place: correlation(probes[place], trace.probe(tensor)) for place in fitting}
            for place in sorted(fitting, key=likeness.__getitem__, reverse=True):
                named, alike = trace.hints.get(place) == tensor, likeness[place] > CORRELATED
                # From the same inputs, and no later tensor comes closer: a MatMul resembles its Linear too.
                following = [each for index in graph.consumers[place] for each in graph.writes[index]]
                made_alike = walk.frontier[place] == frozenset(trace.ops[op].inputs) != frozenset()
                made_alike &= is_as_far(walk, place, tensor) or likeness[place] > CLOSE
                made_alike &= all(likeness.get(each, -1) <= likeness[place] for each in following)
                if named or made_alike or (alike and not _is_scaled_copy(probes[place], trace.probe(tensor))):
                    yield place, tensor, named or (alike and made_alike)


def retyped(walk: Walk, name: str, types: tuple[str, str]) -> Iterator[tuple[str, int]]:
    """Unpaired tensors before `name` that differ in nothing but these dtypes, earliest first."""
    nodes = walk.graph.cone([name], walk.pairs)
    ops = regions.source_ops(walk, nodes, [walk.pairs[name].tensor])
    suspects = [tensor for op in ops for tensor in walk.trace.ops[op].outputs if walk.is_free(tensor)]
    for place in _places(walk, nodes, name)[:PLACES]:
        alike = [tensor for tensor in suspects if walk.matcher.types(walk.own.get(place), tensor) == types]
        if found := walk.matcher.first_match(walk.own.get(place), alike, ()):
            yield place, found[0]


def is_as_far(walk: Walk, place: str, tensor: int) -> bool:
    """Whether the two lie close behind the last pairs, and about equally far."""
    nodes, ops = walk.depth[place], walk.trace.upstream([tensor], lambda each: not walk.is_free(each))
    return nodes <= 2 * len(ops) + 1 and sum(not walk.trace.ops[op].view for op in ops) <= 3


def _is_scaled_copy(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Exporters move constant factors around, such as attention's."""
    return correlation(ours, theirs) > 1 - 1e-9 and not 0.8 < float(ours @ ours) / float(theirs @ theirs) < 1.25


def _places(walk: Walk, nodes: list[int], end: str) -> list[str]:
    graph = walk.graph
    names = (name for index in nodes if graph.nodes[index].op_type != "Constant" for name in graph.writes[index])
    return [name for name in names if name != end and name not in walk.pairs and name in graph.consumers]
