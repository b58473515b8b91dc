"""HTML built so that a plain `str` is always text."""

import html

from gate.report.terminal import plain


class Html(str):
    """Markup that is safe as it stands."""


def join(*children: str | None) -> Html:
    return Html("".join(c if isinstance(c, Html) else html.escape(plain(c)) for c in children if c))


def tag(name: str, /, *children: str | None, **attributes: object) -> Html:
    """`class_` is `class`, and `data_op` is `data-op`. An attribute that is None is left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(plain(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    closing = "" if name in ("input", "meta") else f"</{name}>"
    return Html(f"<{name}{written}>{join(*children)}{closing}")


def status_class(status: str) -> str:
    return status if status in ("pass", "fail", "known", "unchecked") else "error"


def badge(status: str) -> Html:
    return tag("span", status, class_=f"badge {status_class(status)}")
