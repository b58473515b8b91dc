"""Find the pairs that do not match.

An unpaired tensor is no fault: the inside of a decomposition never matches. It stands in the place of a recorded
tensor only if feeding that one instead makes a later tensor match, and breaks none that did.
"""

from gate.judge.align import guesses
from gate.judge.align.guesses import Evidence
from gate.judge.align.trace import probe
from gate.judge.align.trial import trial
from gate.judge.align.walk import Pair, Walk
from gate.worker import values

# Unpaired nodes in a row before a repair is tried on the way. A decomposed attention has about 12, and is no fault.
LOST_AFTER = 24
LOST_AGAIN_AFTER = 6  # once a fault is found, more are likely
HOPELESS_AFTER = 192  # until then, or the end, only tensors that look alike are tried
GUESSES_AFTER_A_WEAK_ONE = 8
# Nodes that trials may run in all. Past it, as when nothing is right, what is left fails as one large op.
EFFORT, EFFORT_PER_NODE = 3000, 20


def align(walk: Walk) -> None:
    repairer = Repairer(walk)
    while walk.position < len(walk.graph.nodes):
        for name in walk.graph.writes[walk.advance()]:
            depth = walk.depth[name]
            turns, rest = divmod(depth, LOST_AGAIN_AFTER if repairer.placed else LOST_AFTER)
            if turns and not rest and not turns & (turns - 1):  # the first time, and at each doubling
                hopeless = depth >= HOPELESS_AFTER or name not in walk.own
                repairer.mend(name, Evidence.OTHER_SHAPE if hopeless else Evidence.RESEMBLES)
    for name, tensor in walk.outputs.items():
        if name in walk.graph.producer and walk.trace.values[tensor]:
            while name not in walk.pairs and repairer.mend(name):
                pass
            if name not in walk.pairs:
                repairer.place(name, tensor)
    repairer.narrow()
    repairer.find_healed()
    repairer.narrow()


class Repairer:
    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self.placed = 0

    def place(self, name: str, tensor: int) -> None:
        self.walk.pair(name, Pair(tensor, "place"))
        self.walk.revisit_after(name)
        self.placed += 1

    def mend(self, name: str, weakest: Evidence = Evidence.OTHER_SHAPE) -> bool:
        """Look among the unpaired tensors before `name` for one that stands in a recorded tensor's place."""
        chosen, left = None, GUESSES_AFTER_A_WEAK_ONE
        for evidence, place, tensor in guesses.before(self.walk, name, weakest) if self._has_effort_left() else ():
            if (left := left - bool(chosen)) < 0:
                break
            result = trial(self.walk, place, tensor)
            result.discard()
            if result.broke:
                continue
            if result.gained or (result.moved and evidence <= Evidence.CLOSE):
                chosen = place, tensor
                break
            # Enough only where nothing better turns up, as when another fault follows at once.
            suggestive = result.followed or (result.moved and evidence is Evidence.RESEMBLES)
            if suggestive and weakest is Evidence.OTHER_SHAPE and guesses.is_as_far(self.walk, place, tensor):
                chosen = chosen or (place, tensor)
        if chosen:
            self.place(*chosen)
        return bool(chosen)

    def narrow(self) -> None:
        """Move each mismatch back to the earliest place that explains it."""
        walk = self.walk
        done: set[str] = set()
        while waiting := [name for name, pair in walk.pairs.items() if pair.how == "place" and name not in done]:
            for name in sorted(waiting, key=walk.graph.producer.__getitem__):
                done.add(name)
                while walk.is_mismatch(name) and (self._retype(name) or self.mend(name) or self._split(name)):
                    pass

    def find_healed(self) -> None:
        """A wrong value that a later op hides, as a softmax hides a shift, leaves a pair unmade on both sides."""
        for name in [name for name, pair in self.walk.pairs.items() if pair.how == "name"]:
            self._split(name)  # a lossy budget may be wide enough to hide it, as behind a large bias
        for name in [name for name, pair in self.walk.pairs.items() if pair.how == "value" and pair.strong]:
            for place, tensor, certain in guesses.counterparts(self.walk, name):
                result = trial(self.walk, place, tensor)
                result.discard()
                if not result.broke and name in result.made and (result.gained or result.moved or certain):
                    self.place(place, tensor)
                    break

    def _has_effort_left(self) -> bool:
        return self.walk.trial_nodes < EFFORT + EFFORT_PER_NODE * len(self.walk.graph.nodes)

    def _retype(self, name: str) -> bool:
        """A wrong dtype is handed on by every later op: blame the first, and compare the rest by value."""
        walk = self.walk
        types = walk.matcher.types(walk.own.get(name), walk.pairs[name].tensor)
        if types is None or walk.fits(name):
            return False
        walk.matcher.retyped.add(types)
        if found := next(guesses.retyped(walk, name, types), None):
            self.place(*found)
        else:
            self.place(name, walk.pairs[name].tensor)
        return bool(found)

    def _split(self, name: str) -> bool:
        """Two faults in a row confirm nothing about each other, so inside a mismatch resemblance must do."""
        for place, tensor, certain in guesses.counterparts(self.walk, name) if self._has_effort_left() else ():
            if certain and self._brings_closer(name, place, tensor):
                self.place(place, tensor)
                return True
        return False

    def _brings_closer(self, name: str, place: str, tensor: int) -> bool:
        walk, result = self.walk, trial(self.walk, place, tensor)
        wanted = walk.pairs[name].tensor
        if result.broke or name not in result.made:
            return False
        if walk.trace.hints.get(place) == tensor:
            return True
        if not all(walk.matcher.fits(made.get(name), wanted) for made in (walk.own, result.made)):
            return False
        before, after = (probe(values.load(made[name])) - walk.trace.probe(wanted) for made in (walk.own, result.made))
        return bool(after @ after < before @ before)
