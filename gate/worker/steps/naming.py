"""Converters leave nodes out by name, and many nodes have none."""

from __future__ import annotations

from typing import Any


def name_nodes(graph: Any) -> None:
    """After its first output, as reports call it."""
    taken = {node.name for node in graph.node}
    for node in graph.node:
        name = next(filter(None, node.output), "")
        if not node.name and name not in taken:
            node.name = name
