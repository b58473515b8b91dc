"""What is set aside or freed to save room is judged all the same, and what cannot fit is refused."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from gate.judge import room
from gate.judge.stop import Stop
from gate.process import resources
from tests.support import failed_nodes, messages, model, random

WIDE = """g (float[batch, 4] x) => (float[batch, 750000] y) {{
    kept = {}
    y = MatMul(kept, w)
}}"""
EPOCHS = """
import os, subprocess, torch

class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) + float(self.epoch == {wrong} and torch.onnx.is_in_onnx_export())

model = Net(256, 256)
for model.epoch in range(5):
    torch.nn.init.normal_(model.weight)
    torch.onnx.export(model, torch.randn(2, 256), "last.onnx", dynamo=False)
    if model.epoch == 1:
        subprocess.run(["cp", "last.onnx", "best.onnx"], check=True)
"""


@pytest.fixture(scope="module")
def outcome(shared_project):
    """Each sample's output takes 12 MB, so only three are held. Only the last has a value past 10."""
    project, weights = shared_project, random(4, 750_000)
    project.write("a.onnx", model(WIDE.format("Identity(x)"), w=weights))
    project.write("b.onnx", model(WIDE.format("Min(x, most)"), w=weights, most=np.float32(10)))
    for number in range(7):
        np.save(project.write(f"data/{number}.npy", b""), random(4, 4, seed=number) + (20 if number == 6 else 0))
    keys = {"source": "a.onnx", "samples": "data", "search": "off"}
    project.write("metric.py", "def largest(got, want, sample): return float(sample['x'].max() > 10)")
    metrics = {"metrics": [{"call": "metric.py:largest", "min": 0.1}]}
    models = {"right": {**keys, "steps": ["fp16"], "tolerance": metrics}, "wrong": {**keys, "exported": "b.onnx"}}
    return project.check(models, "--no-cache")


def test_a_fault_that_only_a_sample_set_aside_shows_is_found(outcome):
    assert outcome["wrong"]["status"] == "fail"
    assert "kept" in failed_nodes(outcome["wrong"])[0] and "data/6.npy" in messages(outcome["wrong"])


def test_samples_set_aside_count_in_each_file_and_in_the_metrics(outcome):
    result = outcome["right"]
    assert result["status"] == "pass", messages(result)
    assert [each["samples"] for each in (*result["tried_earlier"], result["tried"])] == [7, 7]
    assert [metric["value"] for metric in result["metrics"]] == [pytest.approx(1 / 7)] * 2


@pytest.mark.parametrize("wrong", [None, 1, 2])
def test_overwritten_exports_keep_their_verdicts_and_a_copy_of_one_is_known(project, wrong):
    project.write("train.py", EPOCHS.format(wrong=wrong))
    outcome = project.check({"train": {"command": "python train.py"}}, "--no-cache")
    statuses = {result["name"]: result["status"] for result in outcome.report["models"]}
    assert statuses.pop("train/best") == ("fail" if wrong == 1 else "pass"), outcome.stdout
    assert list(statuses.values()) == ["pass"] * (3 if wrong == 2 else 4)  # an export that was mended does not count


def test_weights_that_the_disk_or_the_memory_cannot_hold_are_refused_with_the_figures(tmp_path):
    job = SimpleNamespace(scratch=str(tmp_path))
    room.require(job, 1000)
    with pytest.raises(Stop, match=r"the disk is too small: its weights take \S+ GB, and the temporary folder has"):
        room.require(job, 2 * shutil.disk_usage(tmp_path).total)
    with pytest.raises(Stop, match="it would run out of memory: its weights take") as refused:
        room.require(job, int(4 * resources.free_memory()), is_on_disk=True)
    assert refused.value.status == "error"
