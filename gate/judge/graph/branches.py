"""A file that holds several graphs under an If, as each of these graphs alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import onnx
from onnx import helper, numpy_helper

from gate.judge.graph import files
from gate.judge.graph.load import Graph
from gate.judge.graph.outline import Member, outline

BRANCHES = {"then_branch": True, "else_branch": False}


@dataclass(frozen=True)
class View:
    """The file as it is, or with one branch in the place of an If."""

    graph: Graph
    members: list[Member | None]  # the file's own, for each node; None for one that only passes a tensor on
    choice: tuple[str, bool] | None = None  # the input that decides the If, and the branch


def views(graph: Graph) -> Iterator[View]:
    """The file itself, and then each branch of each If that one input decides."""
    members = outline(graph)
    yield View(graph, list(members))
    for index, node in enumerate(graph.nodes):
        if node.op_type != "If" or node.domain:
            continue
        reads = [node.input[0], *graph.needs(graph.cone(node.input[:1]))]
        deciding = {name for name in reads if name in graph.inputs}
        if len(deciding) != 1:
            continue
        for held in node.attribute:
            inlined, own = _inlined(graph, members, index, held)
            yield View(inlined, own, (min(deciding), BRANCHES[held.name]))


def _inlined(
    graph: Graph, members: list[Member], index: int, held: onnx.AttributeProto
) -> tuple[Graph, list[Member | None]]:
    holder, body = graph.nodes[index], members[index].bodies[held.name]
    made = {name for member in body for name in member.node.output}
    renaming = {name: f"{name}/in_branch" for name in made.intersection(holder.output)}
    passed_on, named = [], set()
    for inner, outer in zip((value.name for value in held.g.output), holder.output, strict=False):
        if inner in made and inner not in named:
            renaming[inner] = outer
            named.add(inner)
        else:
            passed_on.append((inner, outer))
    inlined = graph.without_nodes()
    inlined.outputs, inlined.types = list(graph.outputs), dict(graph.types)
    inlined.weights |= {tensor.name: graph.store.save(numpy_helper.to_array(tensor)) for tensor in held.g.initializer}
    nodes = [*graph.nodes[:index], *(_renamed(member, renaming) for member in body)]
    nodes += [helper.make_node("Identity", [renaming.get(inner, inner)], [outer]) for inner, outer in passed_on]
    for node in (*nodes, *graph.nodes[index + 1 :]):
        inlined.append(node)
    return inlined, [*members[:index], *body, *[None] * len(passed_on), *members[index + 1 :]]


def _renamed(member: Member, renaming: Mapping[str, str]) -> onnx.NodeProto:
    node = onnx.NodeProto()
    node.CopyFrom(member.node)
    node.name = member.label.name
    node.output[:] = [renaming.get(name, name) for name in node.output]
    for each in files.with_nested(node):
        each.input[:] = [renaming.get(name, name) for name in each.input]
    return node
