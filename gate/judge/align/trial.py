"""What would follow if one tensor of the export had a recorded tensor's value. The alignment is left as it is."""

from collections.abc import Container
from dataclasses import dataclass, field

from gate.judge.align.alignment import Alignment, Pair
from gate.judge.align.walk import NEARBY, Downstream
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, shape_of, size_of
from gate.judge.numerics.probes import is_informative
from gate.worker import values
from gate.worker.protocol import Feed, Ref

MOST_NODES = 96  # several times the longest decomposition of one op
MOST_MIXINGS = 10  # nodes that bring in other data, without any match; one attention has about 7
NODES_AFTER_A_GAIN = 12  # to see whether it breaks what matched


@dataclass
class Trial:
    """The first three are signs that the guess is right, strongest first."""

    gained: bool = False  # a new match that no other place would give: it took in weights, or is an expected tensor
    followed: bool = False  # a function of the guess alone matches, as it would after any node of that type
    moved: bool = False  # at least a view of it matches
    broke: bool = False  # something no longer matches, or no longer runs
    unverified: bool = False  # it reaches a pair that would match anyway, so `broke` may have been missed
    made: Feed = field(default_factory=dict)
    nodes_run: int = 0
    work: float = 0

    def discard(self) -> None:
        for ref in self.made.values():
            values.discard(ref)


def trial(alignment: Alignment, name: str, tensor: int, within: Container[int] | None = None) -> Trial:
    """With `within`, all those nodes that follow are run, and no others."""
    return _Attempt(alignment, name, tensor).run(within)


class _Attempt:
    def __init__(self, alignment: Alignment, name: str, tensor: int) -> None:
        self.alignment = alignment
        self.name = name
        self.tensor = tensor
        self.result = Trial()
        self.changed: Feed = {name: alignment.substitute(name, tensor)}
        self.known = alignment.with_values(self.changed)
        self.later = list(alignment.trace.downstream([tensor], alignment.is_unclaimed, NEARBY))
        self.mixed: set[str] = set()  # made from the guess and from some other tensor
        self.mixings = 0

    def run(self, within: Container[int] | None) -> Trial:
        alignment, result = self.alignment, self.result
        readers = Downstream(alignment.graph, self.name, alignment.visited)
        most = MOST_NODES
        for index in readers:
            if within is not None and index not in within:
                continue
            for name in self._run_node(index):
                readers.add_readers(name)
            if within is None and result.gained:
                most = min(most, result.nodes_run + NODES_AFTER_A_GAIN)
            is_lost = within is None and not result.gained and self.mixings > MOST_MIXINGS
            if result.broke or is_lost or result.nodes_run >= most:
                break
        return result

    def _run_node(self, index: int) -> list[str]:
        """Returns the results whose readers now see another value."""
        alignment = self.alignment
        self.result.nodes_run += 1
        self.result.work += alignment.work_of(index, self.known)
        try:
            made = alignment.run(index, self.known, is_a_trial=True)
        except RunFailure:
            self.result.broke = all(name in alignment.made for name in alignment.graph.writes[index])
            return []
        if not made:
            return []
        self.result.made |= made
        if op_kinds.draws(alignment.graph, index, self.known):  # it would match by chance alone
            return []
        self._note_mixing(index)
        unpaired = [name for name in made if name not in alignment.pairs]
        for name, ref in made.items():
            self._weigh(name, ref)
        self.changed |= {name: made[name] for name in unpaired}
        return unpaired

    def _note_mixing(self, index: int) -> None:
        graph = self.alignment.graph
        reads = graph.reads[index]
        others = (self.known[name] for name in reads if name != self.name and name not in self.result.made)
        mixes = any(map(_is_particular, others))
        if mixes:
            self.mixings += 1
        if mixes or not self.mixed.isdisjoint(reads):
            self.mixed.update(graph.writes[index])

    def _weigh(self, name: str, ref: Ref) -> None:
        alignment = self.alignment
        expected = alignment.expected(name)
        match = alignment.match(name, ref, self.known, self.later if expected is None else [expected])
        matched_before = name in alignment.pairs and alignment.pairs[name].basis in ("value", "tie")
        if matched_before:
            self.result.broke |= match is None
            self.result.unverified |= not alignment.pairs[name].informative
        elif match and expected is not None:
            self.result.gained = True
        elif match:
            self._weigh_new_match(name, match)

    def _weigh_new_match(self, name: str, match: Pair) -> None:
        trace = self.alignment.trace
        if not match.informative or trace.same(match.tensor, self.tensor):
            return
        between = trace.upstream([match.tensor], lambda each: each <= self.tensor)
        self.result.moved = True
        self.result.followed |= not all(trace.ops[op].view for op in between)
        self.result.gained |= name in self.mixed


def _is_particular(ref: Ref) -> bool:
    """Weights or data, which only this node has; not a factor or a shape, which all of its kind share."""
    is_shape = dtype_of(ref) == "int64" and len(shape_of(ref) or ()) == 1
    return size_of(ref) > 1 and not is_shape and is_informative(values.load(ref))
