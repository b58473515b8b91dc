"""A callable of no known framework. Nothing inside it can be seen, so it is judged on its outputs."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

import numpy as np

from .. import frames
from ..failures import ExportError, Misconfigured
from ..protocol import Description, Feed, OpSource, Ref
from ..recording import Recording
from . import Context, ExportRequest, arrays

OUTPUTS_ONLY = (
    "the source is a plain callable, so only its outputs are compared. An 'adapter' would have each op judged"
)
NO_EXPORTER = (
    "the source is a plain callable, for which the gate knows no exporter. Name its file under 'exported' or your "
    "export code under 'export.call'; or name an 'adapter' for its framework"
)


class PlainSource:
    def __init__(self, model: Any, context: Context) -> None:
        self.model, self.store = model, context.store
        self._keys: list[str | None] = []
        self._takes_torch = False

    def describe(self) -> Description:
        return {"framework": "callable", "lenient": True}  # numpy turns to float64 at the least occasion

    def run(self, feed: Feed) -> list[Ref]:
        results = list(arrays.flattened(self._call(feed)))
        self._keys = [result.key for result in results]
        return [self.store.save(arrays.as_array(result.value)) for result in results]

    def output_keys(self) -> list[str | None]:
        return self._keys

    def record(self, feed: Feed, recording: Recording) -> None:
        as_one_op(recording, self.model, feed, self.run(feed), OUTPUTS_ONLY)

    def export(self, request: ExportRequest) -> None:
        raise Misconfigured(NO_EXPORTER)

    def blame(self, error: Exception) -> ExportError:
        return ExportError([])

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        return self.model, self._inputs(feed, self._takes_torch)

    def _call(self, feed: Feed) -> Any:
        try:
            return arrays.call(self.model, self._inputs(feed, self._takes_torch))
        except (TypeError, AttributeError):
            if self._takes_torch or self._keys or "torch" not in sys.modules:
                raise
        # Other frameworks take numpy's arrays. A function around a torch module does not.
        result = arrays.call(self.model, self._inputs(feed, as_torch=True))
        self._takes_torch = True
        return result

    def _inputs(self, feed: Feed, as_torch: bool) -> dict[str, Any]:
        inputs = arrays.loaded(feed)
        for name, value in inputs.items():
            if as_torch and isinstance(value, np.ndarray) and value.dtype != object:
                inputs[name] = sys.modules["torch"].from_numpy(value)
        return inputs


def adopt(built: Any, context: Context) -> PlainSource | None:
    if not callable(built) or isinstance(built, type):
        return None
    return PlainSource(built, context)


def as_one_op(recording: Recording, model: Any, feed: Feed, outputs: list[Ref], why: str) -> None:
    recording.inputs = {name: recording.tensor(ref) for name, ref in feed.items()}
    recording.outputs = [recording.tensor(ref) for ref in outputs]
    recording.op(definition(model), list(recording.inputs.values()), recording.outputs, opaque=True)
    recording.notes.append(why)


def definition(model: Any) -> OpSource:
    """A callable's name, and the line at which it starts."""
    while isinstance(model, functools.partial):
        model = model.func
    function = inspect.unwrap(model)
    name = getattr(function, "__name__", type(function).__name__)
    if not inspect.isroutine(function) and callable(function):
        function = type(function).__call__
    code = getattr(function, "__code__", None)
    if code is None:
        return {"op": name}
    return frames.op_at(name, frames.place_anywhere(code.co_filename, code.co_firstlineno) or {})
