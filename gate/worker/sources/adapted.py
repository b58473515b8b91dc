"""A framework that the user's own `adapter` brings. docs/adapters.md is the promise that this module keeps."""

from __future__ import annotations

import inspect
import os
import sys
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from .. import frames, protos
from ..failures import ExportError, Misconfigured
from ..protocol import DeclaredInput, Description, Feed, Place, Ref
from ..recording import Recording
from . import Context, ExportRequest, arrays, plain
from .tape import Again, Identities, Tape, Tapes

NOT_RECORDED = "the adapter has no 'record', so only the outputs are compared"


class Recorder:
    """What an adapter's `record` is given. Tensors are told apart by their identity, and copied at once."""

    def __init__(self, tape: Tape, inputs: Mapping[str, Any], own_files: set[str]) -> None:
        self._tape = tape
        self._own_files = own_files
        self._known = Identities()
        self._known.add(list(inputs.values()), list(tape.recording.inputs.values()))

    def input(self, name: str, tensor: Any) -> None:
        """`tensor` is the framework's own form of that input."""
        inputs = self._tape.recording.inputs
        if name not in inputs:
            raise Misconfigured(f"recorder.input was given '{name}', but the inputs are {', '.join(inputs)}")
        self._known.add([tensor], [inputs[name]])

    def op(
        self,
        op: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        *,
        name: str | None = None,
        where: tuple[str, int] | None = None,
        again: Callable[..., Any] | None = None,
        random: bool = False,
        opaque: bool = False,
    ) -> None:
        if not (isinstance(inputs, (list, tuple)) and isinstance(outputs, (list, tuple))):
            raise Misconfigured(f"recorder.op takes a list of inputs and a list of outputs, which '{op}' lacks")
        source = frames.op_at(str(op), self._place(where))
        source["name"] = None if name is None else str(name)
        read = [self._known[tensor] for tensor in inputs if tensor in self._known]
        results = [arrays.as_array(tensor) for tensor in outputs]
        replay = self._with_weights(again, inputs) if again else None
        self._known.add(outputs, self._tape.op(source, read, results, replay, random=random, opaque=opaque))

    def recorded(self, output: Any, position: int) -> int:
        if output not in self._known:
            raise Misconfigured(
                f"output {position} of the adapter's 'record' is no tensor that it gave to recorder.op. "
                "Record the op that makes it, and return that very object"
            )
        return self._known[output]

    def _place(self, where: tuple[str, int] | None) -> Place:
        if where:
            return frames.place_anywhere(os.path.abspath(where[0]), where[1]) or {}
        stack = frames.calling(sys._getframe())
        return frames.innermost_anywhere((path, line) for path, line in stack if path not in self._own_files)

    def _with_weights(self, again: Callable[..., Any], inputs: Sequence[Any]) -> Again:
        weights = {position: tensor for position, tensor in enumerate(inputs) if tensor not in self._known}
        count = len(inputs)

        def replay(given: list[Any]) -> list[Any]:
            varied = iter(given)
            args = [weights[position] if position in weights else next(varied) for position in range(count)]
            return [arrays.as_array(result.value) for result in arrays.flattened(again(*args))]

        return replay


class AdaptedSource(Tapes):
    def __init__(self, model: Any, adapter: Any, reference: str, context: Context) -> None:
        super().__init__(context.store)
        if not callable(getattr(adapter, "run", None)):
            raise Misconfigured(f"the adapter {reference} gave a {type(adapter).__name__}, which has no 'run(inputs)'")
        self.model, self.adapter, self.reference = model, adapter, reference
        self._keys: list[str | None] = []

    def describe(self) -> Description:
        about: Description = {"framework": self.reference}
        if declared := getattr(self.adapter, "inputs", None):
            about["inputs"] = self._declared(declared)
        return about

    def run(self, feed: Feed) -> list[Ref]:
        results = list(arrays.flattened(self.adapter.run(arrays.loaded(feed))))
        self._keys = [result.key for result in results]
        return [self.store.save(arrays.as_array(result.value)) for result in results]

    def output_keys(self) -> list[str | None]:
        return self._keys

    def record(self, feed: Feed, recording: Recording) -> None:
        if not hasattr(self.adapter, "record"):
            plain.as_one_op(recording, self.model, feed, self.run(feed), NOT_RECORDED)
            return
        tape = self.new_tape(recording, getattr(self.adapter, "channels_last", ()))
        tape.given(feed)
        inputs = arrays.loaded(feed)
        own_files = {inspect.unwrap(self.adapter.record).__code__.co_filename}
        recorder = Recorder(tape, inputs, own_files)
        results = list(arrays.flattened(self.adapter.record(inputs, recorder)))
        if len(results) != len(self._keys):
            counts = f"{len(results)} outputs, and its 'run' {len(self._keys)}"
            raise Misconfigured(f"the adapter's 'record' returns {counts}. Return the same from both")
        recording.outputs = [recorder.recorded(result.value, position) for position, result in enumerate(results)]
        if not any(set(op["inputs"]) & set(recording.inputs.values()) for op in recording.ops):
            raise Misconfigured("no recorded op reads an input. Give recorder.input the framework's own form of each")

    def export(self, request: ExportRequest) -> None:
        if not hasattr(self.adapter, "export"):
            raise Misconfigured(f"the adapter {self.reference} has no 'export'. Add one, 'exported' or 'export.call'")
        offered = {"axes": request.axes, "opset": request.opset, "options": request.options}
        taken = inspect.signature(self.adapter.export).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in taken.values())
        if request.options and not (takes_all or "options" in taken):
            raise Misconfigured(f"export.options is set, and the 'export' of {self.reference} takes no 'options'")
        settings = {name: value for name, value in offered.items() if takes_all or name in taken}
        result = self.adapter.export(arrays.loaded(request.feed), request.path, **settings)
        if protos.is_model(result):
            protos.save(result, request.path)
        if not os.path.exists(request.path):
            raise Misconfigured(f"the 'export' of {self.reference} neither wrote its path nor returned a ModelProto")

    def blame(self, error: Exception) -> ExportError:
        return ExportError([])

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        return self.model, arrays.loaded(feed)

    def _declared(self, declared: Any) -> dict[str, DeclaredInput]:
        found: dict[str, DeclaredInput] = {}
        try:
            for name, spec in declared.items():
                shape = [size if isinstance(size, str) else int(size) for size in spec["shape"]]
                found[str(name)] = {"shape": shape, "dtype": _dtype_name(spec.get("dtype", "float32"))}
        except (AttributeError, KeyError, TypeError, ValueError):
            example = '{"x": {"shape": ["batch", 8], "dtype": "float32"}}'
            raise Misconfigured(f"the 'inputs' of {self.reference} must look like {example}") from None
        return found


def _dtype_name(dtype: Any) -> str:
    return "string" if dtype == "string" else str(np.dtype(dtype).name)
