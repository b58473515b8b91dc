"""What would follow if one tensor of the export had a recorded tensor's value. The walk is left as it is."""

import heapq
import math
from collections import ChainMap
from collections.abc import Container
from dataclasses import dataclass, field

from gate.judge.align.matching import is_informative
from gate.judge.align.trace import shape_of
from gate.judge.align.walk import NEARBY, Walk
from gate.judge.runner import RunFailure
from gate.worker import values
from gate.worker.values import Ref

MOST_NODES = 96
MOST_MIXINGS = 10  # nodes that bring in other data, without any match; one attention has about 7
NODES_AFTER_A_GAIN = 12  # to see whether it breaks what matched


@dataclass
class Trial:
    gained: bool = False  # something matches that did not, and it took this very place: its weights, or its end
    followed: bool = False  # a function of it alone matches, as it would after any node of that type
    moved: bool = False  # at least a view of it matches
    broke: bool = False
    made: dict[str, Ref] = field(default_factory=dict)

    def discard(self) -> None:
        for ref in self.made.values():
            values.discard(ref)


def trial(walk: Walk, name: str, tensor: int, within: Container[int] | None = None) -> Trial:
    graph, trace, result = walk.graph, walk.trace, Trial()
    known = ChainMap({name: walk.substitute(name, tensor)}, walk.fed)
    later = list(trace.downstream([tensor], walk.is_free, NEARBY))
    waiting = list(graph.consumers.get(name, ()))
    mixed: set[str] = set()  # made from it and from some other tensor
    seen, left, mixings = set(waiting), MOST_NODES, 0
    while waiting and left and not result.broke and (index := heapq.heappop(waiting)) < walk.position:
        if within is not None and index not in within:
            continue
        left, walk.trial_nodes = left - 1, walk.trial_nodes + 1
        try:
            made = walk.run(index, known)
        except RunFailure:
            result.broke = all(each in walk.own for each in graph.writes[index])
            continue
        if not made:
            continue
        result.made |= made
        others = (known[each] for each in graph.reads[index] if each != name and each not in result.made)
        mixes = any(map(_is_particular, others))
        if mixes or not mixed.isdisjoint(graph.reads[index]):
            mixed.update(made)
        mixings += mixes
        for each, ref in made.items():
            pair = walk.pairs.get(each)
            expected = pair.tensor if pair else walk.outputs.get(each)
            match = walk.match(index, each, ref, known, later if expected is None else [expected])
            if pair and pair.how in ("value", "tie"):
                result.broke |= not match
            elif match and expected is not None:
                result.gained = True
            elif match and match.strong and not trace.same(match.tensor, tensor):
                between = trace.upstream([match.tensor], lambda each: each <= tensor)
                result.moved = True
                result.followed |= not all(trace.ops[op].view for op in between)
                result.gained |= each in mixed
            if not pair:
                known[each] = ref
                for consumer in set(graph.consumers.get(each, ())) - seen:
                    seen.add(consumer)
                    heapq.heappush(waiting, consumer)
        if result.gained and within is None:
            left = min(left, NODES_AFTER_A_GAIN)
        elif mixings > MOST_MIXINGS and within is None:
            break
    return result


def _is_particular(ref: Ref) -> bool:
    """Weights or data, which only this node has; not a factor or a shape, which all of its kind share."""
    is_shape = (ref or {}).get("dtype") == "int64" and len(shape_of(ref) or ()) == 1
    return math.prod(shape_of(ref) or ()) > 1 and not is_shape and is_informative(values.load(ref))
