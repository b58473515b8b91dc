"""With a core to spare, a large file runs in a second process while its ops are judged. No result depends on that."""

import numpy as np
import pytest

from gate.judge.pipeline import file_run
from tests.support import failed_nodes, model, random

WIDTH = 2304
BODIES = {
    "right": ("active = Tanh(hidden)", []),
    "wrong": ("active = Softsign(hidden)", [["active"]]),
    "wrong-when-large": ("near = Clip(hidden, low, high) active = Tanh(near)", [["near"]]),
    "does-not-load": ("active = Unheard(hidden)", [["active"]]),
}


def wide(body):
    text = (
        f"g (float[batch, {WIDTH}] x) => (float[batch, {WIDTH}] y) {{ hidden = MatMul(x, w) {body} y = Neg(active) }}"
    )
    weight = random(WIDTH, WIDTH) / np.float32(10 * WIDTH**0.5)
    assert weight.nbytes > file_run.FEWEST_BYTES_APART
    return model(text, w=weight, low=np.float32(-1), high=np.float32(1))


@pytest.fixture(scope="module")
def outcomes(shared_project):
    """One job has all the cores, and each of many has one."""
    for name, (body, _) in BODIES.items():
        shared_project.write(f"{name}.onnx", wide(body))
    models = {name: {"source": "right.onnx", "exported": f"{name}.onnx"} for name in BODIES}
    return [shared_project.check(models, "--no-cache", "--jobs", jobs) for jobs in (1, len(BODIES))]


@pytest.mark.parametrize("name", BODIES)
def test_the_verdict_is_right_and_the_same_either_way(outcomes, name):
    apart, in_turn = (outcome[name] for outcome in outcomes)
    assert apart["status"] == ("pass" if name == "right" else "fail")
    assert failed_nodes(apart) == failed_nodes(in_turn) == BODIES[name][1]
    assert apart["tried"] == in_turn["tried"]
    assert [op["status"] for op in apart["ops"]] == [op["status"] for op in in_turn["ops"]]
