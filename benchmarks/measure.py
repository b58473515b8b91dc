"""Wall time, CPU time and peak memory of a command with all of its descendants (Linux)."""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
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


def measure(command: Sequence[str], folder: Path, expect: int | None = 0, memory: bool = True) -> Cost:
    before, started, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), [0]
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(SAMPLE_SECONDS if peak[0] else 0.05):
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(process.pid)
                peak[0] = max(peak[0], sum(each.memory_full_info().pss for each in [root, *root.children(True)]))

    if memory:
        threading.Thread(target=watch, daemon=True).start()
    output = process.communicate()[0]
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    ended.set()
    if expect is not None and process.returncode != expect:
        sys.exit(f"{' '.join(command)} exited {process.returncode}:\n{output.decode()[-3000:]}")
    return Cost(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak[0])


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*map(astuple, costs), strict=True)))
