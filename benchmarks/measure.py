"""Wall time, CPU time, peak memory and peak scratch space of a command with all of its descendants (Linux)."""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import psutil

GATE = str(Path(sys.executable).with_name("onnx-gate"))
SAMPLE_SECONDS = 0.2


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    memory: float  # bytes of proportional set size, so that pages shared after a fork count once
    scratch: float  # bytes in its temporary folder, at the peak


def measure(command: Sequence[str], folder: Path, expect: int | None = 0, sample: bool = True) -> Cost:
    """Without `sample`, memory and scratch are 0, and watching them takes no core."""
    memory, scratch, ended = [0], [0], threading.Event()

    def watch() -> None:
        while not ended.wait(SAMPLE_SECONDS if memory[0] else 0.05):
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(process.pid)
                memory[0] = max(memory[0], sum(each.memory_full_info().pss for each in [root, *root.children(True)]))
            scratch[0] = max(scratch[0], _bytes_in(temporary))

    with tempfile.TemporaryDirectory() as temporary:
        env = {
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "TMPDIR": temporary,
        }
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if sample:
            threading.Thread(target=watch, daemon=True).start()
        output = process.communicate()[0]
        wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        ended.set()
    if expect is not None and process.returncode != expect:
        sys.exit(f"{' '.join(command)} exited {process.returncode}:\n{output.decode()[-3000:]}")
    return Cost(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, memory[0], scratch[0])


def _bytes_in(folder: str) -> int:
    """A file with several names counts once."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(parent, name))
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*map(astuple, costs), strict=True)))
