"""What the host hands to a judge."""

from dataclasses import dataclass

from gate.model.plan import Model
from gate.process.child import Launch

LOG = "log.txt"
STACK = "stack.txt"  # see clock.py
OUT = "out"  # inside the scratch folder: exported files and reproducers, for the host to move
WRITTEN = "_out"  # inside OUT: what {out} stands for in a command. No file's own folder has such a name


@dataclass(frozen=True)
class Job:
    model: Model
    folder: str  # the config's
    root: str  # the repository's
    scratch: str
    launches: dict[str, Launch]  # as in `Placement.needs`
    threads: int
    follow: bool = False  # whether to keep a journal of what is read, for the cache
    part: str = ""  # of a command: the folder in OUT for the file being judged
