"""HTML built so that a plain `str` is always text."""

import html
import re
from typing import get_args

from gate.model.result import OpStatus, Status
from gate.text import one_line


class Html(str):
    """Markup that is safe as it stands."""


def join(*children: str | None) -> Html:
    return Html("".join(_markup(child) for child in children if child))


def _markup(child: str) -> str:
    if isinstance(child, Html):
        return child
    return html.escape(one_line(child))


def tag(name: str, /, *children: str | None, **attributes: object) -> Html:
    """`class_` is `class`, and `data_op` is `data-op`."""
    written = "".join(_attribute(key, value) for key, value in attributes.items())
    if name in ("input", "meta"):  # void elements
        return Html(f"<{name}{written}>")
    return Html(f"<{name}{written}>{join(*children)}</{name}>")


def _attribute(key: str, value: object) -> str:
    """None and False leave it out. True sets a boolean one, such as `hidden`."""
    if value is None or value is False:
        return ""
    if value is True:
        value = ""
    name = key.rstrip("_").replace("_", "-")
    return f' {name}="{html.escape(one_line(str(value)))}"'


def status_class(status: Status | OpStatus) -> str:
    """A status from a newer version looks like an error."""
    if status in get_args(OpStatus):
        return status
    return "error"


def badge(status: Status | OpStatus) -> Html:
    return tag("span", "not verified" if status == "unchecked" else status, class_=f"badge {status_class(status)}")


def with_code(text: str) -> Html:
    """What stands between backticks is set as code."""
    parts = re.split(r"`([^`]+)`", text)
    return join(*(tag("code", part) if at % 2 else part for at, part in enumerate(parts)))
