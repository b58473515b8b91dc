"""Run one op again on both sides, apart from the model, on other values or with other random numbers."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from gate.judge.align.regions import Region
from gate.judge.decide.difference import Difference, worst
from gate.judge.decide.observation import Proof
from gate.judge.execute.original import Given
from gate.judge.execute.runner import RunFailure
from gate.judge.execute.trace import Trace
from gate.judge.graph import files
from gate.judge.graph.refs import cast, dtype_of, reshaped, shape_of, size_of
from gate.judge.numerics.compare import compare
from gate.judge.observe import comparison
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.comparison import Comparison
from gate.worker import values
from gate.worker.protocol import Feed, Ref

MOST_NODES = 256  # on either side
MOST_ELEMENTS = 1 << 22  # of one tensor


class Replayed(NamedTuple):
    known: Mapping[str, Ref]  # what the nodes read and made; nothing where they do not run
    comparisons: dict[str, Comparison]  # by result
    difference: Difference
    proof: Proof


@dataclass(frozen=True)
class Replay:
    aligned: Aligned
    region: Region
    ops: list[int]
    given: dict[str, int]  # the paired tensors that the nodes read, and that vary
    aliases: dict[int, int]  # what the ops read, to the one of `given` that has its value

    @property
    def wanted(self) -> list[int]:
        return [self.aligned.alignment.pairs[name].tensor for name in self.region.results]

    def makes(self, position: int) -> bool:
        """Whether the original's ops compute that result, and do not only hand it on."""
        return self.aligned.alignment.trace.producer.get(self.wanted[position]) in self.ops

    def in_original(self, given: Given, draw: int = 0) -> list[Ref] | None:
        """The results, or None where the original refuses the values."""
        given = {**given, **{alias: given[tensor] for alias, tensor in self.aliases.items() if tensor in given}}
        trace = self.aligned.alignment.trace
        made = [tensor for position, tensor in enumerate(self.wanted) if self.makes(position)]
        replayed = self.aligned.stage.original.replay(trace, self.ops, given, made, draw) if made else []
        if replayed is None:
            return None
        known = {**given, **dict(zip(made, replayed, strict=True))}
        return [known.get(tensor, trace.values[tensor]) for tensor in self.wanted]

    def for_the_file(self, given: Given) -> Feed:
        """The same values under the file's names, and in its types and shapes."""
        return {name: self._as_fed(name, given[tensor]) for name, tensor in self.given.items() if tensor in given}

    def on(self, given: Given) -> Replayed | None:
        """Run both sides and compare them. None where the original refuses the values."""
        alignment, region = self.aligned.alignment, self.region
        results = self.in_original(given)
        if results is None:
            return None
        expected = dict(zip(region.results, results, strict=True))
        replaced = self.for_the_file(given)
        proof = Proof(region.results, region.nodes, replaced, expected)
        try:
            made = alignment.rerun(region.nodes, replaced)
        except RunFailure as failure:
            return Replayed({}, {}, comparison.does_not_run(failure), proof)
        rules = replace(alignment.matcher.rules, is_extreme=True)
        comparisons = {}
        for name, want in expected.items():
            rule = comparison.rule_for(alignment, region, [made[name], want], rules)
            comparisons[name] = Comparison(values.load(made[name]), values.load(want), rule)
        difference = worst(compare(*each) for each in comparisons.values())
        return Replayed(alignment.with_values(replaced | made), comparisons, difference, proof)

    def _as_fed(self, name: str, ref: Ref) -> Ref:
        alignment = self.aligned.alignment
        fed = alignment.fed[name]
        if dtype_of(fed) != dtype_of(ref):
            ref = cast(ref, dtype_of(fed), alignment.graph.store)
        if size_of(fed) == size_of(ref):
            ref = reshaped(ref, shape_of(fed) or ())
        return ref


def prepare(
    aligned: Aligned,
    region: Region,
    *,
    also: Container[str] = (),
    most_elements: float = MOST_ELEMENTS,
    with_idle_ops: bool = False,
) -> Replay | None:
    """None for an op that is too large, or that may loop for ever on other values.

    The tensors `also` vary although they are fixed. `with_idle_ops` takes in the original's ops just before, which
    changed nothing on the sample and may on other values.
    """
    alignment, variation = aligned.alignment, aligned.variation
    graph, trace = alignment.graph, alignment.trace
    needed = graph.needs(region.nodes)
    if len(region.nodes) > MOST_NODES or not all(name in alignment.fed for name in needed):
        return None
    if any(any(files.subgraphs(graph.nodes[index])) for index in region.nodes):
        return None
    paired = {name: alignment.pairs[name].tensor for name in needed if name in alignment.pairs}
    if with_idle_ops:
        paired = {name: _before_idle_ops(trace, tensor) for name, tensor in paired.items()}
    given = {name: tensor for name, tensor in paired.items() if name in also or _can_vary(aligned, tensor)}
    aliases: dict[int, int] = {}

    def is_at_hand(tensor: int) -> bool:
        if tensor in paired.values() or (tensor not in variation.in_original and not also):
            return True
        if with_idle_ops and _before_idle_ops(trace, tensor) != tensor:
            return False
        if twin := [each for each in given.values() if trace.same(tensor, each)]:
            aliases[tensor] = twin[0]
        return bool(twin) or shape_of(trace.values[tensor]) is None

    results = [alignment.pairs[name].tensor for name in region.results]
    ops = trace.upstream([tensor for tensor in results if tensor not in paired.values()], is_at_hand)
    is_large = any(size_of(trace.values[tensor]) > most_elements for tensor in (*given.values(), *results))
    if is_large or len(ops) > MOST_NODES or any(trace.ops[op].opaque for op in ops):
        return None
    return Replay(aligned, region, ops, given, aliases)


def _before_idle_ops(trace: Trace, tensor: int) -> int:
    """The first tensor that had this value."""
    maker = trace.maker(tensor)
    for earlier in maker.inputs if maker else ():
        if earlier < tensor and trace.same(tensor, earlier):
            return _before_idle_ops(trace, earlier)
    return tensor


def _can_vary(aligned: Aligned, tensor: int) -> bool:
    ref = aligned.alignment.trace.values[tensor]
    return tensor in aligned.variation.in_original and shape_of(ref) is not None and "complex" not in dtype_of(ref)
