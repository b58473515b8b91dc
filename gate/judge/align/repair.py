"""Find the pairs that do not match.

An unpaired tensor is no fault: the inside of a decomposition never matches. It stands in the place of a recorded
tensor only if feeding that one instead makes a later tensor match, and breaks none that did.
"""

import functools
from collections.abc import Container
from dataclasses import replace

from gate.judge.align import guesses, hidden_faults
from gate.judge.align.alignment import Alignment
from gate.judge.align.guesses import Guess, Likeness
from gate.judge.align.trial import Trial, trial
from gate.judge.align.walk import Ends, Walk
from gate.judge.execute.rerun import RunNode
from gate.judge.execute.trace import Trace
from gate.judge.graph.load import Graph
from gate.judge.numerics.probes import probe
from gate.judge.numerics.tolerance import Rules
from gate.worker import values

# Unpaired nodes in a row before a repair is tried on the way. A decomposed attention has about 12, and is no fault.
LOST_AFTER = 24
LOST_AGAIN_AFTER = 6  # once a fault is found, more are likely
HOPELESS_AFTER = 192  # until then, or the end, only tensors that look alike are tried
GUESSES_AFTER_A_WEAK_ONE = 8  # a better one that exists is ranked close behind it
# The work of all trials, in tiny nodes and in walks of the whole graph. Past it, as when nothing is right, what is left
# fails as one large op.
EFFORT, EFFORT_IN_WALKS = 3000, 10


def align(graph: Graph, trace: Trace, run_node: RunNode, rules: Rules, ends: Ends) -> Alignment:
    repairer = _Repairer(Walk(graph, trace, run_node, rules, ends))
    repairer.walk_through()
    repairer.reach_outputs()
    repairer.narrow()
    repairer.find_hidden()
    repairer.narrow()
    return replace(repairer.state, gave_up=frozenset(repairer.gave_up))


class _Repairer:
    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self.gave_up: set[str] = set()
        self._has_found_a_fault = False
        self._effort_left = float(EFFORT)

    @property
    def state(self) -> Alignment:
        return self.walk.state

    def walk_through(self) -> None:
        graph = self.state.graph
        for _ in graph.nodes:
            index = self.walk.advance()
            self._effort_left += EFFORT_IN_WALKS * self.state.work_of(index, self.state.fed)
            for name in graph.writes[index]:
                depth = self.state.depth[name]
                if not _is_due(depth, LOST_AGAIN_AFTER if self._has_found_a_fault else LOST_AFTER):
                    continue
                is_hopeless = depth >= HOPELESS_AFTER or name not in self.state.made
                self._substitute_earlier(name, Likeness.OTHER_SHAPE if is_hopeless else Likeness.RESEMBLES)

    def reach_outputs(self) -> None:
        """Every output ends up paired, as a mismatch if nothing before it mends it."""
        for name, tensor in self.state.outputs.items():
            if name not in self.state.graph.producer or not self.state.trace.values[tensor]:
                continue
            while name not in self.state.pairs:
                if not self._substitute_earlier(name):
                    self._mark(name, tensor)

    def narrow(self) -> None:
        """Move each mismatch back to the earliest place that explains it."""
        done: set[str] = set()
        while waiting := [name for name in self.state.pairs if self.state.is_mismatch(name) and name not in done]:
            for name in sorted(waiting, key=self.state.graph.producer.__getitem__):
                done.add(name)
                while self.state.is_mismatch(name) and self._move_back(name):
                    pass

    def _move_back(self, name: str) -> bool:
        """Try the ways to move one mismatch back, in turn, until one does."""
        strategies = (
            self._blame_first_wrong_dtype,  # where the mismatch has another dtype
            self._substitute_earlier,  # where an earlier tensor's recorded value makes a later one match
            self._blame_idle_node,  # where a node changes nothing, and the original's op does
            self._split_by_resemblance,  # where two faults follow each other, so that nothing can match
        )
        return any(strategy(name) for strategy in strategies)

    def find_hidden(self) -> None:
        """A wrong value that a later op hides, as a softmax hides a shift, leaves a pair unmade on both sides."""
        for name in [name for name, pair in self.state.pairs.items() if pair.basis == "name"]:
            self._split_by_resemblance(name)  # a lossy budget may be wide enough to hide it, as behind a large bias
        for name in [name for name in self.state.pairs if name in self.state.graph.producer]:
            attempt = functools.partial(self._try_before, name)
            while name in self.state.pairs and (found := hidden_faults.find(self.state, name, attempt)):
                self._mark(*found)

    def _try_before(self, name: str, site: str, tensor: int, to_the_end: bool) -> Trial | None:
        if not self._may_search(name):
            return None
        result = self._try(site, tensor, range(self.state.visited) if to_the_end else None)
        result.discard()
        return result

    def _mark(self, name: str, tensor: int) -> None:
        self.walk.mark_mismatch(name, tensor)
        self._has_found_a_fault = True

    def _try(self, site: str, tensor: int, within: Container[int] | None = None) -> Trial:
        result = trial(self.state, site, tensor, within)
        self._effort_left -= result.work
        return result

    def _may_search(self, name: str) -> bool:
        if self._effort_left <= 0:
            self.gave_up.add(name)
        return self._effort_left > 0

    def _substitute_earlier(self, name: str, weakest: Likeness = Likeness.OTHER_SHAPE) -> bool:
        """Look among the unpaired tensors before `name` for one that stands in a recorded tensor's place."""
        if not self._may_search(name):
            return False
        chosen = self._best_guess(guesses.before(self.state, name, weakest), weakest is Likeness.OTHER_SHAPE, name)
        if chosen:
            self._mark(chosen.site, chosen.tensor)
        return chosen is not None

    def _best_guess(self, ranked: list[Guess], accept_weak: bool, name: str) -> Guess | None:
        """A weak one is enough only where nothing better turns up, as when another fault follows at once."""
        weak: Guess | None = None
        last = len(ranked)
        for number, guess in enumerate(ranked):
            if number > last or not self._may_search(name):
                break
            result = self._try(guess.site, guess.tensor)
            does_harm = result.broke or self._loses_its_shape(name, result)
            result.discard()
            if does_harm:
                continue
            if result.gained or (result.moved and guess.likeness <= Likeness.CLOSE):
                return guess
            is_suggestive = result.followed or (result.moved and guess.likeness is Likeness.RESEMBLES)
            if accept_weak and not weak and is_suggestive and guesses.is_as_far(self.state, guess.site, guess.tensor):
                weak = guess
                if not self.state.errors:  # what follows a node that cannot run has no value to rank it by
                    last = number + GUESSES_AFTER_A_WEAK_ONE
        return weak

    def _loses_its_shape(self, name: str, result: Trial) -> bool:
        """Whether a trial that gains nothing gives `name` a wrong shape, where it has the right one now."""
        tensor = self.state.expected(name)
        if result.gained or tensor is None or name not in result.made:
            return False
        fits = self.state.matcher.fits
        return fits(self.state.made.get(name), tensor) and not fits(result.made[name], tensor)

    def _blame_first_wrong_dtype(self, name: str) -> bool:
        """A wrong dtype is handed on by every later op: blame the first, and compare the rest by value."""
        tensor = self.state.pairs[name].tensor
        dtypes = self.state.matcher.differing_dtypes(self.state.made.get(name), tensor)
        if dtypes is None or self.state.fits(name):
            return False
        self.walk.accept_dtypes(dtypes)
        earlier = guesses.first_retyped(self.state, name, dtypes)
        self._mark(*(earlier or (name, tensor)))
        return earlier is not None

    def _blame_idle_node(self, name: str) -> bool:
        """A node that changes nothing was paired with its own input, and may stand for the op that seems dropped."""
        for site, tensor in guesses.idle_sites(self.state, name):
            if not self._may_search(name):
                return False
            result = self._try(site, tensor)
            result.discard()
            if result.gained and not result.broke:
                self._mark(site, tensor)
                return True
        return False

    def _split_by_resemblance(self, name: str) -> bool:
        """Two faults in a row confirm nothing about each other, so inside a mismatch resemblance must do."""
        if hidden_faults.is_random(self.state, name) or not self._may_search(name):
            return False
        for site, tensor, certain in guesses.counterparts(self.state, name):
            if certain and self._brings_closer(name, site, tensor):
                self._mark(site, tensor)
                return True
        return False

    def _brings_closer(self, name: str, site: str, tensor: int) -> bool:
        state = self.state
        result = self._try(site, tensor)
        if result.broke or name not in result.made:
            return False
        if state.trace.hints.get(site) == tensor:
            return True
        wanted = state.pairs[name].tensor
        before, after = state.made.get(name), result.made[name]
        if not (state.matcher.fits(before, wanted) and state.matcher.fits(after, wanted)):
            return False
        old_error = probe(values.load(before)) - state.trace.probe(wanted)
        new_error = probe(values.load(after)) - state.trace.probe(wanted)
        return bool(new_error @ new_error < old_error @ old_error)


def _is_due(depth: int, first: int) -> bool:
    """At `first`, and at each doubling of it, so that a long unpaired stretch costs few searches."""
    due = first
    while due < depth:
        due *= 2
    return due == depth
