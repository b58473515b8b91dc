"""The config's JSON Schema, for editors. docs/generate.py writes it to schema.json, beside this file."""

import json
from typing import Any

from gate.config import keys

MODEL = {"$ref": "#/definitions/model"}


def render() -> str:
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "onnx-gate.yaml",
        "description": "The models that onnx-gate checks.",
        **_shortened(keys.CONFIG.schema),
        "required": ["models"],
        "patternProperties": {"^x-": {"description": "Ignored by the gate: a place for YAML anchors."}},
        "definitions": {"model": keys.ANY_MODEL.schema},
    }
    return json.dumps(schema, indent=1) + "\n"


def _shortened(part: Any) -> Any:
    """`defaults` and `models` share one definition of a model."""
    if part == keys.ANY_MODEL.schema:
        return MODEL
    if isinstance(part, dict):
        return {key: _shortened(item) for key, item in part.items()}
    return [_shortened(item) for item in part] if isinstance(part, list) else part
