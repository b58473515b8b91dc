"""Workflow commands: the lines of a job's log that the runner turns into annotations."""

from typing import Literal

from gate.report.markup import clip
from gate.text import one_line

Level = Literal["error", "warning", "notice"]

LONGEST = 2000  # the runner allows 4,096 UTF-16 units, and a character may take two
DATA = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
PROPERTY = {**DATA, ord(":"): "%3A", ord(","): "%2C"}
TITLE = "ONNX export gate"


def command(level: Level, message: str, title: str = TITLE, file: str | None = None, line: int | None = None) -> str:
    properties = {"file": file, "line": file and line, "title": clip(one_line(title), 250)}
    written = ",".join(f"{key}={str(value).translate(PROPERTY)}" for key, value in properties.items() if value)
    text = clip("\n".join(map(one_line, message.split("\n"))), LONGEST)
    return f"::{level} {written}::{text.translate(DATA)}"
