"""One call of torch's exporter. The real exporter goes first, as a model may fill caches on its first run."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import os
import warnings
import weakref
from typing import Any, Iterator

import torch
from torch.utils._pytree import tree_flatten

from .. import sources, values
from ..failures import ExportError, Misconfigured
from ..protocol import Feed, OpSource
from ..source_service import frozen_at
from ..sources.pytorch import blame, state
from ..sources.pytorch.source import TorchSource, can_fork
from . import calls, torch_bounds, torch_checkpoints, visit
from .messages import Caught, MissedWeight, Settings
from .torch_captures import dynamic_shapes_of, origin_of
from .torch_example import Example

OPTIMIZER_REMEDY = "It passes with optimize=False in the call of torch.onnx.export."


def caught(exporter: Any, settings: Settings) -> Any:
    return calls.caught(exporter, settings, functools.partial(_Call, exporter), _Call.noting_frozen_values)


class _Call:
    def __init__(self, exporter: Any, settings: Settings, given: calls.Arguments) -> None:
        if exporter.__name__ == "dynamo_export":
            given = {**given, "args": given.get("model_args", ()), "kwargs": given.get("model_kwargs", {})}
        self.settings, self.exporter, self.given = settings, exporter, given
        self.store = values.Store(settings["scratch"])
        self.model = _as_module(origin_of(given["model"]))
        self.exporter_name = "dynamo" if _is_dynamo(exporter, given) else "torchscript"
        self.example = Example(self.model, given, self.exporter_name == "dynamo")
        self._as_traced = Example(self.model, given, is_dynamo=False) if given.get("fallback") else None
        self.frozen: list[OpSource] = []  # the lines at which the tracer warns that it froze a value
        self.start = 0
        if hasattr(given.get("f"), "getvalue"):
            self.start = given["f"].tell()
        self._shown: str | None = None  # the file of the last visit

    @contextlib.contextmanager
    def noting_frozen_values(self) -> Iterator[None]:
        """The tracer's warnings are still shown as they would have been."""
        show = warnings.showwarning

        def showwarning(message: Any, category: Any, filename: str, lineno: int, *rest: Any, **more: Any) -> None:
            if category.__name__ == "TracerWarning":
                self.frozen.append(frozen_at(warnings.WarningMessage(message, category, filename, lineno)))
            show(message, category, filename, lineno, *rest, **more)

        warnings.showwarning = showwarning
        try:
            yield
        finally:
            warnings.showwarning = show

    def blame(self, error: Exception) -> ExportError:
        return blame.locate(error)

    def show(self, program: Any) -> None:
        captured = getattr(program, "exported_program", None)
        if captured is None and self._as_traced:  # dynamo has failed, and `fallback` has called the tracer
            self.example = self._as_traced
        elif captured is not None and _brings_its_example(self.given):
            args, kwargs = captured.example_inputs
            shapes = self.given.get("dynamic_shapes") or self.model.dynamic_shapes()
            self.given = {**self.given, "args": args, "kwargs": kwargs, "dynamic_shapes": shapes}
            self.example = Example(self.model, self.given, is_dynamo=True)
        self.example.follow(captured)
        if hasattr(program, "apply_weights"):
            self._follow_new_weights(program)
        if all(map(_has_values, self.model.parameters())) or not hasattr(program, "apply_weights"):
            self._receive_judge(program, self._file(program), captured)

    def _follow_new_weights(self, program: Any) -> None:
        """The original of the program is then the model with those weights."""
        apply_weights = weakref.WeakMethod(program.apply_weights)  # a cycle would keep the weights alive

        def wrapper(state_dict: Any) -> None:
            method: Any = apply_weights()
            method(state_dict)
            with visit.exporting(self.model, None), visit.contained(self.settings):
                self.model = copy.deepcopy(self.model)
                own = self.model.state_dict()
                weights = {name: tensor for name, tensor in state_dict.items() if name in own}
                self.model.load_state_dict(weights, strict=False, assign=True)
                path = self.store.new_path(".model")
                method.__self__.save(path)
                self._receive_judge(method.__self__, path, None)

        program.apply_weights = wrapper

    def _receive_judge(self, program: Any, path: str, captured: Any) -> None:
        """`captured` is the ExportedProgram, where it has the model's weights."""
        caught: Caught = {
            "path": path,
            "is_in_memory": path.startswith(self.store.folder),
            "leaves": self.example.leaves(self.store),
            "parameters": self.example.parameters,
            "frozen": self.frozen,
            "optimized": captured is not None and bool(self.given.get("optimize", True)),
        }
        if (bounded := getattr(program, "exported_program", None)) is not None:
            asked = [self.given.get("dynamic_shapes"), dynamic_shapes_of(self.given["model"])]
            caught["bounds"] = torch_bounds.of_tensors(bounded, asked)
        if self._shown:
            caught["replaces"] = self._shown
        self._shown = path

        def adopt(names: list[str | None], context: sources.Context) -> sources.SourceAdapter:
            self.example.names = names
            stack.enter_context(state.kept(self.model))
            return _Source(self, context, captured)

        with contextlib.ExitStack() as stack:
            visit.receive_judge(self.settings, caught, adopt, _use_one_thread if can_fork(self.model) else None)

    def _file(self, program: Any) -> str:
        target = self.given.get("f")
        if isinstance(target, (str, os.PathLike)):
            return os.path.realpath(target)
        copy = self.store.new_path(".model")
        if target is None:
            program.save(copy)
        elif hasattr(target, "getvalue"):
            with open(copy, "wb") as file:
                file.write(target.getvalue()[self.start : target.tell()])
        elif isinstance(getattr(target, "name", None), str):
            target.flush()
            return str(os.path.realpath(target.name))
        else:
            raise Misconfigured(f"it exports to a {type(target).__name__}. Export to a path or an io.BytesIO")
        return copy


class _Source(TorchSource):
    def __init__(self, call: _Call, context: sources.Context, captured: Any) -> None:
        was_training = any(module.training for module in call.model.modules())
        super().__init__(call.model, context)
        self.call, self.arguments, self.program = call, call.example, captured
        self.remedies = {**self.remedies, "optimizer": OPTIMIZER_REMEDY}
        if was_training:
            del self.notes[0]
        if was_training and (captured is not None or "training" in call.given):  # the tracer's default is eval mode
            self.notes.append("the model is in train mode; the file is compared with it in eval mode")
        if isinstance(call.model, torch.jit.ScriptModule) or hasattr(call.model, "graph_signature"):
            self.notes.append("the original is itself a scripted or captured model, and is taken to be right")

    def _refuses_float64(self, tensors: dict[str, Any]) -> bool:
        """The judge gives samples the example's dtypes."""
        return False

    def missed_weights(self, feed: Feed) -> list[MissedWeight]:
        """Only those that a run reads: a head that the export leaves out need not be loaded."""
        missed = list(torch_checkpoints.still_missed(self.model))
        if not missed:
            return []
        reader = _Reads()
        self._call(self.model, self.arguments.tensors(feed), reader)
        return [about for tensor, about in missed if id(tensor) in reader.seen]

    def export(self, request: sources.ExportRequest) -> sources.ExportFacts:
        """Only ever asked for to see whether the exporter's optimizer, or the opset, is at fault."""
        changes = {"optimize": False} if request.unoptimized else {"opset_version": request.opset}
        self.call.exporter(**{**self.call.given, "f": request.path, **changes})
        return sources.ExportFacts(None, optimized=False)


class _Reads(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the `id` of each argument of an op."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[int] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if any(isinstance(each, torch.Tensor) for each in tree_flatten(result)[0]):  # not so for `.dtype`
            self.seen.update(map(id, tree_flatten((args, kwargs))[0]))
        return result


class _Function(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.owner = getattr(function, "__self__", None)  # so that a method's module gets its mode set, and its paths
        self.forward = function
        self.training = False


def _is_dynamo(exporter: Any, given: calls.Arguments) -> bool:
    default = getattr(inspect.signature(exporter).parameters.get("dynamo"), "default", False)
    takes_no_other = _is_program(given["model"]) or _is_exportable_module(given["model"])
    return bool(given.get("dynamo", default)) or takes_no_other or exporter.__name__ == "dynamo_export"


def _is_exportable_module(model: Any) -> bool:
    return isinstance(model, getattr(torch.onnx, "ExportableModule", ()))


def _brings_its_example(given: calls.Arguments) -> bool:
    has_none = isinstance(given.get("args", ()), tuple) and not given.get("args") and not given.get("kwargs")
    return has_none and _is_exportable_module(given["model"])


def _has_values(weight: Any) -> bool:
    return not weight.is_meta and type(weight).__name__ != "FakeTensor"


def _is_program(model: Any) -> bool:
    return type(model).__name__ == "ExportedProgram"


def _as_module(model: Any) -> Any:
    if _is_program(model):
        module = model.module()
        module.graph_signature = model.graph_signature
        module.train = module.eval = lambda *mode: module  # its own raise
        return module
    if isinstance(model, torch.nn.Module):
        return model
    return _Function(model)


def _use_one_thread() -> None:
    """OpenMP's threads do not survive a fork."""
    torch.set_num_threads(1)
