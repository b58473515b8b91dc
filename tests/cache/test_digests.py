import os
import time

import pytest

from gate.cache.digests import Digests, Unsettled
from gate.worker.reads import states


@pytest.fixture
def weights(tmp_path):
    (path := tmp_path / "weights").write_bytes(b"first")
    while states.is_racy(path.stat(), time.time_ns()):
        time.sleep(0.01)
    return path


def test_an_untouched_file_is_not_read_again(weights):
    digest = (earlier := Digests({})).of(str(weights))
    later = Digests(earlier.worth_keeping())
    later.cancelled = True  # any reading would raise
    assert later.of(str(weights)) == digest


def test_a_write_that_restores_size_and_mtime_is_noticed(weights):
    digest, before = (digests := Digests({})).of(str(weights)), weights.stat()
    weights.write_bytes(b"other")
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.of(str(weights)) != digest


def test_a_file_written_within_the_clocks_tick_is_not_remembered(weights, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: weights.stat().st_ctime_ns + 1_000_000)
    (digests := Digests({})).of(str(weights))
    assert digests.worth_keeping() == {}


def test_a_file_that_changes_while_it_is_hashed_has_no_digest(weights):
    def meddle(content):
        if content:
            weights.write_bytes(b"less")
        return content

    with pytest.raises(Unsettled, match="changed"):
        Digests({}).of(str(weights), essence=meddle)
