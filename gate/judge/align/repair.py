"""Find the pairs that do not match.

An unpaired tensor is no fault: the inside of a decomposition never matches. It stands in the place of a recorded
tensor only if feeding that one instead makes a later tensor match, and breaks none that did.
"""

import heapq
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field

from gate.judge import traits
from gate.judge.align import regions
from gate.judge.align.matching import correlation
from gate.judge.align.trace import probe, shape_of
from gate.judge.align.walk import NEARBY, Pair, Walk
from gate.judge.runner import RunFailure
from gate.worker import values
from gate.worker.values import Ref

LOST_AFTER = 24  # unpaired nodes in a row; a decomposed attention has about 12
LOST_AGAIN_AFTER = 6  # once a fault is found, more are likely
SUSPECTS, PLACES, PLACES_FOR_EACH, TRIALS, TRIAL_NODES = 32, 160, 6, 120, 96
RESEMBLES = 0.5


@dataclass
class Trial:
    gained: bool = False  # a tensor matches that did not
    broke: bool = False
    made: dict[str, Ref] = field(default_factory=dict)


def align(walk: Walk) -> None:
    repairer = Repairer(walk)
    while walk.position < len(walk.graph.nodes):
        for name in walk.graph.writes[walk.advance()]:
            first = LOST_AGAIN_AFTER if repairer.placed else LOST_AFTER
            turns, rest = divmod(walk.depth[name], first)
            if turns and not rest and not turns & (turns - 1):  # at `first`, and at each doubling
                repairer.mend(name)
    repairer.tried.clear()  # those trials ended where the walk then stood
    for name, tensor in walk.outputs.items():
        if name in walk.graph.producer and name not in walk.pairs and walk.trace.values[tensor]:
            repairer.place(name, tensor)
    repairer.narrow()
    repairer.find_healed()
    repairer.narrow()


def trial(walk: Walk, name: str, tensor: int, within: set[int] | None = None) -> Trial:
    """What would follow if `name` had the value of the recorded `tensor`. The walk is left as it is."""
    graph, result = walk.graph, Trial()
    known = ChainMap({name: walk.substitute(name, tensor)}, walk.fed)
    later = list(walk.trace.downstream([tensor], walk.is_free, NEARBY))
    waiting = list(graph.consumers.get(name, ()))
    seen = set(waiting)
    for _ in range(TRIAL_NODES):
        if not waiting or (index := heapq.heappop(waiting)) >= walk.position:
            break
        if within is not None and index not in within:
            continue
        try:
            made = walk.run(index, known)
        except RunFailure:
            result.broke |= index not in walk.errors and graph.writes[index][0] in walk.own
            continue
        result.made |= made
        for each, ref in made.items():
            pair = walk.pairs.get(each)
            expected = pair.tensor if pair else walk.outputs.get(each)
            match = walk.match(index, each, ref, known, later if expected is None else [expected])
            if pair and pair.how != "place":
                result.broke |= not match
            elif match and (match.strong or expected is not None):
                result.gained = True
            if not pair:
                known[each] = ref
                for consumer in set(graph.consumers.get(each, ())) - seen:
                    seen.add(consumer)
                    heapq.heappush(waiting, consumer)
        if result.broke:
            break
    return result


class Repairer:
    def __init__(self, walk: Walk) -> None:
        self.walk, self.graph, self.trace = walk, walk.graph, walk.trace
        self.tried: set[tuple[str, int]] = set()
        self.placed = 0

    def place(self, name: str, tensor: int) -> None:
        self.walk.pair(name, Pair(tensor, "place"))
        self.walk.revisit_after(name)
        self.placed += 1

    def mend(self, name: str) -> bool:
        """Look among the unpaired tensors before `name` for one that stands in a recorded tensor's place."""
        nodes = self.graph.cone([name], self.walk.pairs)
        for place, tensor in self._hypotheses(nodes, name):
            self.tried.add((place, tensor))
            result = trial(self.walk, place, tensor)
            if result.gained and not result.broke:
                self.place(place, tensor)
                return True
            self._discard(result)
        return False

    def narrow(self) -> None:
        """Move each mismatch back to the earliest place that explains it."""
        done: set[str] = set()
        while waiting := [name for name, pair in self.walk.pairs.items() if pair.how == "place" and name not in done]:
            for name in sorted(waiting, key=self.graph.producer.__getitem__):
                done.add(name)
                while self.walk.pairs[name].how == "place" and (self.mend(name) or self._split(name)):
                    pass

    def find_healed(self) -> None:
        """A wrong value that a later op hides, as a softmax hides a shift, leaves a pair unmade on both sides."""
        for name in [name for name, pair in self.walk.pairs.items() if pair.how == "value" and pair.strong]:
            for place, tensor, certain in self._counterparts(name):
                result = trial(self.walk, place, tensor)
                self._discard(result)
                if not result.broke and name in result.made and (result.gained or certain):
                    self.place(place, tensor)
                    break

    def _split(self, name: str) -> bool:
        """Two faults in a row confirm nothing about each other, so inside a mismatch resemblance must do."""
        for place, tensor, certain in self._counterparts(name):
            if certain and self._brings_closer(name, place, tensor):
                self.place(place, tensor)
                return True
        return False

    def _brings_closer(self, name: str, place: str, tensor: int) -> bool:
        result = trial(self.walk, place, tensor)
        wanted = self.walk.pairs[name].tensor
        if result.broke or name not in result.made or not self.walk.matcher.fits(result.made[name], wanted):
            return False
        if self.trace.hints.get(place) == tensor or not self.walk.matcher.fits(self.walk.own.get(name), wanted):
            return True
        before, after = (
            probe(values.load(made[name])) - self.trace.probe(wanted) for made in (self.walk.own, result.made)
        )
        return bool(after @ after < before @ before)

    def _counterparts(self, name: str) -> Iterator[tuple[str, int, bool]]:
        """Unpaired tensors on both sides of one op that look like each other, and whether that is beyond doubt."""
        walk, trace = self.walk, self.trace
        if name not in walk.pairs:
            return
        nodes = self.graph.cone([name], walk.pairs)
        places = self._places(nodes, name)
        if not places:
            return
        result = walk.pairs[name].tensor
        for op in regions.source_ops(walk, nodes, [result])[:SUSPECTS]:
            for tensor in filter(walk.is_free, trace.ops[op].outputs):
                fitting = [place for place in places if walk.matcher.fits(walk.own.get(place), tensor)]
                if not fitting or not all(map(walk.is_free, trace.twins(tensor))):
                    continue
                for place in fitting[:PLACES]:
                    named, alike = trace.hints.get(place) == tensor, self._likeness(place, tensor) > RESEMBLES
                    made_alike = walk.frontier[place] == frozenset(trace.ops[op].inputs) != frozenset()
                    made_alike &= not any(  # and it is the last that may be: a MatMul resembles its Linear
                        later in fitting and self._likeness(later, tensor) > self._likeness(place, tensor)
                        for index in self.graph.consumers.get(place, ())
                        for later in self.graph.writes[index]
                    )
                    if named or (alike and not self._is_scaled_copy(place, tensor)) or made_alike:
                        yield place, tensor, named or (alike and made_alike)

    def _is_scaled_copy(self, place: str, tensor: int) -> bool:
        """Exporters move constant factors around, as attention's."""
        ours, theirs = probe(values.load(self.walk.own[place])), self.trace.probe(tensor)
        return correlation(ours, theirs) > 1 - 1e-9 and not 0.8 < float(ours @ ours) / float(theirs @ theirs) < 1.25

    def _places(self, nodes: list[int], end: str) -> list[str]:
        names = (
            name
            for index in nodes
            if self.graph.nodes[index].op_type != "Constant"
            for name in self.graph.writes[index]
        )
        return [name for name in names if name != end and name not in self.walk.pairs and name in self.graph.consumers]

    def _likeness(self, place: str, tensor: int) -> float:
        return correlation(probe(values.load(self.walk.own.get(place))), self.trace.probe(tensor))

    def _hypotheses(self, nodes: list[int], end: str) -> list[tuple[str, int]]:
        """Likeliest first. The order only saves time: `narrow` corrects a place that is too late."""
        walk, trace = self.walk, self.trace
        places = sorted(self._places(nodes, end), key=lambda name: (not walk.frontier[name], walk.depth[name]))
        if not places:
            return []
        drawn = {name for index in nodes if self._is_random(index) for name in self.graph.writes[index]}
        for index in nodes if drawn else ():
            if not drawn.isdisjoint(self.graph.reads[index]):
                drawn.update(self.graph.writes[index])
        places = list(dict.fromkeys(places[:PLACES] + [p for p in places if not walk.frontier[p]][-PLACES:]))
        known = {walk.pairs[name].tensor for name in self.graph.needs(nodes) if name in walk.pairs}
        roots = {twin for tensor in known for twin in trace.twins(tensor)}
        if end in walk.pairs:
            ops = regions.source_ops(walk, nodes, [walk.pairs[end].tensor])
        else:
            ahead = list(trace.downstream(roots, walk.is_free, SUSPECTS))
            ops = trace.upstream(ahead, lambda tensor: not walk.is_free(tensor))
        suspects = [tensor for op in ops for tensor in trace.ops[op].outputs if walk.is_free(tensor)][: 2 * SUSPECTS]
        suspects += [trace.hints[name] for name in places if name in trace.hints and walk.is_free(trace.hints[name])]
        ranked = []
        for order, tensor in enumerate(dict.fromkeys([*suspects, *sorted(known)])):
            if trace.values[tensor] is None:
                continue
            graded = []
            for rank, place in enumerate(places):
                grade = self._grade(place, tensor, place in drawn, tensor in known)
                if grade is not None and (place, tensor) not in self.tried:
                    graded.append((grade, order, rank, place, tensor))
            ranked += sorted(graded)[: PLACES_FOR_EACH * (4 if order < 4 else 1)]
        return [(place, tensor) for *_, place, tensor in sorted(ranked)[:TRIALS]]

    def _grade(self, place: str, tensor: int, drawn: bool, paired: bool) -> int | None:
        walk = self.walk
        fits = walk.matcher.fits(walk.own.get(place), tensor)
        if paired:  # the export does something to a value that the original leaves alone
            return 2 if fits and tensor in walk.frontier[place] else None
        if self.trace.hints.get(place) == tensor or (fits and drawn and self.trace.is_random(tensor)):
            return 0
        if fits:
            return 1 if self._likeness(place, tensor) > RESEMBLES else 2
        if place not in walk.own:
            return 2
        # A wrong shape or type. Sizes that the export computes on the way are not worth a trial.
        return 3 if walk.frontier[place] and shape_of(walk.own[place]) is not None else None

    def _is_random(self, index: int) -> bool:
        return any(map(traits.may_be_random, self.graph.inside(self.graph.nodes[index])))

    def _discard(self, result: Trial) -> None:
        for ref in result.made.values():
            values.discard(ref)
