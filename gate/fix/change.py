"""A candidate fix, as edits by position to the files as they are now."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

Place = tuple[str, int]  # a file from the config's folder, and a line of it


@dataclass(frozen=True)
class Edit:
    """Replaces the characters from `start` to `end`."""

    file: str
    start: int
    end: int
    text: str
    twin: str | None = None  # code that is `text` while the model is exported, and the old code at any other time
    is_shared: bool = False  # it adds a definition or an import, which another change may add too

    def collides_with(self, other: "Edit") -> bool:
        if self.file != other.file or self.is_shared or other.is_shared:
            return False
        return self.start == other.start or (self.start < other.end and other.start < self.end)


@dataclass(frozen=True)
class Change:
    title: str
    edits: tuple[Edit, ...]
    lines: frozenset[Place] = frozenset()  # of the model's code that it rewrites; none for a setting of the export

    @property
    def size(self) -> int:
        """About how many lines of the diff are new."""
        return sum(len(edit.text.splitlines()) or 1 for edit in self.edits)

    def fits_beside(self, others: Iterable["Change"]) -> bool:
        return not any(ours.collides_with(edit) for ours in self.edits for other in others for edit in other.edits)


def applied(changes: Sequence[Change], texts: Mapping[str, str], *, as_twin: bool = False) -> dict[str, str]:
    """The new text of each file that they edit."""
    edits = list(dict.fromkeys(edit for change in changes for edit in change.edits))
    new = {edit.file: texts[edit.file] for edit in edits}
    edits.sort(key=lambda edit: (edit.start, not edit.is_shared))
    for edit in reversed(edits):
        text = edit.twin if as_twin and edit.twin is not None else edit.text
        if "\r\n" in texts[edit.file]:
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        new[edit.file] = new[edit.file][: edit.start] + text + new[edit.file][edit.end :]
    return new
