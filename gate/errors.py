"""The one expected error: the gate cannot give a verdict, and the message says what to change."""

import difflib
import errno
from collections.abc import Iterable


class GateError(Exception):
    """Shown without a traceback; exit status 2."""


def disk_full(error: BaseException) -> str | None:
    """What to tell the user, if that is the cause."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is full ({error.strerror}). Free some room, or set TMPDIR."
    return None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, with a leading space, or nothing."""
    nearest = difflib.get_close_matches(word[:200], list(choices), n=1, cutoff=0.6)
    if not nearest:
        return ""
    return f" Did you mean '{nearest[0]}'?"
