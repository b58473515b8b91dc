"""Fit a document into a number of bytes: what matters most is kept, and each section says what it lost."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gate.report.summary import count

ROOM_FOR_A_NOTICE = 100


def size(text: str) -> int:
    return len(text.encode())


@dataclass
class Section:
    """Items are (place in the section, text), the most important first. Only those that are kept get rendered."""

    noun: str
    total: int
    items: Iterable[tuple[tuple[int, ...], str]]
    opening: str = ""
    closing: str = ""
    kept: list[tuple[tuple[int, ...], str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._waiting = iter(self.items)
        self._next = next(self._waiting, None)

    @property
    def overhead(self) -> int:
        if not self.total:
            return 0
        return size(self.opening + self.closing) + ROOM_FOR_A_NOTICE

    def take(self, room: float) -> int:
        """Keeps items while they fit, and returns the bytes that they used."""
        used = 0
        while self._next and used + size(self._next[1]) <= room:
            self.kept.append(self._next)
            used += size(self._next[1])
            self._next = next(self._waiting, None)
        return used

    def text(self) -> str:
        text = ""
        if self.kept:
            body = "".join(item for _, item in sorted(self.kept))
            text = f"{self.opening}{body}{self.closing}\n"
        if lost := self.total - len(self.kept):
            text += f"_Cut to fit: {count(lost, self.noun)}. The JSON and HTML reports have all._\n\n"
        return text


def fill(turns: list[tuple[Section, float]], room: float) -> None:
    """In each turn, a section may take that share of the room that is still left."""
    sections = {id(section): section for section, _ in turns}  # one may have several turns
    room -= sum(section.overhead for section in sections.values())
    for section, share in turns:
        room -= section.take(room * share)
