"""Keep the user's sample data out of a result. Exceptions quote it, and so does a comparison of labels or text."""

import decimal
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gate.model.result import Mismatch, ModelResult, Op, Output
from gate.worker import values
from gate.worker.protocol import Feed
from gate.worker.redaction import without_spans

HIDDEN = "<sample data>"
WORD = re.compile(r"[^\s'\",;:=()\[\]{}]+")
NUMBER = re.compile(r"(?<![\w./])(?<!\.py:)-?\d+(\.\d*)?(e[+-]?\d+)?(?![\w]|\.\d)")
LIST = re.compile(r"\[[^\[\]]*\]")
EXCEPTION = re.compile(r"(Error|Exception|Fail|Argument)\w*: |exited with status")
SHORTEST_TEXT = 3
TELLING_TEXT = 12  # characters; a shorter part of a text may be the message's own words
TELLING_DIGITS = 4  # the gate's own figures have three, or a thousands separator

Span = tuple[int, int]
Item = TypeVar("Item", Op, Output)


def without_samples(result: ModelResult, samples: Sequence[Feed]) -> ModelResult:
    """The result with every value of these samples hidden in its messages."""
    if not samples:
        return result
    data = _SampleData(samples)
    hide = functools.cache(data.hidden_in)

    def hidden(item: Item) -> Item:
        return replace(item, reason=item.reason and hide(item.reason), mismatch=data.without_own(item.mismatch))

    return replace(
        result,
        findings=tuple(replace(finding, message=hide(finding.message)) for finding in result.findings),
        notes=tuple(map(hide, result.notes)),
        background=tuple(map(hide, result.background)),
        outputs=tuple(map(hidden, result.outputs)),
        ops=tuple(map(hidden, result.ops)),
    )


class _SampleData:
    def __init__(self, samples: Sequence[Feed]) -> None:
        loaded = [values.load(ref) for sample in samples for ref in sample.values()]
        items = [item for value in loaded for item in (value if isinstance(value, list) else [value])]
        arrays = [item for item in items if isinstance(item, np.ndarray)]
        self._numbers = [array for array in arrays if array.dtype.kind in "fiu"]
        self._texts = {text.lower().strip() for array in arrays if array.dtype == object for text in array.flat}
        self._all_text = "\0".join(" ".join(text.split()) for text in self._texts)

    def hidden_in(self, message: str) -> str:
        spans = [*self._quoted_texts(message), *self._quoted_numbers(message)]
        for row in LIST.finditer(message):  # small numbers tell nothing alone, and do beside the rest of their row
            if any(row.start() < start < row.end() for start, _ in spans):
                spans.append(row.span())
        return without_spans(message, spans, HIDDEN)

    def without_own(self, mismatch: Mismatch | None) -> Mismatch | None:
        """An op that only moves data has the samples' values as its own. A zero tells nothing."""
        numbers = (mismatch.expected, mismatch.actual) if mismatch else ()
        if mismatch and any(number and self._has_number(number, 0.0) for number in numbers):
            return Mismatch(mismatch.position)
        return mismatch

    def _quoted_texts(self, message: str) -> Iterator[Span]:
        """Runs of words that are a whole text of the samples, or a telling part of one."""
        words = list(WORD.finditer(message)) if self._texts else []
        for number, first in enumerate(words):
            for last in words[number:]:
                run = message[first.start() : last.end()].rstrip(".")
                if run.lower() not in self._all_text:
                    break
                is_in_quotes = message[first.start() - 1 : first.start()] in ("'", '"')
                has_digits = len(run) >= TELLING_DIGITS and any(map(str.isdigit, run))
                is_telling = run.lower() in self._texts or is_in_quotes or has_digits or len(run) >= TELLING_TEXT
                if is_telling and len(run) >= SHORTEST_TEXT:
                    yield first.start(), first.start() + len(run)

    def _quoted_numbers(self, message: str) -> Iterator[Span]:
        """Numbers that a value of the samples rounds to. In an exception's text, any with a fraction counts."""
        exception = EXCEPTION.search(message)
        for match in NUMBER.finditer(message):
            number = decimal.Decimal(match[0])
            _, digits, exponent = number.as_tuple()
            is_in_exception = exception is not None and match.start() >= exception.end()
            is_telling = len(digits) >= TELLING_DIGITS or (is_in_exception and number % 1 != 0)
            if is_telling and self._has_number(float(number), float(f"1e{exponent}")):
                yield match.span()

    def _has_number(self, number: float, last_digit: float) -> bool:
        reach = last_digit / 2 + abs(number) * float(np.finfo(np.float32).eps)
        with np.errstate(all="ignore"):
            return any((np.abs(array - np.float64(number)) <= reach).any() for array in self._numbers)
