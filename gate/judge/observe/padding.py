"""The positions that a sample's masks hide. What a model leaves there is of no use, and is not compared."""

from collections.abc import Mapping

from gate.judge.graph.refs import shape_of
from gate.judge.inputs.inference import padded_sides
from gate.judge.inputs.kinds import Padding
from gate.judge.numerics.masks import Hiding
from gate.worker import values
from gate.worker.protocol import Feed


def of(masks: Mapping[str, Padding], feed: Feed) -> tuple[Hiding, ...]:
    """On the right, only an attention's mask hides: another may well choose between two results that both count."""
    found = []
    for name, mask in masks.items():
        kept = mask.kept(values.load(feed[name]))
        is_on_the_left = "left" in (padded_sides(kept) or ())
        if kept.all() or not kept.any() or not (is_on_the_left or mask.is_for_attention):
            continue
        found.append(Hiding(kept, is_on_the_left))
        lengths = [shape[1] for other, ref in feed.items() if other != name and len(shape := shape_of(ref) or ()) > 1]
        if lengths and kept.shape[1] not in lengths and 0 < lengths[0] < kept.shape[1] and is_on_the_left:
            found.append(Hiding(kept[:, -lengths[0] :], is_on_the_left))  # the mask also covers a cache
    return tuple(found)
