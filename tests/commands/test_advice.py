"""The next step names the real cause, where an experiment shows it."""

import shutil
from pathlib import Path

import pytest

from tests.support import failed_ops

REFUSED = """
    import torch

    class Gated(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) if self.bias.sum() < 100 else x

    def build():
        return Gated(4, 4).eval()
"""


@pytest.fixture(scope="module")
def outcome(shared_project):
    shutil.copy(Path(__file__).parent / "cases" / "causes.py", shared_project.folder)
    shared_project.write("refused.py", REFUSED)
    models = {
        "script": {"command": "python causes.py {out}"},
        "refused": {"source": "refused.py:build", "inputs": {"x": [2, 4]}},
    }
    return shared_project.check(models, "--no-cache")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("script/own_branch", "is_tracing() at causes.py:13"),
        ("script/harmless_branch", "Compute this with other ops"),
        ("script/filled_cache", "self.table is a cache, which is filled at causes.py:28"),
        ("script/old_opset", "It passes at opset 16"),
        ("script/one_tensor", "one tensor for both left and right"),
        ("refused", "It exports with dynamo=False"),
    ],
)
def test_the_cause_is_named(outcome, name, words):
    assert words in failed_ops(outcome[name])[0]["next_step"]
