"""The verdict of one check."""

import html
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, repr=False)
class Result:
    """`status` is `error` where there is no verdict. `report` is the JSON report, as docs/report.md describes it."""

    status: Literal["pass", "fail", "error"]
    report: dict[str, Any]
    log: str  # what the model and the exporter have printed
    _text: str = field(compare=False)
    _page: str = field(compare=False)

    def assert_passed(self) -> None:
        """Raise an AssertionError that holds the report as the terminal shows it, unless the model has passed."""
        __tracebackhide__ = True  # pytest then shows the caller's line
        if not self:
            raise AssertionError(f"the ONNX export did not pass:\n{self._text}")

    def __bool__(self) -> bool:
        """So that `assert onnx_gate.check(...)` cannot pass a failure."""
        return self.status == "pass"

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        """In a frame, which keeps the page's styles apart from the notebook's."""
        attributes = 'sandbox="allow-scripts" style="width:100%;height:32em;border:0;resize:vertical"'
        return f'<iframe title="ONNX export gate" {attributes} srcdoc="{html.escape(self._page)}"></iframe>'
