"""Every node of a file, those in the bodies of If, Loop and Scan too, each with where it is."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import onnx

from gate.judge.graph.load import Graph, in_order
from gate.model.result import Node


@dataclass(frozen=True, eq=False)
class Member:
    """One node as the file has it, however often it runs."""

    node: onnx.NodeProto
    position: tuple[int, ...]  # sorts in the file's order, with a body before the node that holds it
    within: str | None
    bodies: dict[str, list["Member"]] = field(default_factory=dict)  # by the attribute's name

    @property
    def label(self) -> Node:
        return _label(self.node)

    def inner(self) -> Iterator["Member"]:
        """At any depth."""
        for body in self.bodies.values():
            for member in body:
                yield from member.inner()
                yield member


def outline(graph: Graph) -> list[Member]:
    """One for each of `graph.nodes`."""
    return _members(graph.nodes, (), None)


def _members(nodes: list[onnx.NodeProto], start: tuple[int, ...], within: str | None) -> list[Member]:
    members = []
    for index, node in enumerate(nodes):
        bodies = {}
        for number, held in enumerate(node.attribute):
            if held.type == onnx.AttributeProto.GRAPH:
                inside = "/".join(filter(None, [within, _label(node).name, held.name]))
                bodies[held.name] = _members(in_order(list(held.g.node)), (*start, index, number), inside)
        members.append(Member(node, (*start, index, len(node.attribute)), within, bodies))
    return members


def _label(node: onnx.NodeProto) -> Node:
    return Node(node.name or next(filter(None, node.output), ""), node.op_type)
