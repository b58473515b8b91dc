"""The original's part in the search: answers to samples that it may well reject, and how it uses its inputs."""

from __future__ import annotations

import sys
from typing import Any, Protocol, runtime_checkable

import numpy as np

from . import protocol
from .ahead import Ahead
from .protocol import Feed, Ref
from .sources import SourceAdapter
from .values import Store


@runtime_checkable
class Probes(Protocol):
    """A source that meets it gives the search more to go on."""

    def run_bounded(self, feed: Feed, most_ops: int) -> list[Ref]:
        """Raises past that many ops, as a loop may never end on odd values."""

    def uses(self, feed: Feed, *, follows_numbers: bool) -> protocol.Uses:
        """How the model uses its inputs. With `follows_numbers`, also what Python compares them and its sizes with."""

    def weights(self, recording: int) -> dict[int, list[np.ndarray]]:
        """For each op of that recording."""

    def can_fork(self) -> bool: ...

    def enter_fork(self) -> None:
        """Called in the child."""


class Searching:
    def __init__(self, source: SourceAdapter, store: Store) -> None:
        self._source = source
        self._store = store
        self._ahead: Ahead | None = None

    def attempt(self, request: protocol.Attempt) -> protocol.Attempted:
        source = self._source
        outputs = [self._outputs(feed, request["most_ops"]) for feed in request["feeds"]]
        uses = None
        if request["watched"] is not None and isinstance(source, Probes):
            uses = source.uses(request["watched"], follows_numbers=True)
        return {"outputs": outputs, "uses": uses}

    def _outputs(self, feed: Feed, most_ops: int) -> list[Ref] | None:
        try:
            if isinstance(self._source, Probes):
                return self._source.run_bounded(feed, most_ops)
            return self._source.run(feed)
        except OSError as error:
            if error.errno is not None:  # of the machine, such as a full disk
                raise
            return None
        except Exception:
            return None

    def start_ahead(self, request: protocol.Attempt) -> None:
        source = self._source
        if sys.platform != "linux" or not isinstance(source, Probes) or not source.can_fork():
            return

        def work() -> Any:
            source.enter_fork()
            self._store.split_off()
            return self.attempt(request)

        self._ahead = Ahead(work, self._store.new_path(".json"))

    def finish_ahead(self, request: protocol.Attempt) -> protocol.Attempted:
        ahead, self._ahead = self._ahead, None
        attempted: protocol.Attempted | None = ahead.result() if ahead else None
        return attempted or self.attempt(request)

    def weights(self, recording: int) -> list[protocol.WeightSums]:
        if not isinstance(self._source, Probes):
            return []
        return [
            {"op": op, "shape": list(array.shape), "rows": self._store.save(row_sums(array))}
            for op, arrays in self._source.weights(recording).items()
            for array in arrays
        ]


def row_sums(array: np.ndarray) -> np.ndarray:
    """Of the bits of float32 weights, along all axes but the first. They are exact in any order."""
    return np.asarray(array.view(np.uint32).sum(axis=tuple(range(1, array.ndim)), dtype=np.uint32))
