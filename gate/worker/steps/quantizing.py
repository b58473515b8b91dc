"""What dynamic and static quantization share."""

from __future__ import annotations

from typing import Any

from onnxruntime.quantization import CalibrationMethod, QuantFormat, QuantType

from .. import protos
from ..failures import Misconfigured
from ..protocol import Json
from . import naming

CHOICES = {
    "weight_type": QuantType,
    "activation_type": QuantType,
    "quant_format": QuantFormat,
    "calibrate_method": CalibrationMethod,
}


def prepare(source: str, options: Json) -> tuple[Any, Json]:
    """The model, and the quantizer's arguments."""
    settings = {key: _chosen(key, value) for key, value in options.items()}
    model = protos.load(source)  # given a path, the quantizer writes beside the user's file
    del model.graph.value_info[:]  # the quantizer transposes Gemm weights, and their recorded shapes then conflict
    naming.name_nodes(model.graph)
    settings.setdefault("use_external_data_format", protos.is_large(model))
    return model, settings


def _chosen(key: str, value: Any) -> Any:
    if key not in CHOICES:
        return value
    members = CHOICES[key].__members__
    if not isinstance(value, str) or value not in members:
        raise Misconfigured(f"the option {key} is one of {', '.join(members)}, not {value!r}")
    return members[value]
