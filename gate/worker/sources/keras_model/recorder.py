"""Write down an eager run of a Keras model, layer by layer."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Iterator

import keras
import numpy as np

from ... import frames
from ...protocol import OpSource, Place
from .. import plain
from ..tape import Again, Identities, Tape
from . import watcher

ONLY_VIEW = ("Reshape", "Flatten", "Permute", "Identity", "Transpose", "Squeeze", "ExpandDims")


@dataclass
class Scope:
    """A running model or layer whose inner layers are recorded."""

    source: OpSource
    inputs: list[int]
    unread: list[int] = field(default_factory=list)  # results in it that no later layer has taken


class Recorder:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.known = Identities()
        self._scopes: list[Scope] = []
        self._uses: Counter[int] = Counter()
        self._is_inside_a_leaf = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """An Operation is what `x + y` or a function of `keras.ops` becomes in a functional model."""
        originals = {kind: kind.__call__ for kind in (keras.Layer, keras.Operation)}
        for kind, original in originals.items():
            kind.__call__ = self._wrapped(kind, original)
        try:
            yield
        finally:
            for kind, original in originals.items():
                kind.__call__ = original

    def _wrapped(self, kind: Any, original: Any) -> Any:
        @functools.wraps(original)
        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            is_inner_half = kind is keras.Operation and isinstance(layer, keras.Layer)
            if is_inner_half or self._is_inside_a_leaf:
                return original(layer, *args, **kwargs)
            return self._call(original, layer, args, kwargs, watcher.calling_line(sys._getframe(1)))

        return call

    def _call(self, original: Any, layer: Any, args: Any, kwargs: Any, called_at: Place) -> Any:
        source = source_of(layer, called_at or watcher.line_of(layer, self._uses[id(layer)]))
        self._uses[id(layer)] += 1
        tensors = tensors_in((args, kwargs))
        if self._scopes:
            self._add_own_ops(self._scopes[-1], tensors, called_at)
        inputs = [self.known[tensor] for tensor in tensors if tensor in self.known]
        if _has_layers_to_record(layer):
            self._scopes.append(Scope(source, inputs))
            try:
                result = original(layer, *args, **kwargs)
                self._add_own_ops(self._scopes[-1], tensors_in(result), _call_method_of(layer))
            finally:
                self._scopes.pop()
        else:
            result = self._call_leaf(original, layer, (args, kwargs), source, inputs)
        if self._scopes:
            scope = self._scopes[-1]
            scope.unread = [tensor for tensor in scope.unread if tensor not in inputs]
            scope.unread += [self.known[tensor] for tensor in tensors_in(result) if tensor in self.known]
        return result

    def _call_leaf(self, original: Any, layer: Any, arguments: Any, source: OpSource, inputs: list[int]) -> Any:
        args, kwargs = arguments
        self._is_inside_a_leaf = True
        try:
            result = original(layer, *args, **kwargs)
        finally:
            self._is_inside_a_leaf = False
        fresh = [position for position, tensor in enumerate(tensors_in(result)) if tensor not in self.known]
        if not fresh:  # as from a Dropout
            return result
        made = [tensors_in(result)[position] for position in fresh]
        flags = {
            "view": type(layer).__name__ in ONLY_VIEW and _is_built_in(layer),
            "opaque": not _is_built_in(layer) or isinstance(layer, keras.layers.Lambda),
            "random": bool(kwargs.get("training")) and hasattr(layer, "seed_generator"),
        }
        again = self._again(layer, arguments, fresh)
        self.known.add(made, self.tape.op(source, inputs, list(map(to_array, made)), again, **flags))
        return result

    def _add_own_ops(self, scope: Scope, tensors: list[Any], place: Place) -> None:
        """What a `call` computes between its layers is not seen, and counts as one op of its own."""
        made = [tensor for tensor in tensors if tensor not in self.known]
        if not made:
            return
        source = scope.source.copy()
        source.update(place)  # type: ignore[typeddict-item]  # mypy fears that a Place may hold other keys
        inputs = list(dict.fromkeys([*scope.unread, *scope.inputs]))
        scope.unread = self.tape.op(source, inputs, list(map(to_array, made)), None, opaque=True)
        self.known.add(made, scope.unread)

    def _again(self, layer: Any, arguments: Any, fresh: list[int]) -> Again | None:
        """It holds on to no tensor of the run. None where a mask travels with one, which an array would lose."""
        leaves = keras.tree.flatten(arguments)
        slots = [position for position, leaf in enumerate(leaves) if keras.ops.is_tensor(leaf) and leaf in self.known]
        if any(getattr(leaves[position], "_keras_mask", None) is not None for position in slots):
            return None
        structure = keras.tree.map_structure(lambda leaf: 0, arguments)
        for position in slots:
            leaves[position] = None

        def again(given: list[Any]) -> list[Any]:
            filled = list(leaves)
            for position, array in zip(slots, given):
                filled[position] = keras.ops.convert_to_tensor(array)
            args, kwargs = keras.tree.pack_sequence_as(structure, filled)
            results = tensors_in(layer(*args, **kwargs))
            return [to_array(results[position]) for position in fresh]

        return again


def tensors_in(nest: Any) -> list[Any]:
    return [leaf for leaf in keras.tree.flatten(nest) if keras.ops.is_tensor(leaf)]


def to_array(tensor: Any) -> Any:
    return np.asarray(keras.ops.convert_to_numpy(tensor))


def source_of(layer: Any, place: Place) -> OpSource:
    source = frames.op_at(type(layer).__name__, place)
    source["name"] = layer.name
    return source


def _is_built_in(layer: Any) -> bool:
    return str(type(layer).__module__).startswith("keras.")


def _has_layers_to_record(layer: Any) -> bool:
    """A layer of Keras's own is one op, even where it is made of others, as an LSTM is of its cell."""
    if isinstance(layer, keras.Model):
        return True
    return not _is_built_in(layer) and bool(getattr(layer, "_layers", ()))


def _call_method_of(layer: Any) -> Place:
    found = plain.definition(layer.call)
    if not found.get("file"):
        return {}
    return {"file": found["file"], "line": found["line"], "code": found["code"]}
