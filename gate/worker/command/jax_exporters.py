"""Catch jax2onnx's `to_onnx`. Its inputs are those of the call's specs, under the names that the file has."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Iterator

import jax
import numpy as np

from .. import protos, sources
from ..failures import ExportError
from ..protocol import DeclaredInput, Description
from ..sources.jax_function import source as jax_function
from . import calls, interface, visit
from .messages import Caught, Settings

IS_TRAINING = "the module is in training mode; the file is compared with it in eval mode. Call eval() before the export"


def catch(module: Any, settings: Settings) -> None:
    module.to_onnx = calls.caught(module.to_onnx, settings, _Call)


class _Call:
    def __init__(self, settings: Settings, given: calls.Arguments) -> None:
        self.settings, self.given, self.model = settings, given, given["fn"]

    def show(self, made: Any) -> None:
        caught = self._file(made)
        file = interface.read(caught["path"])
        positional = _positional_inputs(self.given, file)
        parameters = _parameter_inputs(self.given, file)
        caught["inputs"] = {**positional, **parameters}

        def adopt(names: list[str | None], context: sources.Context) -> sources.SourceAdapter:
            return _Source(self.given, context, list(positional), list(parameters))

        with _precision(bool(self.given.get("enable_double_precision"))), _own_traces():
            visit.receive_judge(self.settings, caught, adopt, None)

    def blame(self, error: Exception) -> ExportError:
        return jax_function.JaxSource(self.model, calls.context(self.settings)).blame(error)

    def _file(self, made: Any) -> Caught:
        if isinstance(made, str):
            return calls.on_disk(made)
        if not protos.is_model(made):
            made = sys.modules["onnx_ir"].to_proto(made)
        return calls.in_memory(made, self.settings)


class _Source(jax_function.JaxSource):
    def __init__(self, given: calls.Arguments, context: sources.Context, names: list[str], fixed: list[str]) -> None:
        model = given["fn"]
        if jax_function.is_nnx(model):  # its mode and its random streams are the command's
            model = sys.modules["flax.nnx"].clone(model)
        super().__init__(model, context)
        self._given, self._names, self._fixed = given, names, fixed
        self._is_jax = True

    def describe(self) -> Description:
        about = super().describe()
        notes = [f"the input {name} is tried only at its value in input_params" for name in self._fixed]
        if jax_function.WAS_TRAINING in about.get("notes", ()):
            notes.append(IS_TRAINING)
        about["notes"] = notes
        return about

    def _call(self, inputs: dict[str, Any]) -> Any:
        arguments = [inputs[name] for name in self._names]
        for position in self._given.get("inputs_as_nchw") or ():
            arguments[position] = jax.numpy.moveaxis(arguments[position], 1, -1)
        result = self.model(*arguments, **(self._given.get("input_params") or {}))
        outputs, structure = jax.tree_util.tree_flatten(result)
        for position in self._given.get("outputs_as_nchw") or ():
            outputs[position] = jax.numpy.moveaxis(outputs[position], -1, 1)
        return jax.tree_util.tree_unflatten(structure, outputs)


def _positional_inputs(given: calls.Arguments, file: interface.Interface) -> dict[str, DeclaredInput]:
    """The dtypes are the file's, as jax2onnx widens and narrows those of the specs."""
    specs = given["inputs"] or ()
    parameters = given.get("input_params") or {}
    file = file._replace(inputs={name: kind for name, kind in file.inputs.items() if name not in parameters})
    names = file.names_for(given.get("input_names") or [f"in_{position}" for position in range(len(specs))])
    found: dict[str, DeclaredInput] = {}
    for position, (name, spec) in enumerate(zip(names, specs)):
        shape = [_axis(size) for size in getattr(spec, "shape", spec)]
        if position in (given.get("inputs_as_nchw") or ()):
            shape = interface.channels_first(shape)
        found[name] = {"shape": shape, "dtype": file.dtype(name) or np.dtype(getattr(spec, "dtype", "float32")).name}
    return found


def _axis(size: Any) -> int | str:
    if isinstance(size, (int, np.integer)):
        return int(size)
    return str(size)


def _parameter_inputs(given: calls.Arguments, file: interface.Interface) -> dict[str, DeclaredInput]:
    """Those of `input_params` that became inputs. The function may branch on them, so they keep their values."""
    found: dict[str, Any] = {}
    for name, value in (given.get("input_params") or {}).items():
        if name in file.inputs:
            array = np.asarray(value)
            found[name] = {"shape": list(array.shape), "dtype": file.dtype(name), "value": array.tolist()}
    return found


@contextlib.contextmanager
def _precision(is_double: bool) -> Iterator[None]:
    """As jax2onnx sets it while it traces."""
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", is_double)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", before)


def _own_traces() -> Any:
    """jax2onnx replaces JAX's functions while it traces, so neither side may be handed a trace that the other made.

    Clearing JAX's caches could change the command's next export. But this setting is a part of their keys, and has two
    names for full precision.
    """
    if jax.config.jax_default_matmul_precision == "float32":
        return jax.default_matmul_precision("highest")
    return jax.default_matmul_precision("float32")
