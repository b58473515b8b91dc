"""The formats of report files, and how to tell an earlier report from any other file."""

import importlib
import re
from dataclasses import dataclass
from typing import Literal

from gate.model.result import Report

Name = Literal["json", "markdown", "junit", "html"]


@dataclass(frozen=True)
class Format:
    title: str
    module: str  # of gate.report, with `render(report)`
    signature: str  # a pattern for the whole text of a report, in every release

    def render(self, report: Report) -> str:
        renderer = importlib.import_module(f"gate.report.{self.module}")  # a hook imports none of them
        return str(renderer.render(report))

    def has_written(self, text: str) -> bool:
        return re.fullmatch(self.signature, text.strip(), re.DOTALL) is not None


FORMATS: dict[Name, Format] = {
    "json": Format(
        "JSON",
        "json_report",
        r'\{(?=.*"schema":\s*\d)(?=.*"status":\s*"(pass|fail|error)")(?=.*"models":\s*\[).*\}',
    ),
    "markdown": Format("Markdown", "markdown", r"### \S+ ONNX export gate: .*`onnx-gate \d[^\n]*"),
    "junit": Format("JUnit XML", "junit", r'<\?xml [^>]*>\s*<testsuites name="onnx-gate".*'),
    "html": Format(
        "one HTML page", "page.document", r"<!doctype html>.{0,2000}?<title>\w+: ONNX export gate</title>.*"
    ),
}
