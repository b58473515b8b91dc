"""onnxruntime, in whichever version this interpreter has."""

from __future__ import annotations

import ctypes
import json
import os
import random
import re
import tempfile
import uuid
from typing import Any, Callable

import numpy as np
import onnxruntime

from .. import values
from ..failures import Misconfigured, Unavailable
from ..protocol import Json, Kernel, RuntimeDescription
from . import Session, Settings, ort_plugins

VERSION = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
NEED_CUDA = (CUDA, "TensorrtExecutionProvider", "NvTensorRTRTXExecutionProvider")
# In a line of a profile. A copy to or from a device is none of the file's nodes.
KERNEL_NAME = re.compile(r'"name" *: *"(.*)_kernel_time"')
KERNEL_PROVIDER = re.compile(r'"provider" *: *"(\w+)"')
COPY = re.compile(r'"op_name" *: *"Memcpy(To|From)Host"')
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
    def __init__(self, provider: str, settings: Settings) -> None:
        self.provider, self.settings = provider, settings
        self.options = {**_default_options(provider), **settings.options}
        self._seeds = random.Random(settings.seed)

    def describe(self) -> RuntimeDescription:
        return {
            "version": onnxruntime.__version__,
            "provider": self.provider,
            "options": self.options,
            "generic": self.provider == CPU,  # other providers choose their nodes and kernels by shapes and weights
            "falls_back": self.provider != CPU,
        }

    def load(self, model: str | bytes, optimize: bool) -> Session:
        options = self._session_options(optimize)
        self._reseed()
        if self.provider == CPU:
            return _runner(self._start(model, options), self._reseed)
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(tempfile.gettempdir(), f"profile-{uuid.uuid4().hex}")
        return ProfiledSession(self._start(model, options), self._reseed)

    def unpack(self, path: str, target: str) -> None:
        """Write the graph of a file in onnxruntime's own format as ONNX."""
        options = self._session_options(optimize=False)
        options.optimized_model_filepath = target
        options.add_session_config_entry("session.save_model_format", "ONNX")
        self._start(path, options)

    def _reseed(self) -> None:
        """Random ops would take the clock, and Dropout the next number on each run, whose first draws hardly differ."""
        onnxruntime.set_seed(self._seeds.randrange(1 << 31))

    def _session_options(self, optimize: bool) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = self.settings.threads
        if hasattr(options, "add_session_config_entry"):  # since 1.5
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the cores are shared
        # These would hold up to twice what a long input needs, in each of hundreds of sessions.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        for path in self.settings.libraries:
            try:
                options.register_custom_ops_library(path)
            except Exception as error:
                raise Misconfigured(f"onnxruntime cannot load the library {path}: {error}") from None
        return options

    def _start(self, model: str | bytes, options: Any) -> Any:
        extra: Json = {}
        texts = {name: _as_text(value) for name, value in self.options.items()}
        if devices := ort_plugins.devices_of(self.provider):
            options.add_provider_for_devices(devices[:1], texts)
        else:
            extra["providers"] = [self.provider]
            if texts:
                extra["provider_options"] = [texts]
        if self.provider != CPU and VERSION >= (1, 10):
            extra["enable_fallback"] = False  # or it answers the provider's error by loading the file on the CPU
        session = onnxruntime.InferenceSession(model, options, **extra)
        if session.get_providers()[0] != self.provider:
            raise Unavailable(f"onnxruntime could not start {self.provider}, and fell back to the CPU")
        session.disable_fallback()
        return session


class ProfiledSession:
    """Its first run is profiled, which is how every version of onnxruntime tells where a node ran."""

    def __init__(self, session: Any, reseed: Callable[[], None]) -> None:
        self._session = session
        self._run = _runner(session, reseed)
        self._kernels: list[Kernel] | None = None

    def __call__(self, feed: dict[str, Any]) -> list[Any]:
        outputs = self._run(feed)
        if self._kernels is None:
            self._kernels = _profiled_kernels(self._session.end_profiling())
        return outputs

    def kernels(self) -> list[Kernel] | None:
        return self._kernels


def open_runtime(settings: Settings) -> OnnxRuntime:
    settings = ort_plugins.register(settings)
    available = [*onnxruntime.get_available_providers(), *ort_plugins.providers()]
    wanted = (settings.provider or CPU).lower()
    found = [name for name in available if name.lower() in (wanted, wanted + "executionprovider")]
    if not found:
        listed = ", ".join(dict.fromkeys(available))
        raise Unavailable(f"onnxruntime {onnxruntime.__version__} has no {settings.provider}, only {listed}")
    if found[0] in NEED_CUDA and hasattr(onnxruntime, "preload_dlls"):  # since 1.21
        onnxruntime.preload_dlls()  # the nvidia-* packages are on no path that the loader searches
    runtime = OnnxRuntime(found[0], settings)
    if found[0] != CPU or settings.options or settings.libraries:
        _try_out(runtime)
    return runtime


def warm_up() -> None:
    """The first session registers every operator: pay for that once, before forking. One thread starts no pool."""
    OnnxRuntime(CPU, Settings()).load(bytes.fromhex(ONE_RELU), optimize=True)


def _try_out(runtime: OnnxRuntime) -> None:
    """A provider that does not start would otherwise look like a model of which no node loads."""
    try:
        runtime.load(bytes.fromhex(ONE_RELU), optimize=True)
    except (Misconfigured, Unavailable):
        raise
    except Exception as error:
        if runtime.settings.options:
            raise Misconfigured(f"{runtime.provider} does not start with these 'options': {error}") from None
        raise Unavailable(f"onnxruntime could not start {runtime.provider}: {error}") from None


def _default_options(provider: str) -> Json:
    """TF32 keeps 10 bits of a float32's 23, which no automatic tolerance allows for."""
    if provider == CUDA and VERSION >= (1, 18):
        return {"use_tf32": 0}
    return {}


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value)
    return str(value)


def _runner(session: Any, reseed: Callable[[], None]) -> Session:
    exotic = [EXOTIC.get(re.sub(r"^tensor\(|\)$", "", output.type)) for output in session.get_outputs()]

    def run(feed: dict[str, Any]) -> list[Any]:
        reseed()
        if any(exotic):  # `run` cannot return a type that numpy lacks
            results = session.run_with_ort_values(None, {name: _packed(value) for name, value in feed.items()})
            return [_unpacked(result, kind) for result, kind in zip(results, exotic)]
        packed = {name: _packed(value) for name, value in feed.items() if _is_exotic(value)}
        return [_unzipped(output) for output in session.run(None, {**feed, **packed})]

    return run


def _profiled_kernels(path: str) -> list[Kernel]:
    with open(path, encoding="utf-8", errors="replace") as file:
        profile = file.read()
    os.unlink(path)
    kernels: dict[str, Kernel] = {}
    for line in profile.splitlines():  # it is JSON only if no node has a quote or a backslash in its name
        name, provider = KERNEL_NAME.search(line), KERNEL_PROVIDER.search(line)
        if name and provider and not COPY.search(line):
            kernels[name[1]] = {"name": name[1], "provider": provider[1]}
    return list(kernels.values())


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
