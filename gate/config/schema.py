"""The config's JSON Schema, for editors. docs/generate.py writes it to schema.json, beside this file."""

import json
from typing import Any

from gate.config import keys
from gate.config.kinds import Kind, Schema, record


def key_tables() -> dict[str, keys.Keys]:
    """Each mapping's keys, by their name in gate.config.keys."""
    return {
        name: table
        for name, table in vars(keys).items()
        if name.isupper() and isinstance(table, dict)
        if all(isinstance(entry, tuple) and isinstance(entry[0], Kind) for entry in table.values())
    }


def render() -> str:
    names = {tuple(table): name.lower() for name, table in key_tables().items()}
    definitions: Schema = {}

    def shortened(part: Any) -> Any:
        """Each kind of mapping is written once, wherever it is used."""
        if isinstance(part, list):
            return [shortened(item) for item in part]
        if not isinstance(part, dict):
            return part
        inner = {key: shortened(item) for key, item in part.items()}
        name = names.get(tuple(part.get("properties", ())))
        if name and definitions.setdefault(name, inner) == inner:
            return {"$ref": f"#/definitions/{name}"}
        return inner

    shortened(keys.CONFIG.schema)
    shortened(record(keys.FILE, dict).schema)
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "onnx-gate.yaml",
        "description": "The models that onnx-gate checks.",
        **definitions.pop("top"),
        "required": ["models"],
        "patternProperties": {"^x-": {"description": "Ignored by the gate: a place for YAML anchors."}},
        "definitions": definitions,
    }
    return json.dumps(schema, indent=1) + "\n"
