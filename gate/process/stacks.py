"""Where the user's code was when its process crashed or ran out of time, from what `faulthandler` printed."""

import re
from collections.abc import Iterable

from gate.worker import frames
from gate.worker.protocol import Place

THREAD = re.compile(r"^(Current thread|Thread|Stack) .*\(most recent call first\):", re.MULTILINE)
ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(00(?:0[0-9a-f]|10)[0-9a-f]{4}))")
CRASH = re.compile(r"Fatal Python error: |Windows fatal exception: ")  # how faulthandler starts
MOST_FRAMES = 8


def last_crash(printed: str) -> str:
    """What faulthandler printed, from its name for the crash on. Empty where there was none."""
    _, *dumps = CRASH.split(printed)
    return dumps[-1] if dumps else ""


def own_frames(dump: str) -> list[Place]:
    """Innermost first: of the thread that crashed, or else of the oldest one that is in the repository's code."""
    for stack in _stacks(dump):
        places = []
        for path, line in reversed(frames.in_text(stack)):  # faulthandler's order is the opposite of a traceback's
            if place := frames.place(path, line) or frames.place(_unescaped(path), line):
                places.append(place)
        if places:
            return places[:MOST_FRAMES]
    return []


def _stacks(dump: str) -> list[str]:
    """That of the thread that crashed, then the others from the oldest, which is printed last."""
    _, *parts = THREAD.split(dump)
    threads = list(zip(parts[::2], parts[1::2], strict=True))
    threads.reverse()
    crashed = [stack for heading, stack in threads if heading != "Thread"]
    others = [stack for heading, stack in threads if heading == "Thread"]
    return crashed + others


def trail(places: Iterable[Place]) -> str:
    """Lines to follow a message, outermost first as in a traceback."""
    return "".join(f"\n  {place['file']}:{place['line']}: {place['code']}" for place in reversed(list(places)))


def _unescaped(path: str) -> str:
    """faulthandler prints only ASCII."""
    return ESCAPE.sub(lambda match: chr(int(match[1] or match[2] or match[3], 16)), path)
