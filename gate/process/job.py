"""What the host hands to a judge."""

from dataclasses import dataclass

from gate.model.plan import Model
from gate.process.child import Launch

LOG = "log.txt"
OUT = "out"  # inside the scratch folder: exported files and reproducers, for the host to move


@dataclass(frozen=True)
class Job:
    model: Model
    folder: str  # the config's
    root: str  # the repository's
    scratch: str
    launches: dict[str, Launch]  # as in `Placement.needs`
    threads: int
    follow: bool = False  # whether to keep a journal of what is read, for the cache
