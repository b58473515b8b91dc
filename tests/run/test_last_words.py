"""What is kept of a process's output, and what is made of its errors."""

import shutil
from types import SimpleNamespace

import pytest

from gate.process import log, stacks
from gate.worker import failures, frames


@pytest.mark.parametrize("extra", [-1, 0, 1000, log.TAIL_BYTES])
def test_a_log_that_fits_is_kept_whole(tmp_path, extra):
    printed = (b"0123456789" * 200_000)[: log.HEAD_BYTES + extra]
    kept = log.Log(str(tmp_path / "log"))
    for start in range(0, len(printed), 4096):
        kept.add(printed[start : start + 4096])
    kept.finish()
    assert (tmp_path / "log").read_bytes() == printed


@pytest.mark.parametrize(("newer", "line"), [("Current thread", 1), ("Thread", 2)])
def test_a_stack_is_the_crashed_threads_or_else_the_oldest_ones(project, newer, line):
    path = project.write("net.py", "load()\nwait()\n")
    frames.set_project(str(project.folder), str(project.folder))
    dump = "".join(
        f'{thread} 0x0{number} (most recent call first):\n  File "{path}", line {number} in f\n\n'
        for number, thread in enumerate([newer, "Thread"], 1)
    )
    assert [place["line"] for place in stacks.own_frames(dump)] == [line]


@pytest.mark.parametrize(
    ("total", "free", "kind"), [(1 << 30, 0, "disk"), (1 << 30, 1 << 29, "model"), (0, 0, "model")]
)
def test_an_error_while_the_disk_is_full_is_not_the_models(monkeypatch, total, free, kind):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=total, free=free))
    assert failures.describe(RuntimeError("Failed to flush the external data file"))["kind"] == kind
