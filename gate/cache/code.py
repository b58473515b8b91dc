"""The fact of a module of the user's. It goes on holding after an edit to code that the model never ran."""

import importlib.util
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gate.cache import outline
from gate.cache.outline import Docstrings
from gate.worker.reads.callers import FRAMEWORKS

READS_DOCSTRINGS = re.compile(rb"\.__doc__|['\"]__doc__|getdoc|pydoc|doctest")
READS_CODE = re.compile(rb"lineno\b|\bco_(consts|code|names|lines|positions)\b|(extract|format)_stack")
IMPORTED = re.compile(rb"^\s*(?:from\s+(\w+)|import\s+([\w., \t]+))", re.MULTILINE)


@dataclass(frozen=True)
class Edit:
    """A change of a file that no verdict depends on."""

    moved: Mapping[int, int]  # each line that counts, to where it is now
    text: list[str]  # the lines as they are now


class Describer:
    """Gives the `members` of each module's fact, at the end of a run."""

    def __init__(self, own: Iterable[str], installed: Iterable[str], python: tuple[int, int]) -> None:
        """These are the paths of all Python files that the run has read."""
        self._texts = {path: Path(path).read_bytes() for path in own if os.path.isfile(path)}
        self._python = python
        self._reads_code = any(map(READS_CODE.search, self._texts.values()))
        libraries = (Path(path).read_bytes() for path in _of_imported_libraries(self._texts.values(), installed))
        self._reads_docstrings = any(map(READS_DOCSTRINGS.search, (*self._texts.values(), *libraries)))

    def members(self, path: str, ran: Collection[int] | None) -> str | None:
        """`ran` has the first line of each function that has, if that is known. None where all of its text counts."""
        text = self._texts.get(path)
        if text is None or self._reads_code:
            return None
        docstrings: Docstrings = "all" if self._reads_docstrings else "module" if b"__doc__" in text else "none"

        def has_run(number: int, function: outline.Function) -> bool:
            return ran is None or any(line in ran for line in outline.span(function))

        found = outline.of(text, has_run, docstrings, self._python)
        if found is None:
            return None
        return json.dumps([found.digest, found.lines, found.kept, docstrings, self._python])


def harmless_edit(path: str, members: str) -> Edit | None:
    """None where the file has changed in what counts."""
    digest, lines, kept, docstrings, python = json.loads(members)
    try:
        text = Path(path).read_bytes()
    except OSError:
        return None
    numbers = set(kept)
    now = outline.of(text, lambda number, _: number in numbers, docstrings, tuple(python))
    if now is None or now.digest != digest:
        return None
    return Edit(dict(zip(lines, now.lines, strict=True)), importlib.util.decode_source(text).split("\n"))


def _of_imported_libraries(texts: Iterable[bytes], installed: Iterable[str]) -> list[str]:
    """The files of the packages that the user's code names. The frameworks read no docstring of a model."""
    names = set()
    for text in texts:
        for parent, modules in IMPORTED.findall(text):
            names |= {name.decode() for name in re.findall(rb"(?:^|,)\s*(\w+)", parent or modules)}
    names -= FRAMEWORKS
    packages = {path: re.split(r"[\\/.]", re.split(r"-packages[\\/]", path)[-1])[0] for path in installed}
    return [path for path, package in packages.items() if package in names and os.path.isfile(path)]
