"""TVM's Relay, up to TVM 0.19: a module or a function, with its parameters."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any

import numpy as np
import tvm
from tvm import relay

from ... import values
from ...failures import ExportError, Misconfigured, frames_of
from ...pairing import pair_names
from ...protocol import DeclaredInput, Description, Feed, Ref
from ...recording import Recording
from ...tvm_target import this_machine
from .. import Context, ExportRequest, dynamic_axis_name
from . import watcher
from .dataflow import Dataflow

EXPORTER = "tvm.contrib.target.onnx"


class RelaySource:
    def __init__(self, module: Any, params: dict[str, Any], context: Context) -> None:
        self.context = context
        self.module = relay.transform.InferType()(module)
        self.params = {getattr(name, "name_hint", name): _as_tvm(value) for name, value in params.items()}
        self.model = (self.module, self.params)
        self.free = [each for each in self.module["main"].params if each.name_hint not in self.params]
        self.dataflow = Dataflow(self.module["main"])
        self._machine: Any = None

    def describe(self) -> Description:
        inputs: dict[str, DeclaredInput] = {}
        for variable in self.free:
            name, kind = variable.name_hint, variable.checked_type
            if not isinstance(kind, relay.TensorType):
                raise Misconfigured(f"the input {name} is a {type(kind).__name__}, and ONNX takes only tensors")
            sizes = enumerate(_sizes(kind))
            shape = [dynamic_axis_name(name, axis) if size is None else size for axis, size in sizes]
            inputs[name] = {"shape": shape, "dtype": str(kind.dtype)}
        return {"framework": "relay", "inputs": inputs}

    def run(self, feed: Feed) -> list[Ref]:
        computed = self._compute(feed)
        return [self.context.store.save(computed[tensor].numpy()) for tensor in self.dataflow.outputs]

    def record(self, feed: Feed, recording: Recording) -> None:
        flow, computed = self.dataflow, self._compute(feed)
        recording.inputs = {name: recording.tensor(ref) for name, ref in feed.items()}
        numbers = {flow.variables[ours]: recording.inputs[theirs] for ours, theirs in self._bind(feed).items()}
        for tensor in flow.results():
            if tensor not in numbers:
                ref = self.context.store.save(computed[tensor].numpy())
                numbers[tensor] = recording.tensor(ref, flow.hints.get(tensor))
        for op in flow.ops:
            inputs = [numbers[tensor] for tensor in op.inputs if tensor in numbers]
            recording.op(watcher.source(op.expression), inputs, [numbers[tensor] for tensor in op.outputs])
        recording.outputs = [numbers[tensor] for tensor in flow.outputs]

    def export(self, request: ExportRequest) -> None:
        if request.exporter:
            raise Misconfigured(f"export.exporter '{request.exporter}' is PyTorch's, and Relay has only one")
        options: dict[str, Any] = {"name": "main"}
        if request.opset:
            options["opset_version"] = request.opset
        options.update(request.options, path=request.path)
        importlib.import_module(EXPORTER).to_onnx(self.module, dict(self.params), **options)  # it adds to the dict

    def blame(self, error: Exception) -> ExportError:
        for frame, _ in frames_of(error):
            if frame.f_code.co_name == "visit_call" and isinstance(call := frame.f_locals.get("call"), relay.Call):
                return ExportError([watcher.source(call)], "translation")
        return ExportError([])

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        tensors = {name: tvm.nd.array(np.array(values.load(ref))) for name, ref in feed.items()}
        module = self.module
        if hasattr(module, "clone"):
            module = module.clone()
        return (module, dict(self.params)), tensors

    def _bind(self, feed: Feed) -> dict[str, str]:
        """Each free variable to the sample's name for it."""
        names = [variable.name_hint for variable in self.free]
        paired = pair_names(names, feed)
        if paired is None:
            raise Misconfigured(f"main takes the inputs {', '.join(names)}, but the sample has {', '.join(feed)}")
        return paired

    def _compute(self, feed: Feed) -> dict[int, Any]:
        """Compiling takes far longer than running, so one program gives the outputs and all between."""
        given = {ours: np.array(values.load(feed[theirs])) for ours, theirs in self._bind(feed).items()}
        for variable in self.free:
            _insist_on_fit(variable, given[variable.name_hint])
        main, flow = self.module["main"], self.dataflow
        wanted = flow.results()
        if self._machine is None:
            module = tvm.IRModule(dict(self.module.functions), dict(self.module.type_definitions))
            module["main"] = relay.Function(main.params, relay.Tuple([flow.tensors[tensor] for tensor in wanted]))
            with tvm.transform.PassContext(opt_level=1):  # the least that the virtual machine takes
                self._machine = tvm.runtime.vm.VirtualMachine(relay.vm.compile(module, this_machine()), tvm.cpu())
        known = {**self.params, **given}
        return dict(zip(wanted, self._machine.run(*(known[each.name_hint] for each in main.params))))


def adopt(built: Any, context: Context) -> RelaySource | None:
    if isinstance(built, (tuple, list)) and len(built) == 2:
        module, params = built
    else:
        module, params = built, None
    if isinstance(module, relay.Function):
        module = tvm.IRModule.from_expr(module)
    if not isinstance(module, tvm.IRModule) or not isinstance(module["main"], relay.Function):
        return None
    return RelaySource(module, dict(params or {}), context)


def warm_up() -> None:
    with contextlib.suppress(ImportError):
        importlib.import_module(EXPORTER)


def _as_tvm(value: Any) -> Any:
    if hasattr(value, "numpy"):
        return value
    return tvm.nd.array(value)


def _sizes(kind: Any) -> list[int | None]:
    return [int(size) if isinstance(size, tvm.tir.IntImm) else None for size in kind.shape]


def _insist_on_fit(variable: Any, array: Any) -> None:
    """Compiled code may read past the end of a tensor that is smaller than its type says."""
    sizes, dtype = _sizes(variable.checked_type), variable.checked_type.dtype
    sizes_fit = all(declared in (given, None) for declared, given in zip(sizes, array.shape))
    if array.dtype != dtype or array.ndim != len(sizes) or not sizes_fit:
        raise TypeError(f"{variable.name_hint} is {array.dtype}{list(array.shape)}, but main takes {dtype}{sizes}")
