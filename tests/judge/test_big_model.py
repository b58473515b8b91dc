"""Past protobuf's 2 GB, through the checker, the outputs and the ops."""

import os

import numpy as np
import onnx
import pytest

from tests.support import failed_nodes, messages, model, random

pytestmark = pytest.mark.slow

WIDTH, LAYERS = 8192, 9
LAYER_BYTES = WIDTH * WIDTH * 4


def tower(sixth="Tanh"):
    steps = "".join(f"m{i} = MatMul(h{i}, w{i}) h{i + 1} = {sixth if i == 5 else 'Tanh'}(m{i}) " for i in range(LAYERS))
    built = model(f"g (float[1, {WIDTH}] h0) => (float[1, {WIDTH}] h{LAYERS}) {{ {steps} }}")
    for i in range(LAYERS):
        weight = built.graph.initializer.add(name=f"w{i}", dims=[WIDTH, WIDTH], data_type=onnx.TensorProto.FLOAT)
        weight.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", "weights"), ("offset", i * LAYER_BYTES), ("length", LAYER_BYTES)):
            weight.external_data.add(key=key, value=str(value))
    return built


@pytest.fixture
def weights(project):
    matrix = random(WIDTH, WIDTH) / np.float32(WIDTH**0.5)
    with open(path := project.folder / "weights", "wb") as file:
        for i in range(LAYERS):
            np.roll(matrix, i, axis=0).tofile(file)
    yield path
    os.unlink(path)


def test_it_passes_and_a_planted_fault_is_found(project, weights):
    assert weights.stat().st_size > 2**31
    project.write("good.onnx", tower())
    project.write("bad.onnx", tower("Softsign"))
    models = {name: {"source": "good.onnx", "exported": f"{name}.onnx"} for name in ("good", "bad")}
    outcome = project.check(models, "--no-cache", "--jobs", 1)
    assert (outcome["good"]["status"], outcome["good"]["coverage"]) == ("pass", 1), messages(outcome["good"])
    assert failed_nodes(outcome["bad"]) == [["h6"]]
