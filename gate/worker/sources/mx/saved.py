"""A checkpoint: `NAME-symbol.json` beside `NAME-EPOCH.params`."""

from __future__ import annotations

import glob
import os
import re
from typing import Any

import mxnet as mx

from ...failures import Misconfigured

ENDING = "-symbol.json"


def load(path: str) -> tuple[Any, dict[str, Any], list[str]]:
    """The symbol, the parameters of the latest epoch, and notes."""
    folder, name = os.path.split(path[: -len(ENDING)])
    with open(path, encoding="utf-8") as text:
        symbol = mx.sym.load_json(text.read())
    beside = map(os.path.basename, glob.glob(glob.escape(os.path.join(folder, name)) + "*.params"))
    matches = (re.fullmatch(re.escape(name) + r"(?:-(\d+))?\.params", each) for each in beside)
    epochs = sorted((int(match[1] or -1), match[0]) for match in matches if match)
    if not epochs:
        notes = [f"there is no {name}-0000.params beside {name}{ENDING}, so every variable is an input"]
        return symbol, {}, notes
    chosen = epochs[-1][1]
    params = mx.nd.load(os.path.join(folder, chosen))
    if not isinstance(params, dict):
        raise Misconfigured(f"{chosen} holds arrays without names, which are no checkpoint")
    if len(epochs) == 1:
        return symbol, params, []
    return symbol, params, [f"of {len(epochs)} checkpoints the latest is judged, {chosen}"]
