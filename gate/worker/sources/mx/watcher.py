"""Note where the user's code makes each symbol."""

from __future__ import annotations

import contextlib
import re
import sys
import weakref
from typing import Any

import mxnet as mx

from ... import frames
from ...protocol import Json, OpSource, Place

# By name, then by the names of its inputs: a Gluon layer that is called twice gives two ops one name.
_places: dict[str, dict[tuple[str, ...], Place]] = {}
_blocks: weakref.WeakKeyDictionary[Any, Place] = weakref.WeakKeyDictionary()


def watch() -> None:
    register, block = mx.symbol.register, mx.gluon.Block
    create, initialize = register._symbol_creator, block.__init__

    def create_symbol(handle: Any, args: Any, kwargs: Any, keys: Any, vals: Any, name: str, *rest: Any) -> Any:
        made = create(handle, args, kwargs, keys, vals, name, *rest)
        with contextlib.suppress(Exception):  # a line is not worth a failure
            _places.setdefault(name, {})[_input_names(made)] = _place(sys._getframe(1))
        return made

    def initialize_block(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        with contextlib.suppress(TypeError):  # a subclass may not be hashable
            _blocks[self] = frames.innermost(frames.calling(sys._getframe(1)))

    register._symbol_creator, block.__init__ = create_symbol, initialize_block


def sources(nodes: list[Json]) -> list[OpSource]:
    """For the nodes of a symbol's JSON."""
    found: list[OpSource] = []
    for node in nodes:
        known = _places.get(node["name"], {})
        inputs = tuple(nodes[index]["name"] for index, *_ in node["inputs"])
        place = known.get(inputs, {})
        if not place and len(known) == 1:
            (place,) = known.values()
        op = re.sub("^_contrib_", "", node["op"])
        found.append({"op": op, "name": node["name"], **place})
    return found


def _input_names(symbol: Any) -> tuple[str, ...]:
    if isinstance(symbol, list):  # the outputs of one op
        symbol = symbol[0]
    children = symbol.get_children()
    if children is None:
        return ()
    return tuple(child.name for child in children)


def _place(frame: Any) -> Place:
    """A stack of library layers has no frame of the user's, but each layer was made at one of their lines."""
    place = frames.innermost(frames.calling(frame))
    while not place and frame is not None:
        if isinstance(owner := frame.f_locals.get("self"), mx.gluon.Block):
            place = _blocks.get(owner, {})
        frame = frame.f_back
    return place
