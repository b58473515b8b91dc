"""torch.onnx.export, with either exporter."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import inspect
import os
import tempfile
from typing import Any, Iterator
from unittest import mock

import torch

from .. import ExportRequest
from . import blame, calls, releases
from .arguments import Arguments

# An export asks for the GPU's random state, and a process that has touched the GPU cannot use it after a fork.
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and WSL's


def export(model: Any, arguments: Arguments, request: ExportRequest) -> Any:
    """Returns the ExportedProgram, where there is one."""
    named = arguments.tensors(request.feed)
    settings: dict[str, Any] = {"input_names": list(named), "output_names": [name for name in request.outputs if name]}
    if request.opset:
        settings["opset_version"] = request.opset
    axes = {name: {i: axis for i, axis in enumerate(request.axes.get(name, ())) if axis} for name in named}
    dynamo = request.exporter == "dynamo"  # the judge's choice, which has heeded the option of that name
    options = {name: value for name, value in request.options.items() if name != "dynamo"}
    releases.require(dynamo=dynamo, opset=options.get("opset_version", request.opset))
    if "dynamo" in inspect.signature(torch.onnx.export).parameters:
        settings["dynamo"] = dynamo
    is_flat = arguments.is_flat(list(named))
    args = tuple(named.values())
    kwargs: dict[str, Any] = {}
    if is_flat:
        args, kwargs = calls.bind(model, named)
    else:
        model = _Nester(model, arguments, list(named)).eval()
    with _flat_outputs(model, request.outputs):
        if not dynamo:
            traced = model
            if kwargs or _leaves_defaults(model, args):
                traced = _Caller(model, list(kwargs)).eval()
            settings["dynamic_axes"] = {name: found for name, found in axes.items() if found}
            torch.onnx.export(traced, tuple(named.values()), request.path, **{**settings, **options})
            return None
        if any(axes.values()) and "dynamic_axes" not in request.options:
            settings["dynamic_shapes"] = _dynamic_shapes(model, args, kwargs, releases.as_dimensions(axes))
        settings = {"verbose": False, **settings, **options}
        if request.unoptimized:
            settings["optimize"] = False
        with blame.naming_specialized_sizes(), releases.early_dynamo_excused():
            return torch.onnx.export(model, args, request.path, kwargs=kwargs, **settings).exported_program


def _dynamic_shapes(model: Any, args: Any, kwargs: Any, axes: dict[str, dict[int, Any]]) -> Any:
    """torch.export wants them in the form of the arguments, `*args` as one tuple."""
    if kwargs:
        return dict(zip(kwargs, axes.values()))  # under `forward`'s own names
    bound = inspect.signature(model.forward).bind(*axes.values())
    return tuple(bound.arguments.values())


@contextlib.contextmanager
def _flat_outputs(model: Any, names: list[str | None]) -> Iterator[None]:
    """A hook, since a wrapping module would rename every weight and change the signature."""
    if isinstance(model, torch.jit.ScriptModule):
        yield
        return

    def flat(module: Any, args: Any, result: Any) -> tuple[Any, ...]:
        kept = [leaf for leaf, name in zip(calls.flatten(result), names) if name]
        return tuple(_as_tensor(leaf) for leaf in kept)

    with model.register_forward_hook(flat):
        yield


def _as_tensor(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf
    return torch.tensor(leaf)


def _leaves_defaults(model: Any, args: Any) -> bool:
    """Whether `forward` has parameters beyond these arguments."""
    if isinstance(model, torch.jit.ScriptModule):
        return False
    return len(inspect.signature(model.forward).parameters) > len(args)


class _Caller(torch.nn.Module):  # type: ignore[misc]
    """The tracer passes every argument by position, defaults too, which is not how the original is called."""

    def __init__(self, model: Any, keywords: list[str]) -> None:
        super().__init__()
        self.model, self.keywords = model, keywords

    def forward(self, *tensors: Any) -> Any:
        if self.keywords:
            return self.model(**dict(zip(self.keywords, tensors)))
        return self.model(*tensors)


class _Nester(torch.nn.Module):  # type: ignore[misc]
    """Takes the tensors alone. The tracer would make inputs of numbers, and neither exporter knows every nest."""

    def __init__(self, model: Any, arguments: Arguments, names: list[str]) -> None:
        super().__init__()
        self.model, self.bind, self.names = model, arguments.bind, names

    def forward(self, *tensors: Any) -> Any:
        args, kwargs = self.bind(dict(zip(self.names, tensors)))
        return self.model(*args, **kwargs)


def warm_up() -> None:
    """Pay for the exporter's lazy imports and tables once, before forking for many models."""
    if releases.default_exporter() != "dynamo" or any(map(os.path.exists, GPU_DRIVERS)):
        return
    with contextlib.suppress(ImportError, AttributeError):  # private, and only a saving: half a second a model
        registry = importlib.import_module("torch.onnx._internal.exporter._registration").ONNXRegistry
        registry.from_torchlib = _reused(registry.from_torchlib)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    try:
        with tempfile.TemporaryDirectory() as folder, mock.patch("torch.cuda.is_available", lambda: False):
            model, path = torch.nn.Linear(2, 2).eval(), os.path.join(folder, "model.onnx")
            torch.onnx.export(model, (torch.ones(2, 2),), path, dynamo=True, dynamic_shapes=({0: "n"},), verbose=False)
    finally:
        torch.set_num_threads(threads)


def _reused(build: Any) -> Any:
    """Each registry is built once and copied, as custom translations are added to it."""
    built = functools.lru_cache(maxsize=None)(build)

    def copy_of(*args: Any, **kwargs: Any) -> Any:
        registry = copy.copy(built(*args, **kwargs))
        registry.functions = {key: list(entries) for key, entries in registry.functions.items()}
        return registry

    return staticmethod(copy_of)
