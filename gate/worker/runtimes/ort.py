"""onnxruntime, in whichever version this interpreter has."""

from __future__ import annotations

import ctypes
import re
from typing import Any

import numpy as np
import onnxruntime

from .. import values
from ..failures import Unavailable
from ..protocol import RuntimeDescription
from . import Session

CPU = "CPUExecutionProvider"
ONE_RELU = (  # a serialized model, as this interpreter need not have onnx
    "08043a350a0e0a0178120179220452656c753a001201675a0f0a0178120a0a08080112"
    "040a020801620f0a0179120a0a08080112040a02080142040a001009"
)
# Types that numpy lacks: onnxruntime's name, then ml_dtypes' name, ONNX's number and the bits of an element.
EXOTIC = {
    "bfloat16": ("bfloat16", 16, 16),
    "float8e4m3fn": ("float8_e4m3fn", 17, 8),
    "float8e4m3fnuz": ("float8_e4m3fnuz", 18, 8),
    "float8e5m2": ("float8_e5m2", 19, 8),
    "float8e5m2fnuz": ("float8_e5m2fnuz", 20, 8),
    "uint4": ("uint4", 21, 4),
    "int4": ("int4", 22, 4),
    "float4e2m1": ("float4_e2m1fn", 23, 4),
    "float8e8m0": ("float8_e8m0fnu", 24, 8),
    "uint2": ("uint2", 25, 2),
    "int2": ("int2", 26, 2),
}
BY_DTYPE = {dtype: (number, bits) for dtype, number, bits in EXOTIC.values()}


class OnnxRuntime:
    def __init__(self, provider: str, threads: int) -> None:
        self.provider, self.threads = provider, threads

    def describe(self) -> RuntimeDescription:
        return {"version": onnxruntime.__version__, "provider": self.provider, "generic": True}

    def load(self, model: str | bytes, optimize: bool) -> Session:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = self.threads
        if hasattr(options, "add_session_config_entry"):  # since 1.5
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores are shared
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_cpu_mem_arena = False  # hundreds of these live side by side
        session = onnxruntime.InferenceSession(model, options, providers=[self.provider])
        if session.get_providers()[0] != self.provider:
            raise Unavailable(f"onnxruntime could not start {self.provider}, and fell back to the CPU")
        session.disable_fallback()
        exotic = [EXOTIC.get(re.sub(r"^tensor\(|\)$", "", output.type)) for output in session.get_outputs()]

        def run(feed: dict[str, Any]) -> list[Any]:
            if any(exotic):  # `run` cannot return a type that numpy lacks
                results = session.run_with_ort_values(None, {name: _packed(value) for name, value in feed.items()})
                return [_unpacked(result, kind) for result, kind in zip(results, exotic)]
            packed = {name: _packed(value) for name, value in feed.items() if _is_exotic(value)}
            return [_unzipped(output) for output in session.run(None, {**feed, **packed})]

        return run


def open_runtime(provider: str | None, threads: int) -> OnnxRuntime:
    available = onnxruntime.get_available_providers()
    wanted = (provider or CPU).lower()
    found = [name for name in available if name.lower() in (wanted, wanted + "executionprovider")]
    if not found:
        raise Unavailable(f"onnxruntime {onnxruntime.__version__} has no {provider}, only {', '.join(available)}")
    return OnnxRuntime(found[0], threads)


def warm_up() -> None:
    """The first session registers every operator: pay for that once, before forking. One thread starts no pool."""
    OnnxRuntime(CPU, 1).load(bytes.fromhex(ONE_RELU), optimize=True)


def _unzipped(output: Any) -> Any:
    """ZipMap's rows of class to probability, as a matrix in the order of the classes."""
    if isinstance(output, list) and output and isinstance(output[0], dict):
        return np.array([[row[key] for key in sorted(row)] for row in output], np.float32)
    return output


def _is_exotic(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.name in BY_DTYPE


def _packed(array: Any) -> Any:
    if not _is_exotic(array):
        return onnxruntime.OrtValue.ortvalue_from_numpy(np.array(array))
    number, bits = BY_DTYPE[array.dtype.name]
    raw = np.frombuffer(array.tobytes(), np.uint8)
    if bits < 8:
        raw = np.packbits(np.unpackbits(raw[:, None], axis=1, bitorder="little")[:, :bits], bitorder="little")
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(list(array.shape), number)
    if raw.size:
        ctypes.memmove(value.data_ptr(), raw.ctypes.data, raw.size)
    return value


def _unpacked(value: Any, kind: tuple[str, int, int] | None) -> Any:
    if kind is None:
        return value.numpy()
    dtype, _, bits = kind
    count = int(np.prod(value.shape()))
    size = (count * bits + 7) // 8
    content = ctypes.string_at(value.data_ptr(), size) if size else b""
    raw = np.frombuffer(content, np.uint8)
    if bits < 8:
        rows = np.unpackbits(raw, bitorder="little")[: count * bits].reshape(count, bits)
        raw = np.packbits(rows, axis=1, bitorder="little").reshape(-1)
    return raw.view(values.numpy_dtype(dtype)).reshape(value.shape())
