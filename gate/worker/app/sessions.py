"""Record what an app asks of onnxruntime, and tell which of its sessions hold the file under test."""

from __future__ import annotations

import filecmp
import functools
import os
import pathlib
import sys
import weakref
from typing import Any, Callable

from ..protocol import FileUnderTest
from ..reads import journal

UNRECORDED_RUNS = ("run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector", "run_async")
Finish = Callable[["dict[str, Any]"], "dict[str, Any]"]  # from a session's outputs to those that the app gets
Begin = Callable[[Any, "dict[str, Any]", bool], Finish]  # given a session, its feed, and whether it is under test


class Sessions:
    def __init__(self, begin: Begin) -> None:
        self.file: FileUnderTest | None = None
        self.has_used = False
        self.others: dict[str, None] = {}
        self._begin = begin
        self._given: weakref.WeakKeyDictionary[Any, str | bytes] = weakref.WeakKeyDictionary()
        self._is_under_test: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()

    def watch(self) -> None:
        """Once onnxruntime is imported."""
        kind = sys.modules["onnxruntime"].InferenceSession
        kind.__init__ = self._opening(kind.__init__)
        kind.run = self._recording(kind.run)
        for name in filter(functools.partial(hasattr, kind), UNRECORDED_RUNS):
            setattr(kind, name, self._noticing(getattr(kind, name)))

    def _opening(self, open_session: Any) -> Any:
        @functools.wraps(open_session)
        def wrapper(session: Any, path_or_bytes: Any, *args: Any, **kwargs: Any) -> None:
            is_path = isinstance(path_or_bytes, (str, os.PathLike))
            self._given[session] = os.path.abspath(path_or_bytes) if is_path else path_or_bytes
            try:
                open_session(session, path_or_bytes, *args, **kwargs)
            except Exception:
                self._notice(session)
                raise

        return wrapper

    def _noticing(self, run: Any) -> Any:
        @functools.wraps(run)
        def wrapper(session: Any, *args: Any, **kwargs: Any) -> Any:
            self._notice(session)
            return run(session, *args, **kwargs)

        return wrapper

    def _recording(self, run: Any) -> Any:
        @functools.wraps(run)
        def wrapper(session: Any, output_names: Any, input_feed: Any, *args: Any, **kwargs: Any) -> Any:
            in_order = {each.name: input_feed[each.name] for each in session.get_inputs() if each.name in input_feed}
            finish = self._begin(session, in_order, self._notice(session))
            results = run(session, output_names, input_feed, *args, **kwargs)
            names = output_names or [each.name for each in session.get_outputs()]
            outputs = finish(dict(zip(names, results)))
            return [outputs[name] for name in names]

        return wrapper

    def _notice(self, session: Any) -> bool:
        """Returns whether it holds the file under test."""
        if self.file is None:
            return False
        given = self._given.get(session, b"")
        if session not in self._is_under_test:
            with journal.unobserved():
                self._is_under_test[session] = _is_the_file(given, self.file)
        if self._is_under_test[session]:
            self.has_used = True
        elif isinstance(given, str):
            self.others[given] = None
        return self._is_under_test[session]


def _is_the_file(given: str | bytes, file: FileUnderTest) -> bool:
    """A copy counts, with all of its weights."""
    path = file["path"]
    if not isinstance(given, str):
        return not file["data"] and len(given) == os.path.getsize(path) and given == pathlib.Path(path).read_bytes()
    if os.path.realpath(given) in map(os.path.realpath, [path, *file["twins"]]):
        return True
    beside = [(_beside(given, name), _beside(path, name)) for name in file["data"]]
    return all(
        os.path.isfile(one) and filecmp.cmp(one, other, shallow=False) for one, other in [(given, path), *beside]
    )


def _beside(path: str, name: str) -> str:
    return os.path.join(os.path.dirname(path), name)
