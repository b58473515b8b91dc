"""OpenVINO, through its own reader of ONNX."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

import numpy as np

from ..failures import Misconfigured, Unavailable
from ..protocol import Json, RuntimeDescription
from . import Session, Settings

# `import openvino` imports its converter, which reports that to Intel. OpenVINO does without both.
SENDS_TELEMETRY = ("openvino_telemetry", "openvino.tools.ovc")
sys.modules.update(dict.fromkeys(SENDS_TELEMETRY))  # type: ignore[arg-type]  # None makes an import fail
openvino = importlib.import_module("openvino")

PRECISION = "INFERENCE_PRECISION_HINT"
# Left to itself, it computes in bfloat16 or float16 where the hardware has them, and quantizes some activations.
EXACT: Json = {PRECISION: "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
OWN_SOURCE_LINE = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:\s*")


class OpenVino:
    def __init__(self, core: Any, device: str, options: Json) -> None:
        self.core, self.device, self.options = core, device, options

    def describe(self) -> RuntimeDescription:
        return {
            "version": openvino.__version__.partition("-")[0],
            "provider": self.device,
            "options": self.options,
            "generic": False,
            "falls_back": False,
        }

    def load(self, model: str | bytes, optimize: bool) -> Session:
        """Its transformations cannot be turned off: a node is spared them by being loaded alone."""
        try:
            compiled = self.core.compile_model(self.core.read_model(model), self.device)
        except Exception as error:
            raise RuntimeError(_plain(error)) from None
        request = compiled.create_infer_request()
        ports = {name: port for port in compiled.inputs for name in port.get_names()}

        def run(feed: dict[str, Any]) -> list[Any]:
            given = {ports[name]: np.array(value, order="C") for name, value in feed.items() if name in ports}
            try:
                request.infer(given)
            except Exception as error:
                raise RuntimeError(_plain(error)) from None
            return [_array(request.get_output_tensor(position)) for position in range(len(compiled.outputs))]

        return run


def open_runtime(settings: Settings) -> OpenVino:
    core = openvino.Core()
    device = _device(core, (settings.provider or "CPU").upper())
    supported = core.get_property(device, "SUPPORTED_PROPERTIES")
    options = {name: value for name, value in EXACT.items() if name in supported}
    options.update(settings.options)
    try:
        if device == "CPU":  # pinned threads would collide with those of other models
            core.set_property(device, {"INFERENCE_NUM_THREADS": settings.threads, "ENABLE_CPU_PINNING": False})
        core.set_property(device, options)
    except Exception as error:
        raise Misconfigured(f"OpenVINO's {device} refuses these 'options': {_plain(error)}") from None
    for path in settings.libraries:
        try:
            core.add_extension(path)
        except Exception as error:
            raise Misconfigured(f"OpenVINO cannot load the library {path}: {_plain(error)}") from None
    return OpenVino(core, device, options)


def _device(core: Any, wanted: str) -> str:
    """AUTO and HETERO are not among them, as they may run any node on the CPU."""
    available = core.available_devices
    if not any(wanted in (device, device.partition(".")[0]) for device in available):
        raise Unavailable(f"OpenVINO has no device {wanted} here, only {', '.join(available)}")
    return wanted


def _array(tensor: Any) -> Any:
    if tensor.element_type == openvino.Type.string:
        return np.array(tensor.str_data)
    if tensor.element_type == openvino.Type.bf16:  # it hands the bits out as float16
        return np.array(tensor.data).view(importlib.import_module("ml_dtypes").bfloat16)
    return np.array(tensor.data)


def _plain(error: Exception) -> str:
    """On one line, and without the lines of its own source through which the error has come."""
    return " ".join(OWN_SOURCE_LINE.sub("", str(error)).split())
