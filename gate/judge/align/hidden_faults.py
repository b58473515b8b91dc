"""A wrong value that a later op hides leaves a tensor unpaired on both sides of an op that matches.

So does a correct export that keeps its inner tensors in another form. Where the op's result shows something, feeding
the original's tensor tells the two apart: it breaks the correct one. Where it shows nothing, only a tensor that stands
in the very place of the original's counts.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gate.judge.align import guesses, hiding
from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import source_ops
from gate.judge.align.trial import MOST_NODES, Trial
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, is_float, size_of
from gate.judge.numerics.probes import probe
from gate.worker import values

# The second argument is the recorded tensor, and the third whether to run all nodes that follow. None: no effort left.
Try = Callable[[str, int, bool], Trial | None]
MOST_TRIALS = 12  # for the first op behind a pair, which is one node or a few


def find(alignment: Alignment, name: str, attempt: Try) -> tuple[str, int] | None:
    """A site before the paired tensor `name` that is wrong, with the recorded tensor that it should equal."""
    pair = alignment.pairs[name]
    if pair.basis == "value" and pair.informative and (found := _behind_a_match(alignment, name, attempt)):
        return found
    if pair.basis in ("value", "tie") or is_random(alignment, name):
        return _in_the_very_place(alignment, name, attempt)
    return None


def is_random(alignment: Alignment, name: str) -> bool:
    graph = alignment.graph
    nodes = graph.cone([name], alignment.pairs)
    if not any(op_kinds.may_draw(graph, index) for index in nodes):
        return False
    return any(alignment.trace.ops[op].random for op in source_ops(alignment, nodes, [alignment.pairs[name].tensor]))


def _behind_a_match(alignment: Alignment, name: str, attempt: Try) -> tuple[str, int] | None:
    for site, tensor, certain in guesses.counterparts(alignment, name):
        result = attempt(site, tensor, True)
        if result is None:
            return None
        is_harmless = not (result.broke or result.unverified) and result.nodes_run < MOST_NODES
        if is_harmless and name in result.made and (result.gained or result.moved or certain):
            return site, tensor
    return None


def _in_the_very_place(alignment: Alignment, name: str, attempt: Try) -> tuple[str, int] | None:
    graph = alignment.graph
    nodes = graph.cone([name], alignment.pairs)
    if len(nodes) < 2:
        return None
    ops = source_ops(alignment, nodes, [alignment.pairs[name].tensor])
    candidates = list(_made_alike(alignment, nodes, ops, name))
    if not candidates:
        return None
    known = {**alignment.made, **alignment.fed}
    hidden = hiding.find(graph, nodes, [name], known, known)
    is_drawn = is_random(alignment, name)
    coarse = [index for index in nodes if graph.nodes[index].op_type in op_kinds.COARSE]
    if not size_of(alignment.made.get(name)):  # what is filtered may take its final form after the filter
        deciding = set(graph.cone([each for index in coarse for each in graph.reads[index]], alignment.pairs))
        candidates = [(site, tensor) for site, tensor in candidates if graph.producer[site] in deciding]
    elif not is_drawn:
        candidates = [(site, tensor) for site, tensor in candidates if site in hidden.tensors]
    for site, tensor in candidates[:MOST_TRIALS]:
        if _is_in_another_form(alignment, site, tensor):
            continue
        result = attempt(site, tensor, False)
        if result is None:
            return None
        is_last = _is_last_before(alignment, site, tensor, [*hidden.hiders, *coarse, nodes[-1]], ops)
        if not result.broke and (result.followed or result.gained or is_last):
            return site, tensor
    return None


def _made_alike(alignment: Alignment, nodes: list[int], ops: list[int], name: str) -> Iterator[tuple[str, int]]:
    """Sites and suspects of one shape, each the first thing that is computed from the same pairs."""
    graph, trace = alignment.graph, alignment.trace
    drawn = graph.made_from(each for i in nodes if op_kinds.may_draw(graph, i) for each in graph.writes[i])
    sites = [each for each in guesses.sites_before(alignment, nodes, name) if each not in drawn][: guesses.MOST_SITES]
    for op in ops[: guesses.MOST_SUSPECTS]:
        for tensor in filter(alignment.is_unclaimed, trace.ops[op].outputs):
            roots = _roots_of_first(alignment, tensor)
            if not roots:
                continue
            for site in sites:
                if alignment.frontier[site] == roots and alignment.matcher.fits(alignment.made.get(site), tensor):
                    yield site, tensor


def _roots_of_first(alignment: Alignment, tensor: int) -> frozenset[int]:
    """The paired tensors that it is made from, if it is a float that one op computes from those."""
    trace = alignment.trace
    if not is_float(dtype_of(trace.values[tensor])) or any(map(alignment.is_claimed, trace.twins(tensor))):
        return frozenset()
    ops = [trace.ops[op] for op in trace.upstream([tensor], alignment.is_claimed)]
    if ops[-1].view or any(op.random for op in ops) or sum(not op.view for op in ops) > 1:
        return frozenset()
    return frozenset(each for op in ops for each in op.inputs if alignment.is_claimed(each))


def _is_last_before(alignment: Alignment, site: str, tensor: int, hiders: list[int], ops: list[int]) -> bool:
    """Whether on both sides nothing more is computed from it before it is hidden."""
    trace = alignment.trace
    is_read_by_hider = any(index in hiders for index in alignment.graph.consumers.get(site, ()))
    later = [op for op in ops if op > trace.producer[tensor] and not trace.ops[op].view]
    results = [each for op in trace.consumers.get(tensor, ()) for each in trace.ops[op].outputs]
    is_compared = any(dtype_of(trace.values[each]) == "bool" for each in results)
    return is_read_by_hider and (len(later) == 1 or is_compared)


def _is_in_another_form(alignment: Alignment, site: str, tensor: int) -> bool:
    """The same values in another order, or with a factor that an exporter may have moved into a later constant."""
    ours, theirs = values.load(alignment.made[site]), alignment.trace.load(tensor)
    node = alignment.graph.nodes[alignment.graph.producer[site]]
    if node.op_type in ("Mul", "Div") and guesses.is_scaled_copy(probe(ours), probe(theirs)):
        return True
    return bool(np.array_equal(np.sort(ours, axis=None), np.sort(theirs, axis=None)))
