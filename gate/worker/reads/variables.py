"""Environment variables that are read."""

from __future__ import annotations

import os
import re
from typing import Any, Iterator

from . import callers, journal

# They differ between a shell, a hook and a CI job, and libraries read them only to find their way around.
# They count where they are read for the user's own code.
AMBIENT = re.compile(
    r"""PATH|PATHEXT|HOME|USERPROFILE|USER|USERNAME|LOGNAME|LNAME|SHELL|PWD|OLDPWD|SHLVL|_|HOSTNAME|DISPLAY
    |TMPDIR|TEMP|TMP|TERM\w*|COLUMNS|LINES|\w*COLOR\w*|LANG|LANGUAGE|LC_\w+|PAGER|CI|VIRTUAL_ENV|CONDA_\w+
    |(GITHUB|RUNNER|GIT|PRE_COMMIT|PYTEST|SSH|SSL|TQDM|VSCODE|ONNX_GATE)\w*|\w+_(PROXY|TOKEN|CA_BUNDLE|TIMEOUT)
    |PYTHON(PATH|UNBUFFERED|DONTWRITEBYTECODE)|\w+_NUM_THREADS""",
    re.VERBOSE | re.IGNORECASE,
)
PLUMBING = {"urllib.request", "subprocess", "tempfile", "shutil", "gettext"}
_listed: dict[Any, Any] = {}  # the very strings that the last walk over all variables gave out


def install() -> None:
    kind: Any = type(os.environ)
    get, walk = kind.__getitem__, kind.__iter__

    def __getitem__(self: Any, key: Any) -> Any:
        _noticed(key)
        return get(self, key)

    def __iter__(self: Any) -> Iterator[Any]:
        keys = list(walk(self))
        journal.observe(_walked, keys)
        return iter(keys)

    kind.__getitem__, kind.__iter__ = __getitem__, __iter__


def _noticed(key: Any) -> None:
    journal.observe(_read, key)


# What torch.compiler.assume_constant_result sets: dynamo then calls it, where tracing into it would fail the export.
_noticed._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _read(key: Any) -> None:
    if not isinstance(key, (str, bytes)):
        return
    name = os.fsdecode(key)
    if journal.has("variable", name):
        return
    is_from_a_walk = _listed.get(key) is key  # as in os.environ.copy(), and unlike a name that the code spells out
    if is_from_a_walk and journal.has("environment", ""):
        return
    if (is_from_a_walk or AMBIENT.fullmatch(name)) and _is_housekeeping():
        return
    journal.note("variable", name)


def _walked(keys: list[Any]) -> None:
    _listed.clear()
    _listed.update({key: key for key in keys})
    if not _is_housekeeping() or _is_a_library_reading_its_settings():
        journal.note("environment", "")


def _is_a_library_reading_its_settings() -> bool:
    """On import too. A framework's settings are known, and one that starts a process only hands the variables on."""
    is_plumbing = any(callers.module_of(frame) in PLUMBING for _, frame in callers.stack())
    return callers.direct() == callers.LIBRARY and not is_plumbing and not callers.in_framework()


def _is_housekeeping() -> bool:
    stack = list(callers.stack())
    if stack and stack[0][0] == callers.OWN:
        return False
    is_plumbing = any(callers.module_of(frame) in PLUMBING for _, frame in stack)
    return is_plumbing or callers.is_importing() or callers.in_framework() or callers.direct() == callers.GATE
