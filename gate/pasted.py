"""Config keys as advice prints them: one line of YAML in backticks, which a user can paste under a model."""

import json
import re
from typing import Any

PLAIN = re.compile(r"(?!(?i:true|false|null)$)[A-Za-z_][\w.+/-]*(:\w+)?")


def keys(**values: Any) -> str:
    return f"`{_flow(values)[1:-1]}`"


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str) and PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)
