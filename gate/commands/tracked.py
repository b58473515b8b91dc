"""pre-commit fails a hook that changes a tracked file, whatever its verdict, and does not say which or why."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from gate.text import one_line

MOST_NAMED = 5


@contextlib.contextmanager
def telling_of_changes(root: str) -> Iterator[None]:
    before = _unstaged(root)
    yield
    changed = [name for name, state in _unstaged(root).items() if before.get(name) != state]
    if not changed:
        return
    named = ", ".join(changed[:MOST_NAMED])
    if len(changed) > MOST_NAMED:
        named += f" and {len(changed) - MOST_NAMED:,} more"
    advice = (
        "To ship that, `git add` it and commit again. Otherwise have the command write to {out}, or ignore the file"
    )
    print(one_line(f"onnx-gate: a command changed {named}, which git tracks. {advice}."), file=sys.stderr)


def _unstaged(root: str) -> dict[str, int | None]:
    """The tracked files that differ from the index, each with the time of its last change."""
    try:
        done = subprocess.run(["git", "diff", "--name-only", "-z"], cwd=root, capture_output=True, check=True)
    except (OSError, subprocess.SubprocessError):
        return {}
    found: dict[str, int | None] = {}
    for name in filter(None, os.fsdecode(done.stdout).split("\0")):
        found[name] = None
        with contextlib.suppress(OSError):
            found[name] = os.stat(os.path.join(root, name)).st_mtime_ns
    return found
