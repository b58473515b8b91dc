"""The report as strict JSON, and back."""

import json
import math
import os
from typing import Any

from gate import records
from gate.errors import GateError
from gate.model.result import SCHEMA, Report

MOST_BYTES = 500_000_000


def render(report: Report) -> str:
    data = {"schema": SCHEMA, "status": report.status, **records.dump(report)}
    return json.dumps(_finite(data), indent=1, allow_nan=False) + "\n"


def read(path: str) -> Report:
    try:
        if os.path.getsize(path) > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES:,} bytes")
        with open(path, "rb") as file:
            data = json.load(file)
        if not isinstance(data, dict) or "schema" not in data:
            raise ValueError("it has no 'schema'")
        if data["schema"] != SCHEMA:
            raise ValueError(f"its schema is {data['schema']!r} and this version reads {SCHEMA}; upgrade the gate")
        return records.load(Report, data)
    except OSError as error:
        raise GateError(f"cannot read the report {path}: {error.strerror}.") from None
    except (ValueError, TypeError, RecursionError, OverflowError) as error:
        raise GateError(f"{path} is not a report of onnx-gate: {error}.") from None


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None  # JSON has no NaN or infinity
    return value
