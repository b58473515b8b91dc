"""Bring the source lines of a recalled verdict up to date, after edits that did not change it."""

import re
from collections.abc import Mapping
from dataclasses import replace

from gate import records
from gate.cache.code import Edit
from gate.model.plan import Model
from gate.model.result import ModelResult, Source
from gate.worker.frames import LONGEST_CODE


class Unplaced(Exception):
    """The verdict cannot be carried over; the message says why."""


def relocated(result: ModelResult, edits: Mapping[str, Edit], model: Model) -> ModelResult:
    """`edits` are by the file's path from the config's folder. Raises Unplaced."""
    if not edits:
        return result
    entries = [entry for each in model.with_entries for entry in each.known_failures]

    def place(file: str, line: int) -> tuple[int, str]:
        if line not in edits[file].moved:
            raise Unplaced(f"{file} changed")
        now = edits[file].moved[line]
        return now, edits[file].text[now - 1].strip()[:LONGEST_CODE]

    def source(old: Source) -> Source:
        if not (old.file and old.file in edits and old.line):
            return old
        line, code = place(old.file, old.line)
        for entry in entries:
            by_line = line != old.line and entry.at in (f"{old.file}:{old.line}", f"{old.file}:{line}")
            if by_line or (code != old.code and entry.code in (code, old.code)):
                raise Unplaced(f"a line of {old.file} that a known failure names has changed")
        return replace(old, line=line, code=old.code and code)

    def mention(match: re.Match[str]) -> str:
        line, code = place(match["file"], int(match["line"]))
        is_a_frame = match["indent"] and match["rest"]
        return f"{match['indent'] or ''}{match['file']}:{line}" + (f": {code}" if is_a_frame else "")

    files = "|".join(map(re.escape, edits))
    pattern = re.compile(rf"(?m)(?P<indent>^  )?(?<![\w./-])(?P<file>{files}):(?P<line>\d+)(?(indent)(?P<rest>: .*)?)")
    moved = records.with_texts(result, lambda text: pattern.sub(mention, text))
    ops = tuple(
        replace(new, sources=tuple(map(source, old.sources))) for old, new in zip(result.ops, moved.ops, strict=True)
    )
    return replace(moved, ops=ops, exported_at=result.exported_at and source(result.exported_at))
