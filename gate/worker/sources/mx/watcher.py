"""Note where the user's code makes each symbol."""

from __future__ import annotations

import contextlib
import sys
import weakref
from typing import Any

import mxnet as mx

from ... import frames
from ...frames import Json

# By name, then by the names of its inputs: a Gluon layer that is called twice gives two ops one name.
_places: dict[str, dict[tuple[str, ...], Json]] = {}
_blocks: weakref.WeakKeyDictionary[Any, Json] = weakref.WeakKeyDictionary()


def watch() -> None:
    register, block = mx.symbol.register, mx.gluon.Block
    create, initialize = register._symbol_creator, block.__init__

    def create_symbol(handle: Any, args: Any, kwargs: Any, keys: Any, vals: Any, name: str, *rest: Any) -> Any:
        made = create(handle, args, kwargs, keys, vals, name, *rest)
        with contextlib.suppress(Exception):  # a line is not worth a failure
            children = (made[0] if isinstance(made, list) else made).get_children()
            inputs = tuple(child.name for child in children) if children is not None else ()
            _places.setdefault(name, {})[inputs] = _place(sys._getframe(1))
        return made

    def initialize_block(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        with contextlib.suppress(TypeError):  # a subclass may not be hashable
            _blocks[self] = frames.innermost(frames.calling(sys._getframe(1)))

    register._symbol_creator, block.__init__ = create_symbol, initialize_block


def sources(nodes: list[Json]) -> list[Json]:
    """For the nodes of a symbol's JSON."""
    found = []
    for node in nodes:
        known = _places.get(node["name"], {})
        inputs = tuple(nodes[index]["name"] for index, *_ in node["inputs"])
        place = known.get(inputs) or (next(iter(known.values())) if len(known) == 1 else {})
        op = node["op"][len("_contrib_") :] if node["op"].startswith("_contrib_") else node["op"]
        found.append({"op": op, "name": node["name"], **place})
    return found


def _place(frame: Any) -> Json:
    """A stack of library layers has no frame of the user's, but each layer was made at one of their lines."""
    place = frames.innermost(frames.calling(frame))
    while not place and frame is not None:
        if isinstance(owner := frame.f_locals.get("self"), mx.gluon.Block):
            place = _blocks.get(owner, {})
        frame = frame.f_back
    return place
