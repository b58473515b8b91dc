"""Refuse a model at once that the disk or the memory plainly cannot hold."""

import shutil

from gate.judge.stop import Stop
from gate.process import resources
from gate.process.job import Job


def require(job: Job, weight_bytes: int, *, is_on_disk: bool = False) -> None:
    """The least that a check takes: the file once in the scratch folder, and once in a runtime. Raises Stop."""
    needed = f"its weights take {weight_bytes / 1e9:.3g} GB"
    if not is_on_disk and (free := shutil.disk_usage(job.scratch).free) < weight_bytes:
        problem = f"{needed}, and the temporary folder has {free / 1e9:.3g} GB free for their copy"
        raise Stop("environment", f"the disk is too small: {problem}. Free some room, or set TMPDIR", "error")
    if (memory := resources.free_memory()) < weight_bytes:
        problem = f"{needed}, and {memory / 1e9:.3g} GB are free for the runtime beside the model itself"
        raise Stop("environment", f"it would run out of memory: {problem}. Use a larger machine", "error")
