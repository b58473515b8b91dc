"""How many cores and how much memory this process may use, inside a container too, and who gets them."""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator

RECHECK_SECONDS = 0.5


def cores(top: str = "/") -> int:
    """`top` is where /proc and /sys are."""
    most = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        most = len(os.sched_getaffinity(0))
    for group in _groups("cpu", top):
        words = _words(group, "cpu.max") or _words(group, "cpu.cfs_quota_us") + _words(group, "cpu.cfs_period_us")
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            quota, period = map(int, words)
            most = min(most, math.ceil(quota / period))
    return most


def free_memory(top: str = "/") -> float:
    """In bytes. Where the system does not tell, half of all its memory, or no limit."""
    free: float = _figure(_words(top, "proc/meminfo"), "MemAvailable:") * 1024 or _half_of_all()
    for group in _groups("memory", top):
        limit = _words(group, "memory.max") or _words(group, "memory.limit_in_bytes")
        used = _words(group, "memory.current") or _words(group, "memory.usage_in_bytes")
        if limit and used and limit[0].isdecimal():
            stat = _words(group, "memory.stat")  # the page cache counts as used, and is given up on demand
            cached = sum(_figure(stat, f"total_{n}") or _figure(stat, n) for n in ("inactive_file", "active_file"))
            free = min(free, int(limit[0]) - int(used[0]) + cached)
    return free


class Admission:
    """A model starts when it fits beside those that run. Alone, it always does."""

    def __init__(self, measure: Callable[[], float] = free_memory) -> None:
        self._measure, self._budget = measure, measure()
        self._promised: list[int] = []
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def of(self, needed: int) -> Iterator[None]:
        with self._changed:
            # Those that run may not have taken their share yet, or may have taken more.
            while self._promised and needed > min(self._budget - sum(self._promised), self._measure()):
                self._changed.wait(RECHECK_SECONDS)
            self._promised.append(needed)
        try:
            yield
        finally:
            with self._changed:
                self._promised.remove(needed)
                self._changed.notify_all()


def _groups(controller: str, top: str) -> Iterator[str]:
    """The folders of our control group and of those above it, in either version of cgroups."""
    for line in _words(top, "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            parts = [part for part in path.split("/") if part]
            for depth in range(len(parts) + 1):
                yield os.path.join(top, "sys/fs/cgroup", controllers and controller, *parts[:depth])


def _words(folder: str, name: str) -> list[str]:
    try:
        with open(os.path.join(folder, name), encoding="utf-8", errors="replace") as file:
            return file.read().split()
    except OSError:
        return []


def _figure(words: list[str], label: str) -> int:
    if label not in words:
        return 0
    return int(words[words.index(label) + 1])


def _half_of_all() -> float:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2
    except (AttributeError, ValueError, OSError):
        return math.inf
