"""Call a metric of the user's own."""

from __future__ import annotations

import copy
import math
from typing import Any, Callable

from . import protocol, values
from .failures import Misconfigured


def score(function: Callable[..., Any], request: protocol.Score) -> float | None:
    """None for a number that is not finite, which JSON cannot hold."""
    feeds = (request["got"], request["want"], request["sample"])
    result = function(*({name: copy.deepcopy(values.load(ref)) for name, ref in feed.items()} for feed in feeds))
    try:
        number = float(result)
    except (TypeError, ValueError):
        raise Misconfigured(f"it must return one number, but returned a {type(result).__name__}") from None
    return number if math.isfinite(number) else None
