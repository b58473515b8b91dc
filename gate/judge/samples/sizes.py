"""Which sizes to try for the dynamic axes."""

from collections.abc import Iterable, Iterator, Mapping

Sizes = dict[str, int]
# The size of the first inner axis, and the step to the next one. Later entries suit models that downsample.
LADDER = ((8, 2), (32, 32), (32, 0), (224, 32), (224, 0), (512, 0))


def spell(sizes: Sizes) -> str:
    return ", ".join(f"{axis}={size}" for axis, size in sizes.items())


class Choices:
    def __init__(self, shapes: Iterable[list[str | None]], dims: Mapping[str, tuple[int, ...]]) -> None:
        shapes = list(shapes)
        self.axes = list(dict.fromkeys(axis for shape in shapes for axis in shape if axis))
        self.configured = {axis: dims[axis] for axis in self.axes if axis in dims}
        self.free = [axis for axis in self.axes if axis not in dims]
        self.leading = [axis for axis in self.free if any(shape[:1] == [axis] for shape in shapes)]

    def starts(self) -> list[Sizes]:
        """Sizes to export with, best first. Exporters take a size of 1, or two equal sizes, for a rule."""
        inner = [axis for axis in self.free if axis not in self.leading]
        leading = [{axis: 2 + i for i, axis in enumerate(self.leading)}]
        leading += [dict.fromkeys(self.leading, size) for size in (2, 32, 1)]
        rows = [
            self._row(0, {**outer, **{axis: size + i * step for i, axis in enumerate(inner)}})
            for outer in leading
            for size, step in LADDER
        ]
        return [row for index, row in enumerate(rows) if row not in rows[:index]]

    def rows(self, first: Sizes) -> Iterator[tuple[Sizes, list[Sizes], Sizes | None]]:
        """Each row, those to try if the original rejects it, and the one among them that the config demands."""
        base = {axis: first[axis] for axis in self.free}
        larger = {axis: size + (1 if axis in self.leading else 5 if size < 32 else 32) for axis, size in base.items()}
        changes = [base, dict.fromkeys(base, 1), larger]
        turns = max(map(len, self.configured.values()), default=0)
        for turn in range(max(turns, len(changes) if base else 0)):
            changed = changes[turn % len(changes)]
            row, plain = self._row(turn, changed), self._row(turn, base)
            fallbacks = [self._row(turn, {**base, axis: size}) for axis, size in changed.items()]
            if changed is larger:
                fallbacks.append(self._row(turn, {axis: 2 * size for axis, size in base.items()}))
            demanded = plain if turn < turns else None
            yield row, [each for each in (*fallbacks, demanded) if each and each != row], demanded

    def _row(self, turn: int, free: Sizes) -> Sizes:
        return {a: free[a] if a in free else self.configured[a][turn % len(self.configured[a])] for a in self.axes}
