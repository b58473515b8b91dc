"""The kinds of input. Each draws values that are valid for it, at any size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from gate.judge.graph.refs import Shape, is_float, numpy_dtype
from gate.judge.inputs import generated
from gate.judge.inputs.generated import Pattern
from gate.judge.inputs.sizes import Sizes, shape_at
from gate.model.plan import Input
from gate.worker.protocol import Column

Side = Literal["right", "left"]
EVERY_PATTERN: frozenset[Pattern] = frozenset(["zeros", "whole", "normal", "positive", "negative"])
SMALL_WHOLE = 9
JITTER = 0.5  # of each value of an example
FEW_NUMBERS = 4  # so many integers are sizes or settings, and not data
SEPARATORS = (" ", " ", " ", ", ", ". ", "? ")
WORDS_IN_A_TEXT = 8


class Occasion(NamedTuple):
    """Which sample is drawn."""

    turn: int = 0
    side: Side | None = "right"  # on which a mask is padded, if it may be
    spread: int = 0  # chooses the scale of floats that nothing bounds
    is_for_search: bool = False  # a single row is then not padded, so that its whole length counts


class Draft(NamedTuple):
    """One input of the sample that is being drawn."""

    spec: Input
    shape: Shape
    shapes: Mapping[str, Shape]  # of all inputs
    generator: np.random.Generator
    occasion: Occasion


class Extent(NamedTuple):
    """The size of an axis of another input, or a fixed one."""

    usual: int
    input: str | None = None
    position: int = 0

    def of(self, shapes: Mapping[str, Shape]) -> int:
        return shapes[self.input][self.position] if self.input and self.input in shapes else self.usual


@dataclass(frozen=True, eq=False)
class Kind:
    """What the config says of an input, and by default normal floats, or integers of 0 and 1."""

    patterns: ClassVar[frozenset[Pattern]] = EVERY_PATTERN  # of the search, that give valid values
    takes_any_number: ClassVar[bool] = True  # so the search may set it to one that the model compares it with
    is_tied: ClassVar[bool] = False  # to the sizes, so it cannot be cropped or repeated

    def draw(self, draft: Draft) -> Any:
        return generated.draw(draft.spec, draft.shape, draft.generator, draft.occasion.spread)

    def conform(self, array: np.ndarray) -> np.ndarray:
        """Values of the search, made valid."""
        return array


AS_DECLARED = Kind()


@dataclass(frozen=True, eq=False)
class Kept(Kind):
    """These values, cropped or repeated."""

    value: Any
    patterns = frozenset()
    takes_any_number = False

    def draw(self, draft: Draft) -> Any:
        return resized(self.value, draft.shape)


def resized(value: Any, shape: Shape) -> Any:
    if not isinstance(value, np.ndarray) or value.ndim != len(shape):
        return value
    for position, size in enumerate(shape):
        if value.shape[position] not in (0, size):
            value = np.take(value, np.arange(size), position, mode="wrap")
    return value


@dataclass(frozen=True, eq=False)
class FloatsLike(Kind):
    """Data near an example, and within its span. An example of one number says only where the data lies."""

    example: np.ndarray

    def draw(self, draft: Draft) -> Any:
        noise = draft.generator.standard_normal(draft.shape, np.float32)
        if not self.example.size:
            return noise
        low, high = float(self.example.min()), float(self.example.max())
        if low == high:
            return low + max(JITTER * abs(low), 1) * noise
        if (self.example == np.round(self.example)).all():
            return np.round(draft.generator.uniform(low, high, draft.shape))
        return np.clip(resized(self.example, draft.shape) * (1 + JITTER * noise), low, high)


@dataclass(frozen=True, eq=False)
class PositiveFloats(Kind):
    """Data for a model that gives no finite result on negative values."""

    def draw(self, draft: Draft) -> Any:
        return draft.generator.uniform(0.1, 1, draft.shape)


@dataclass(frozen=True, eq=False)
class Setting(Kind):
    """One float, such as a threshold or a time step. Somewhat less than the example is valid for nearly any."""

    usual: float
    patterns = frozenset()

    def draw(self, draft: Draft) -> Any:
        return np.full(draft.shape, (self.usual or 1.0) * draft.generator.uniform(0.5, 1))


@dataclass(frozen=True, eq=False)
class IntegersLike(Kind):
    """Integers of no known use, near an example."""

    example: np.ndarray
    patterns = frozenset()

    def draw(self, draft: Draft) -> Any:
        if 0 < self.example.size <= FEW_NUMBERS:
            return resized(self.example, draft.shape).astype(np.int64) + draft.occasion.turn
        low, high = (int(self.example.min()), int(self.example.max())) if self.example.size else (0, 0)
        return draft.generator.integers(low, high if high > low else low + SMALL_WHOLE, draft.shape, endpoint=True)


@dataclass(frozen=True, eq=False)
class Index(Kind):
    """Any row of a table."""

    rows: Extent
    patterns = frozenset(["zeros"])

    def draw(self, draft: Draft) -> Any:
        return draft.generator.integers(max(self.rows.of(draft.shapes), 1), size=draft.shape)


@dataclass(frozen=True, eq=False)
class Between(Kind):
    """Any integers within these bounds: pixels, sound, or the fields of a row that each index a table of their own."""

    low: int
    highs: tuple[int, ...]  # for each column, or one for all
    patterns = frozenset(["zeros"])

    def draw(self, draft: Draft) -> Any:
        highs = self.highs if len(self.highs) > 1 else self.highs[0]
        return draft.generator.integers(self.low, highs, draft.shape, endpoint=True)


@dataclass(frozen=True, eq=False)
class IndexIntoInput(Index):
    """The same, of a table that has the size of an input, as the edges of a graph index its nodes."""

    is_tied = True


@dataclass(frozen=True, eq=False)
class PlacesToWrite(Index):
    """Rows that do not repeat: a write to one place twice has no defined result."""

    patterns = frozenset()
    takes_any_number = False
    is_tied = True

    def draw(self, draft: Draft) -> Any:
        return np.resize(draft.generator.permutation(max(self.rows.of(draft.shapes), 1)), draft.shape)


@dataclass(frozen=True, eq=False)
class Positions(Kind):
    """They count up along the last axis."""

    start: Extent
    patterns = frozenset()
    is_tied = True

    def draw(self, draft: Draft) -> Any:
        length = draft.shape[-1] if draft.shape else 1
        is_a_step = self.start.input is None and draft.spec.shape[-1:] in ((), (1,))
        start = self.start.of(draft.shapes) + (draft.occasion.turn if is_a_step else 0)
        return np.resize(start + np.arange(length), draft.shape)

    def conform(self, array: np.ndarray) -> np.ndarray:
        if not array.ndim:
            return np.asarray(np.maximum(array, 0))
        steps = np.arange(array.shape[-1])
        return np.asarray(np.maximum(array[..., :1] - steps[-1:], 0) + steps)


@dataclass(frozen=True, eq=False)
class Offsets(Kind):
    """Where each bag starts in another input. They ascend from 0."""

    total: Extent
    has_last: bool  # the end of the last bag is among them
    patterns = frozenset()
    takes_any_number = False
    is_tied = True

    def draw(self, draft: Draft) -> Any:
        total, count = self.total.of(draft.shapes), int(np.prod(draft.shape))
        inner = max(count - 1 - self.has_last, 0)
        # No bag is empty where that can be helped: most models are never given one.
        cuts = np.sort(np.resize(1 + draft.generator.permutation(max(total - 1, 1)), inner)).clip(max=total)
        return np.concatenate([[0], cuts, [total]])[:count].reshape(draft.shape)


@dataclass(frozen=True, eq=False)
class Lengths(Kind):
    """Of the rows of another input. They descend, as packed sequences want, and mostly the first row is full."""

    longest: Extent
    patterns = frozenset()
    takes_any_number = False
    is_tied = True

    def draw(self, draft: Draft) -> Any:
        longest = self.longest.of(draft.shapes)
        lengths = np.sort(draft.generator.integers(min(longest, 1), longest, int(np.prod(draft.shape)), endpoint=True))
        if draft.occasion.side == "left":  # that turn, the batch is padded past its longest row
            lengths = lengths.clip(max=max(longest - 1, min(longest, 1)))
        else:
            lengths[-1:] = longest
        return lengths[::-1].reshape(draft.shape)


@dataclass(frozen=True, eq=False)
class Flags(Kind):
    """Zeros and ones in any order. No row is hidden whole: frameworks disagree on what that gives."""

    keeps: int | None = None  # the value that lets data through, if it is a mask
    patterns = frozenset()
    takes_any_number = False

    def draw(self, draft: Draft) -> Any:
        if np.prod(draft.shape) == 1 and (self.keeps is None or not draft.shape):
            return np.full(draft.shape, draft.occasion.turn % 2)
        flags = draft.generator.integers(0, 1, draft.shape, endpoint=True)
        if self.keeps is not None and flags.size:
            flags[..., 0] = self.keeps
        return flags


@dataclass(frozen=True, eq=False)
class Padding(Kind):
    """The mask of a batch of sequences. It has no holes and no empty row, and of several rows the last is full."""

    keeps: int
    sides: tuple[Side, ...]
    is_for_attention: bool
    patterns = frozenset()
    takes_any_number = False
    is_tied = True

    def draw(self, draft: Draft) -> Any:
        rows, length = draft.shape[0], int(np.prod(draft.shape[1:]))
        side = draft.occasion.side if draft.occasion.side in self.sides else next(iter(self.sides), None)
        padded = draft.generator.integers(1, max(length // 2, 1), rows, endpoint=True) * (length > 1)
        if draft.occasion.side is None or side is None or (rows == 1 and draft.occasion.is_for_search):
            padded[:] = 0
        padded[max(rows - 1, 1) :] = 0
        is_kept = np.arange(length) < length - padded[:, None]
        return np.where(is_kept[:, :: -1 if side == "left" else 1], self.keeps, 1 - self.keeps).reshape(draft.shape)

    def kept(self, mask: np.ndarray) -> np.ndarray:
        """A row of truth values for each sequence."""
        return np.asarray(mask.reshape(len(mask), int(np.prod(mask.shape[1:]))) == self.keeps)


@dataclass(frozen=True, eq=False)
class Table(Kind):
    """Rows like those that a model was fitted on. `others` draws the columns of which it tells nothing."""

    columns: Mapping[int, Column]
    others: Kind = AS_DECLARED

    def draw(self, draft: Draft) -> Any:
        generator = draft.generator
        table = np.array(self.others.draw(draft), object if draft.spec.dtype == "string" else np.float64)
        rows = as_rows(table)
        for position, column in self.columns.items():
            if "words" in column:
                rows[:, position] = [
                    text_of(generator.choice(column["words"], WORDS_IN_A_TEXT), generator) for _ in rows
                ]
            elif "values" in column:
                rows[:, position] = generator.choice(np.array(column["values"], rows.dtype), len(rows))
            elif "center" in column and not draft.spec.range:
                spread = column.get("spread", max(JITTER * abs(column["center"]), 1))
                rows[:, position] = column["center"] + spread * generator.standard_normal(len(rows))
        return table

    def conform(self, array: np.ndarray) -> np.ndarray:
        """A number that is no category of its column becomes one: a difference on it would show nothing."""
        if array.dtype == object:
            return array
        table = array.copy()
        rows = as_rows(table)
        for position, column in self.columns.items():
            if "values" not in column:
                continue
            categories, numbers = np.array(column["values"], np.float64), rows[:, position].astype(np.float64)
            is_valid = np.isin(rows[:, position], np.array([*categories, *column.get("rare", ())], table.dtype))
            scattered = np.abs(np.nan_to_num(numbers, posinf=0, neginf=0)) * 997 % len(categories)  # even near 0
            rows[:, position] = np.where(
                is_valid | np.isnan(numbers), rows[:, position], categories[scattered.astype(int)]
            )
        return table


def as_rows(table: np.ndarray) -> np.ndarray:
    """A view with two axes."""
    return table.reshape(len(table), int(np.prod(table.shape[1:])))


def text_of(words: Any, generator: np.random.Generator) -> str:
    """A sentence of these words, with punctuation and one word that no vocabulary has."""
    text = "".join(f"{word}{generator.choice(SEPARATORS)}" for word in words) + "zzyzx."
    return text[0].upper() + text[1:] if text[0].isascii() else text


@dataclass(frozen=True)
class Described(Input):
    """An input with its kind."""

    kind: Kind = field(default=AS_DECLARED, compare=False)


def feed(
    inputs: Mapping[str, Described], sizes: Sizes, generator: np.random.Generator, occasion: Occasion
) -> dict[str, Any]:
    shapes = {name: shape_at(spec, sizes) for name, spec in inputs.items()}
    drawn = {}
    for name, spec in inputs.items():
        made = spec.kind.draw(Draft(spec, shapes[name], shapes, generator, occasion))
        drawn[name] = made if isinstance(spec.kind, Kept) else as_type(made, spec.dtype)
    return drawn


def as_type(made: Any, dtype: str) -> np.ndarray:
    array = np.asarray(made)
    if array.dtype.kind == "f" and not is_float(dtype):
        array = np.round(array)
    return np.asarray(array.astype(numpy_dtype(dtype), copy=False))
