"""One call of `torch.onnx.export`. The real exporter goes first, as a model may fill caches on its first run."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import warnings
from typing import Any, Iterator

import torch

from .. import sources, values
from ..failures import ExportError, Misconfigured
from ..protocol import OpSource
from ..source_service import frozen_at
from ..sources.pytorch import blame, state
from ..sources.pytorch.source import TorchSource
from . import calls, torch_bounds, visit
from .messages import Caught, Settings
from .torch_captures import dynamic_shapes_of, origin_of
from .torch_example import Example

OPTIMIZER_REMEDY = "It passes with optimize=False in the call of torch.onnx.export."


def caught(exporter: Any, settings: Settings) -> Any:
    return calls.caught(exporter, settings, functools.partial(_Call, exporter), _Call.noting_frozen_values)


class _Call:
    def __init__(self, exporter: Any, settings: Settings, given: calls.Arguments) -> None:
        self.settings, self.exporter, self.given = settings, exporter, given
        self.store = values.Store(settings["scratch"])
        self.model = _as_module(origin_of(given["model"]))
        default = getattr(inspect.signature(exporter).parameters.get("dynamo"), "default", False)
        is_dynamo = bool(given.get("dynamo", default)) or _is_program(given["model"])
        self.example = Example(self.model, given, is_dynamo)
        self.frozen: list[OpSource] = []  # the lines at which the tracer warns that it froze a value
        self.start = 0
        if hasattr(given.get("f"), "getvalue"):
            self.start = given["f"].tell()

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
        self.example.follow(captured)
        caught: Caught = {
            "leaves": self.example.leaves(self.store),
            "frozen": self.frozen,
            "optimized": captured is not None and bool(self.given.get("optimize", True)),
        }
        if captured is not None:
            asked = [self.given.get("dynamic_shapes"), dynamic_shapes_of(self.given["model"])]
            caught["bounds"] = torch_bounds.of_tensors(captured, asked)
        caught["path"] = self._file(program)
        caught["is_in_memory"] = caught["path"].startswith(self.store.folder)

        def adopt(names: list[str | None], context: sources.Context) -> sources.SourceAdapter:
            self.example.names = names
            stack.enter_context(_model_kept(self.model))
            return _Source(self, context, captured)

        in_copy = None
        if not torch.cuda.is_initialized():
            in_copy = _use_one_thread
        with contextlib.ExitStack() as stack:
            visit.receive_judge(self.settings, caught, adopt, in_copy)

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

    def export(self, request: sources.ExportRequest) -> sources.ExportFacts:
        """Only ever asked for to see whether the exporter's optimizer is at fault."""
        self.call.exporter(**{**self.call.given, "f": request.path, "optimize": False})
        return sources.ExportFacts(None, optimized=False)


class _Function(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.owner = getattr(function, "__self__", None)  # so that a method's module gets its mode set, and its paths
        self.forward = function
        self.training = False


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


@contextlib.contextmanager
def _model_kept(model: Any) -> Iterator[None]:
    """The command may export it again. Inference mode is left, as the recorder needs torch's count of writes."""
    modes = {module: module.training for module in model.modules()}
    before = state.Snapshot(model)
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(devices), torch.inference_mode(False):
            yield
    finally:
        for change in before.changes().values():
            change.attribute.put(change.then)
        for module, mode in modes.items():
            module.training = mode
