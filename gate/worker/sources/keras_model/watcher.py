"""A Keras model forgets which lines made its layers, so they are noted while it is built."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from types import FrameType
from typing import Any

import keras

from ... import frames
from ...protocol import Place

MODELS = os.path.join(os.path.dirname(keras.__file__), "src", "models", "")
# By id, as a layer need not be hashable before it is set up.
_made: dict[int, Place] = {}
_applied: dict[int, list[Place]] = {}


def watch() -> None:
    operation = getattr(keras, "Operation", None)
    if operation is None:  # Keras 2
        return
    create, apply = operation.__new__, operation.symbolic_call

    @functools.wraps(create)
    def noting_new(kind: Any, *args: Any, **kwargs: Any) -> Any:
        made = create(kind, *args, **kwargs)
        _made[id(made)] = frames.innermost_anywhere(frames.calling(sys._getframe(1)))
        weakref.finalize(made, _forget, id(made))
        return made

    @functools.wraps(apply)
    def noting_call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if place := calling_line(sys._getframe(1)):
            _applied.setdefault(id(self), []).append(place)
        return apply(self, *args, **kwargs)

    operation.__new__, operation.symbolic_call = staticmethod(noting_new), noting_call


def line_of(layer: Any, use: int) -> Place:
    """Where a functional model applies it, for the `use`th time; otherwise where it was made."""
    applied = _applied.get(id(layer))
    if applied:
        return applied[use % len(applied)]
    return _made.get(id(layer), {})


def calling_line(frame: FrameType | None) -> Place:
    """Nothing where it is a Sequential or a functional model that calls."""
    for path, line in frames.calling(frame):
        if path.startswith(MODELS):
            break
        if place := frames.place_anywhere(path, line):
            return place
    return {}


def _forget(key: int) -> None:
    _made.pop(key, None)
    _applied.pop(key, None)
