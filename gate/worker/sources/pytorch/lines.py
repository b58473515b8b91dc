"""Follow a run line by line, in the repository and in the libraries that hold models."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Callable, Iterator

from ... import frames
from ...protocol import PathEvent
from .recorder import Recorder


@contextlib.contextmanager
def following(on_event: Callable[[Any, str], None]) -> Iterator[None]:
    """`on_event` gets each frame and event of `sys.settrace` in the model's code."""

    def trace(frame: Any, event: str, argument: Any) -> Any:
        path = frame.f_code.co_filename
        if not (frames.in_repo(path) or frames.in_library(path)):
            return None
        on_event(frame, event)
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(earlier)


@contextlib.contextmanager
def line_events(recorder: Recorder) -> Iterator[list[PathEvent]]:
    """Collects each line and each op, with the number of ops before it, wherever a capture could freeze the path."""
    events: list[PathEvent] = []
    ops = recorder.recording.ops
    listed = 0  # how many of the ops are among the events

    def catch_up() -> None:
        nonlocal listed
        for index in range(listed, len(ops)):
            if index not in recorder.held_ops:
                events.append({**ops[index]["source"], "ops": index})
        listed = len(ops)

    def on_event(frame: Any, event: str) -> None:
        if event != "line" or recorder.is_busy or recorder.is_held:
            return
        if place := frames.place_anywhere(frame.f_code.co_filename, frame.f_lineno):
            catch_up()
            events.append({"file": place["file"], "line": place["line"], "code": place["code"], "ops": len(ops)})

    with following(on_event):
        yield events
    catch_up()
