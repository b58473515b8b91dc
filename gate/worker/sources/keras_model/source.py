"""Keras 3 models on any backend, exported by `Model.export` and judged layer by layer."""

from __future__ import annotations

import inspect
import os
from typing import Any, Mapping

import keras

from ... import values
from ...failures import ExportError, Misconfigured, Unavailable, frames_of
from ...pairing import pair_names
from ...protocol import DeclaredInput, Description, Feed, Ref, Remedies
from ...reads import journal, paths
from ...recording import Recording
from .. import Context, ExportRequest, arrays, dynamic_axis_name
from ..tape import Tapes
from . import watcher
from .recorder import Recorder, source_of, tensors_in, to_array

REMEDIES: Remedies = {
    "branch": "Say it with keras.ops.where or keras.ops.cond, so that the graph holds every path.",
    "size": "Read sizes with keras.ops.shape.",
}


class KerasSource(Tapes):
    def __init__(self, model: Any, context: Context) -> None:
        super().__init__(context.store)
        self.model = model
        # Only a functional model, or a Sequential that starts with an Input, knows its inputs.
        self.declared = {tensor.name: tensor for tensor in getattr(model, "inputs", None) or ()}
        self._keys: list[str | None] = []
        journal.observe(paths.read, _settings_file())

    def describe(self) -> Description:
        about: Description = {"framework": "keras", "remedies": REMEDIES}
        if self.declared:
            about["inputs"] = {name: _declared(name, tensor) for name, tensor in self.declared.items()}
        return about

    def conform(self, sample: Any) -> Any:
        """Keras casts what it is given to the dtype of its Input, and a file does not."""
        paired = pair_names(self.declared, sample) if isinstance(sample, Mapping) else None
        if not paired:
            return sample
        dtypes = {theirs: self.declared[ours].dtype for ours, theirs in paired.items() if sample[theirs] is not None}
        cast = {name: _cast(sample[name], dtype) for name, dtype in dtypes.items()}
        return {**sample, **cast}

    def run(self, feed: Feed) -> list[Ref]:
        result = self._call(self._tensors(feed))
        self._keys = _keys_of(result)
        return [self.store.save(to_array(tensor)) for tensor in tensors_in(result)]

    def output_keys(self) -> list[str | None]:
        return self._keys

    def record(self, feed: Feed, recording: Recording) -> None:
        recorder = Recorder(self.new_tape(recording, _channels_last_ranks(self.model)))
        inputs = self._tensors(feed)
        recorder.known.add(list(inputs.values()), list(recorder.tape.given(feed).values()))
        with recorder.watching():
            result = self._call(inputs)
        recording.outputs = [recorder.known[tensor] for tensor in tensors_in(result)]

    def export(self, request: ExportRequest) -> None:
        specs = {name: _spec(name, ref, request.axes.get(name, [])) for name, ref in request.feed.items()}
        settings = {"input_signature": self._arguments(specs), "verbose": False, **request.options}
        if request.opset:
            settings["opset_version"] = request.opset
        self.model.export(request.path, format="onnx", **settings)

    def blame(self, error: Exception) -> ExportError:
        for frame, _ in frames_of(error):
            layer = frame.f_locals.get("self")
            if isinstance(layer, keras.Layer) and layer is not self.model:
                return ExportError([source_of(layer, watcher.line_of(layer, 0))], "capture")
        return ExportError([])

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        return self.model, arrays.loaded(feed)

    def _tensors(self, feed: Feed) -> dict[str, Any]:
        return {name: keras.ops.convert_to_tensor(array) for name, array in arrays.loaded(feed).items()}

    def _call(self, inputs: dict[str, Any]) -> Any:
        return self.model(*self._arguments(inputs), training=False)

    def _arguments(self, inputs: dict[str, Any]) -> list[Any]:
        """In the nest that the model takes."""
        if self.declared:
            flat = _in_order(list(self.declared), inputs)
            if len(flat) == 1 and isinstance(self.model, keras.Sequential):
                return flat
            return [keras.tree.pack_sequence_as(self.model.input, flat)]
        parameters = inspect.signature(self.model.call).parameters
        data = [name for name, each in parameters.items() if each.default is each.empty or name in inputs]
        if len(inputs) == 1:
            return list(inputs.values())
        if len(data) > 1:
            return _in_order(data, inputs)
        if _takes_a_dict(self.model):
            return [dict(inputs)]
        return [list(inputs.values())]


def adopt(built: Any, context: Context) -> KerasSource | None:
    if not isinstance(built, keras.Model):
        return None
    _require_keras_3()
    return KerasSource(built, context)


def open_file(path: str, context: Context) -> KerasSource:
    _require_keras_3()
    return KerasSource(keras.saving.load_model(path, compile=False), context)


def _require_keras_3() -> None:
    if not hasattr(keras, "Operation"):
        raise Unavailable(f"the gate needs Keras 3, and this is Keras {keras.__version__}")


def _settings_file() -> str:
    """It names the backend and the layout. Keras reads it on import, where the cache does not look."""
    return os.path.join(os.environ.get("KERAS_HOME") or os.path.expanduser("~/.keras"), "keras.json")


def _in_order(wanted: list[str], inputs: dict[str, Any]) -> list[Any]:
    paired = pair_names(wanted, inputs)
    if paired is None:
        raise Misconfigured(f"the model takes {', '.join(wanted)}, and the sample has {', '.join(inputs)}")
    return [inputs[paired[name]] for name in wanted]


def _takes_a_dict(model: Any) -> bool:
    """A subclass says so only by the shapes that it was built with."""
    shapes = getattr(model, "_build_shapes_dict", None) or {}
    return any(isinstance(shape, Mapping) for shape in shapes.values())


def _cast(value: Any, dtype: str) -> Any:
    if dtype == "string":
        return value
    return arrays.as_array(value).astype(values.numpy_dtype(dtype))


def _declared(name: str, tensor: Any) -> DeclaredInput:
    declared: DeclaredInput = {"shape": named_axes(name, tensor.shape), "dtype": str(tensor.dtype)}
    if indices := embedding_range(tensor):
        declared["range"] = indices
    return declared


def named_axes(name: str, shape: Any) -> list[int | str]:
    axis_prefix = name if name.isidentifier() else "axis"
    return [size or dynamic_axis_name(axis_prefix, axis) for axis, size in enumerate(shape)]


def embedding_range(tensor: Any) -> list[int] | None:
    """The indices that an Input may hold, where it goes straight into an Embedding."""
    readers = [node.operation for node in tensor._keras_history.operation._outbound_nodes]
    rows = [layer.input_dim for layer in readers if isinstance(layer, keras.layers.Embedding)]
    if not rows:
        return None
    return [0, min(rows) - 1]


def _spec(name: str, ref: Ref, axes: list[str | None]) -> Any:
    assert ref is not None
    dynamic = {position for position, axis in enumerate(axes) if axis}
    shape = [None if position in dynamic else size for position, size in enumerate(ref["shape"])]
    return keras.InputSpec(dtype=ref["dtype"], shape=tuple(shape), name=name)


def _keys_of(result: Any) -> list[str | None]:
    if isinstance(result, Mapping) and all(map(keras.ops.is_tensor, result.values())):
        return list(keras.tree.flatten({key: str(key) for key in result}))
    return [None] * len(tensors_in(result))


def _channels_last_ranks(model: Any) -> set[int]:
    """Those of the tensors that its convolutions and poolings work on."""
    ranks = set()
    for layer in model._flatten_layers():
        window = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", None)
        if isinstance(window, tuple) and getattr(layer, "data_format", None) == "channels_last":
            ranks.add(len(window) + 2)
    return ranks
