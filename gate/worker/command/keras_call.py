"""One export of a Keras model. Its inputs are those of the call's signature, under the names that the file has."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Collection, Iterator

import keras

from .. import sources
from ..failures import ExportError, Misconfigured
from ..protocol import DeclaredInput
from ..sources.keras_model import source as keras_model
from ..sources.keras_model.recorder import to_array
from . import calls, interface, visit
from .messages import Caught, Settings

NOT_FOLLOWED = ("large_model", "shape_override")  # arguments of from_keras
IMAGE_RANK = 4  # tf2onnx moves the channels of no other tensor


class _Call:
    def __init__(self, settings: Settings, model: Any, given: calls.Arguments) -> None:
        self.settings, self.model, self.given = settings, model, given

    def blame(self, error: Exception) -> ExportError:
        return keras_model.KerasSource(self.model, calls.context(self.settings)).blame(error)

    def _receive_judge(self, caught: Caught, signature: list[Any]) -> None:
        source = _Source(self.model, calls.context(self.settings), signature, interface.read(caught["path"]))
        source.move_channels(self.given.get("inputs_as_nchw") or (), self.given.get("outputs_as_nchw") or ())
        caught["inputs"] = source.inputs
        with _state_kept(self.model):
            visit.receive_judge(self.settings, caught, source.adopted, None)


class Export(_Call):
    def __init__(self, settings: Settings, given: calls.Arguments) -> None:
        super().__init__(settings, given["self"], given)

    def show(self, made: Any) -> None:
        from keras.src.export.export_utils import get_input_signature

        signature = self.given.get("input_signature") or get_input_signature(self.model)
        self._receive_judge(calls.on_disk(self.given["filepath"]), list(signature))


class FromKeras(_Call):
    def __init__(self, settings: Settings, given: calls.Arguments) -> None:
        super().__init__(settings, given["model"], given)

    def show(self, made: Any) -> None:
        for name in NOT_FOLLOWED:
            if self.given.get(name):
                raise Misconfigured(f"from_keras was given {name}. Judge its file with 'source' and 'exported'")
        if path := self.given.get("output_path"):
            caught = calls.on_disk(path)
        else:
            caught = calls.in_memory(made[0], self.settings)
        caught["has_own_order"] = bool(self.given.get("has_own_order"))
        signature = list(self.given.get("input_signature") or self.model.inputs)
        if len(signature) > 1 and _takes_one_argument(self.model):
            signature = [signature]
        self._receive_judge(caught, signature)


class _Source(keras_model.KerasSource):
    def __init__(self, model: Any, context: sources.Context, signature: list[Any], file: interface.Interface) -> None:
        super().__init__(model, context)
        specs = keras.tree.flatten(signature)
        names = file.names_for(_names_of(specs))
        self.inputs = {name: _declared(name, spec) for name, spec in zip(names, specs)}
        self._signature, self._outputs = signature, file.outputs
        self._moved_inputs: set[str] = set()
        self._moved_outputs: set[int] = set()
        own = self._own_inputs()
        for name, tensor in own.items():
            if indices := keras_model.embedding_range(tensor):
                self.inputs[name]["range"] = indices

    def adopted(self, names: list[str | None], context: sources.Context) -> sources.SourceAdapter:
        self.store = context.store
        return self

    def move_channels(self, inputs: Collection[str], outputs: Collection[str]) -> None:
        """tf2onnx takes the file's names for these, and TensorFlow's."""
        for name, declared in self.inputs.items():
            if {name, f"{name}:0"}.intersection(inputs) and len(declared["shape"]) == IMAGE_RANK:
                declared["shape"] = interface.channels_first(declared["shape"])
                self._moved_inputs.add(name)
        for position, name in enumerate(self._outputs):
            in_tensorflow = f"Identity_{position}:0" if position else "Identity:0"
            if name in outputs or in_tensorflow in outputs:
                self._moved_outputs.add(position)

    def _own_inputs(self) -> dict[str, Any]:
        """The model's Input for each of the file's, where it has them."""
        if len(self.declared) != len(self.inputs):
            return {}
        return dict(zip(self.inputs, self.declared.values()))

    def _call(self, inputs: dict[str, Any]) -> Any:
        flat = [inputs[name] for name in self.inputs]
        for position, name in enumerate(self.inputs):
            if name in self._moved_inputs:
                flat[position] = _permuted(flat[position], (2, 3, 1), "inputs_as_nchw")
        result = self.model(*keras.tree.pack_sequence_as(self._signature, flat), training=False)
        if not self._moved_outputs:
            return result
        outputs = keras.tree.flatten(result)
        for position, output in enumerate(outputs):
            if position in self._moved_outputs and len(output.shape) == IMAGE_RANK:
                outputs[position] = _permuted(output, (3, 1, 2), "outputs_as_nchw")
        return keras.tree.pack_sequence_as(result, outputs)


def _names_of(specs: list[Any]) -> list[str]:
    names: list[str] = []
    for position, spec in enumerate(specs):
        name = getattr(spec, "name", None)
        if not name or name in names:
            name = f"input_{position}"
        names.append(name)
    return names


def _declared(name: str, spec: Any) -> DeclaredInput:
    return {"shape": keras_model.named_axes(name, spec.shape), "dtype": keras.backend.standardize_dtype(spec.dtype)}


def _takes_one_argument(model: Any) -> bool:
    parameters = inspect.signature(model.call).parameters.values()
    required = [each for each in parameters if each.default is each.empty and each.kind is not each.VAR_KEYWORD]
    return len(required) == 1 and required[0].kind is not inspect.Parameter.VAR_POSITIONAL


def _permuted(tensor: Any, order: tuple[int, ...], name: str) -> Any:
    """By a layer, so that it is recorded. One without a name would use up a number of the command's."""
    return keras.layers.Permute(order, name=name, autocast=False)(tensor)


@contextlib.contextmanager
def _state_kept(model: Any) -> Iterator[None]:
    """A call advances stateful layers, and the seeds of those that are random outside training too."""
    before = [(variable, to_array(variable)) for variable in model.non_trainable_variables]
    try:
        yield
    finally:
        for variable, value in before:
            variable.assign(value)
