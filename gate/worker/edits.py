"""What the gate changed in a file after its exporter wrote it. The file carries that, and the judge makes it a note."""

from __future__ import annotations

from typing import Any

PREFIX = "onnx-gate.edit."  # of keys in a model's metadata


def record(model: Any, kind: str, text: str) -> None:
    key = PREFIX + kind
    if all(entry.key != key for entry in model.metadata_props):  # the checker refuses a key that repeats
        model.metadata_props.add(key=key, value=text)


def recorded(model: Any) -> list[str]:
    return [str(entry.value) for entry in model.metadata_props if str(entry.key).startswith(PREFIX)]
