"""A failed op between the nodes that feed it and those that read it."""

from collections.abc import Sequence

from gate.model.result import Node, Op
from gate.report.page.tags import Html, tag

MOST_NODES = 6  # of the op itself
ARROW = "\u2192"


def render(op: Op) -> Html | None:
    """None for an op that never reached the file."""
    if not (op.nodes or op.before or op.after):
        return None
    own = [node for node in op.nodes if node.op_type != "Constant"]
    boxes = [_box(node) for node in own[:MOST_NODES]] or [tag("span", "missing from the file", class_="node")]
    if rest := own[MOST_NODES:]:
        boxes.append(tag("span", f"and {len(rest):,} more"))
    arrow = tag("span", ARROW, class_="arrow")
    parts = [
        _column(op.before, "input"),
        arrow,
        tag("div", *boxes, class_="failed"),
        arrow,
        _column(op.after, "output"),
    ]
    return tag("div", *parts, class_="flow", role="img", aria_label="The failed op and its neighbours")


def _column(nodes: Sequence[Node], end: str) -> Html:
    return tag("div", *map(_box, nodes)) if nodes else tag("div", tag("span", f"the file's {end}", class_="quiet"))


def _box(node: Node) -> Html:
    return tag("span", tag("b", node.op_type), tag("small", node.name), class_="node")
