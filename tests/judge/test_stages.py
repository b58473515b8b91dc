"""The gate leaves the model as it is, and each later file inherits the model's domain."""

import pytest

from tests.support import messages

MODELS = """
    import torch

    class Collects(torch.nn.Module):
        \"""It installs a hook on its first call, as transformers does for hidden states.\"""

        def __init__(self):
            super().__init__()
            self.inner, self.has_hooks, self.seen = torch.nn.Linear(4, 4), False, []

        def forward(self, x):
            if not self.has_hooks:
                self.has_hooks = True
                self.inner.register_forward_hook(lambda module, given, made: self.seen.append(made))
            self.seen.clear()
            return self.inner(x).tanh() + sum(self.seen)

    class Short(torch.nn.Linear):
        def forward(self, x):
            if x.shape[1] > 40:
                raise ValueError("too long")
            return super().forward(x).cumsum(1)

    def collects():
        return Collects().eval()

    def short():
        return Short(4, 4).eval()
"""
TRACED = {"inputs": {"x": ["batch", "length", 4]}, "export": {"exporter": "torchscript"}}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("models.py", MODELS)
    short = {"source": "models.py:short", "steps": ["optimize", "fp16"], **TRACED}
    return shared_project.check({"collects": {"source": "models.py:collects", **TRACED}, "short": short})


def test_a_model_that_installs_hooks_on_its_first_call_passes(outcome):
    assert outcome["collects"]["status"] == "pass", messages(outcome["collects"])


def test_no_step_is_tried_at_a_size_that_the_model_rejects(outcome):
    result = outcome["short"]
    assert result["status"] == "pass", messages(result)
    assert [max(each["sizes"]["length"]) for each in (*result["tried_earlier"], result["tried"])] == [40] * 3


def test_each_file_says_what_it_was_tried_on(outcome):
    files = [*outcome["short"]["tried_earlier"], outcome["short"]["tried"]]
    assert [(each["step"], "zeros" in each["values"]) for each in files] == [
        (None, True),
        ("optimize", True),
        ("fp16", False),
    ]
    assert f"tried: {files[-1]['samples']} inputs; " in outcome.stdout
