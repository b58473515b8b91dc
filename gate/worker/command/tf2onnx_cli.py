"""Catch `python -m tf2onnx.convert`. It calls no exporter with a model, so this waits until it saves its file."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from .. import sources
from ..failures import ExportError
from ..protocol import DeclaredInput
from . import calls, interface, visit
from .messages import Settings

# With one of these, the file is not the model's signature as it stands.
RESHAPING = ("inputs", "outputs", "large_model", "concrete_function", "shape_override", "ignore_default", "use_default")


def catch(module: Any, settings: Settings) -> None:
    module.save_protobuf = calls.caught(module.save_protobuf, settings, _follow)


def _follow(settings: Settings, given: calls.Arguments) -> calls.ExporterCall | None:
    main: Any = sys.modules["__main__"]
    if getattr(main.__spec__, "name", None) != "tf2onnx.convert":
        return None
    flags = main.get_args()
    if given["path"] != flags.output or any(getattr(flags, name, None) for name in RESHAPING):
        return None
    layout = {"inputs_as_nchw": flags.inputs_as_nchw, "outputs_as_nchw": flags.outputs_as_nchw}
    if flags.keras and hasattr(sys.modules.get("keras"), "Operation"):
        model = sys.modules["keras"].models.load_model(flags.keras)
        from_keras = importlib.import_module(".keras_call", __package__).FromKeras
        given = {"model": model, "output_path": flags.output, "has_own_order": True, **layout}
        call: calls.ExporterCall = from_keras(settings, given)
        return call
    if flags.saved_model and not any(layout.values()) and not (flags.rename_inputs or flags.use_graph_names):
        return _SavedModelCall(settings, flags)
    return None


class SavedModel:
    """One of its signatures, as a plain callable."""

    def __init__(self, flags: Any) -> None:
        tensorflow = sys.modules["tensorflow"]
        self._loaded = tensorflow.saved_model.load(flags.saved_model, [flags.tag] if flags.tag else None)
        usual = [name for name in self._loaded.signatures if not name.startswith("_")]
        self._signature = self._loaded.signatures[(flags.signature_def or usual)[0]]

    def __call__(self, **inputs: Any) -> Any:
        constant = sys.modules["tensorflow"].constant
        outputs = self._signature(**{name: constant(array) for name, array in inputs.items()})
        return {name: outputs[name].numpy() for name in sorted(outputs)}


class _SavedModelCall:
    def __init__(self, settings: Settings, flags: Any) -> None:
        self.settings, self.model, self._path = settings, SavedModel(flags), flags.output

    def show(self, made: Any) -> None:
        caught = calls.on_disk(self._path)
        file = interface.read(self._path)
        caught["inputs"] = {name: _declared(file, name) for name in file.inputs}
        visit.receive_judge(self.settings, caught, lambda names, context: sources.adopt(self.model, context), None)

    def blame(self, error: Exception) -> ExportError:
        return ExportError([])


def _declared(file: interface.Interface, name: str) -> DeclaredInput:
    """tf2onnx gives each dynamic axis a name of its own, even the batch."""
    dims = enumerate(file.inputs[name].shape.dim)
    shape = [dim.dim_value or sources.dynamic_axis_name(name, axis) for axis, dim in dims]
    dtype = file.dtype(name) or "float32"
    return {"shape": shape, "dtype": "string" if dtype == "object" else dtype}
