"""What the host hands to a judge."""

import os
from dataclasses import dataclass

from gate.model.plan import Model
from gate.process.child import Launch
from gate.process.index import Index

SCRATCH_PREFIX = "job-"  # of the scratch folders of one run, which lie side by side
EVENTS = ".events"  # after such a folder's name: the ONNX files that its job has touched. It outlives the folder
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
    index: Index | None = None  # git's, where a tracked file that a command rewrites is compared with what is staged
    own_folders: tuple[str, ...] = ()  # the gate's: no file in them is a command's
    part: str = ""  # of a command: the folder in OUT for the file being judged

    @property
    def tensors(self) -> str:
        """The folder for them. Each file of a command has its own, so that it can be freed."""
        return os.path.join(self.scratch, f"tensors{self.part}")


def for_entry(pattern: str, launch: str) -> str:
    """The name of a launch that an entry under `files` has in place of the command's own."""
    return f"files.{pattern}:{launch}"
