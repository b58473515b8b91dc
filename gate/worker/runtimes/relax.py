"""Apache TVM, through Relax's importer of ONNX, compiled for this CPU."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np
import onnx
import tvm

from ..failures import Unavailable
from ..protocol import RuntimeDescription
from ..tvm_target import this_machine
from . import Session, Settings

try:
    FRONTEND = importlib.import_module("tvm.relax.frontend.onnx")
except ModuleNotFoundError as missing:
    if not (missing.name or "").startswith("tvm."):
        raise
    raise Unavailable(f"TVM {tvm.__version__} has no Relax, which the package apache-tvm has") from None


class TvmRuntime:
    def describe(self) -> RuntimeDescription:
        return {"version": tvm.__version__, "provider": "llvm", "generic": False, "options": {}, "falls_back": False}

    def load(self, model: str | bytes, optimize: bool) -> Session:
        """A file with dynamic axes is compiled for each size that it meets, as a deployment fixes them."""
        proto = onnx.load(model) if isinstance(model, str) else onnx.load_from_string(model)
        weights = {tensor.name for tensor in proto.graph.initializer}
        inputs = {value.name: value.type.tensor_type for value in proto.graph.input if value.name not in weights}
        machines: dict[tuple[tuple[int, ...], ...], Any] = {}

        def compiled(shapes: tuple[tuple[int, ...], ...]) -> Any:
            if shapes not in machines:
                module = FRONTEND.from_onnx(proto, {name: list(shape) for name, shape in zip(inputs, shapes)})
                module = tvm.relax.transform.DecomposeOpsForInference()(module)
                machines[shapes] = tvm.relax.VirtualMachine(tvm.relax.build(module, this_machine()), tvm.cpu())
            return machines[shapes]

        def run(feed: dict[str, Any]) -> list[Any]:
            arrays = [np.array(feed[name], order="C") for name in inputs]
            result = compiled(tuple(array.shape for array in arrays))["main"](*map(_tensor, arrays))
            if len(proto.graph.output) > 1:
                return [_array(each) for each in result]
            return [_array(result)]

        if all(map(_is_static, inputs.values())):  # so that a failure to compile is one of loading
            compiled(tuple(_shape(kind) for kind in inputs.values()))
        return run


def open_runtime(settings: Settings) -> TvmRuntime:
    settings.refuse_extras("tvm")
    if settings.provider not in (None, "llvm"):
        raise Unavailable(f"the tvm runtime has no provider {settings.provider}, only llvm")
    if not tvm.runtime.enabled("llvm"):
        raise Unavailable(f"TVM {tvm.__version__} was built without LLVM, which the package apache-tvm has")
    return TvmRuntime()


def _shape(kind: Any) -> tuple[int, ...]:
    return tuple(dim.dim_value for dim in kind.shape.dim)


def _is_static(kind: Any) -> bool:
    return bool(kind.HasField("shape")) and all(_shape(kind))


def _tensor(array: Any) -> Any:
    if hasattr(tvm.runtime, "tensor"):  # the newer name
        return tvm.runtime.tensor(array)
    return tvm.nd.array(array)


def _array(value: Any) -> Any:
    """Relax keeps shapes and sizes as plain integers, where ONNX has int64 tensors."""
    if hasattr(value, "numpy"):
        return value.numpy()
    if isinstance(value, int):
        return np.array(value, np.int64)
    if isinstance(value, float):
        return np.array(value, np.float32)
    if type(value).__name__ in ("Shape", "ShapeTuple"):
        return np.array(list(value), np.int64)
    return [_array(item) for item in value]
