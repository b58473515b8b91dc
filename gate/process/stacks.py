"""Where the user's code was when its process crashed or ran out of time, from what `faulthandler` printed."""

import re
from collections.abc import Iterable
from typing import Any

from gate.worker import frames

THREAD = re.compile(r"^(Current thread|Thread|Stack) .*\(most recent call first\):", re.MULTILINE)
ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(00(?:0[0-9a-f]|10)[0-9a-f]{4}))")
MOST_FRAMES = 8


def own_frames(dump: str) -> list[dict[str, Any]]:
    """Innermost first: of the thread that crashed, or else of the oldest one that is in the repository's code."""
    _, *parts = THREAD.split(dump)
    threads = list(zip(parts[::2], parts[1::2], strict=True))[::-1]
    for _, text in sorted(threads, key=lambda thread: thread[0] == "Thread"):
        places = (frames.place(path, n) or frames.place(_unescaped(path), n) for path, n in frames.in_text(text)[::-1])
        if found := list(filter(None, places)):
            return found[:MOST_FRAMES]
    return []


def trail(places: Iterable[dict[str, Any]]) -> str:
    """Lines to follow a message, outermost first as in a traceback."""
    return "".join(f"\n  {place['file']}:{place['line']}: {place['code']}" for place in reversed(list(places)))


def _unescaped(path: str) -> str:
    """faulthandler prints only ASCII."""
    return ESCAPE.sub(lambda match: chr(int(match[1] or match[2] or match[3], 16)), path)
