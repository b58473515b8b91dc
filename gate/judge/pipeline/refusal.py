"""An export that is refused for its settings, which no rewriting of the model would mend."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gate.model.plan import Export
from gate.model.result import Op

ABOUT_AN_OPTION = re.compile(r"\boptions?\b|keyword argument", re.IGNORECASE)
ADDED_IN_OPSET = re.compile(r"(?:added in|try exporting with(?: opset)?|[Pp]lease try opset) version (\d+)")


def wrong_option(export: Export, reason: str) -> str | None:
    """The next step, where the exporter's error is about an option and not about an op."""
    if export.call and "export() got an unexpected keyword argument" in reason:
        return f"Correct that argument in {export.call}."
    if not ABOUT_AN_OPTION.search(reason):
        return None
    for key in export.options:
        if re.search(rf"\b{re.escape(key)}\b", reason):
            return f"Correct or remove '{key}' under export.options."
    return None


def lost_input(unread: Sequence[str], reason: str) -> str | None:
    """The next step, where the exporter stumbles over an input that went into `**kwargs` and was never read."""
    for name in unread:
        if f"'{name}'" in reason and "kwargs" in reason:
            return f"The original never reads the input '{name}': it is lost in **kwargs. Correct its name."
    return None


def with_higher_opset(op: Op) -> Op:
    """With another next step, where the refused op has a translation from a later opset on."""
    if found := ADDED_IN_OPSET.search(op.reason or ""):
        return replace(op, next_step=f"Export with opset {found[1]} or higher.", opset=int(found[1]))
    return op
