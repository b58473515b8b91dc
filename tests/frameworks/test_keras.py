import subprocess

import pytest

from tests.cache.cases import cached
from tests.frameworks.support import blamed, check, check_with_example
from tests.support import failed_ops, messages

pytestmark = pytest.mark.converters

MODELS = """
import keras
from keras import layers, ops

def text():
    words = keras.Input((6,), dtype="int32", name="words")
    extra = keras.Input((4,), name="extra")
    x = layers.Embedding(30, 8)(words)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    x = layers.Conv1D(4, 3, activation="relu")(x)
    x = layers.GlobalMaxPooling1D()(x)
    outputs = {"score": layers.Dense(2)(x + extra), "gate": layers.Dense(2, activation="sigmoid")(extra)}
    return keras.Model({"words": words, "extra": extra}, outputs)

class Block(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.victim = layers.Dense(8), layers.Dense(8, name="victim")

    def call(self, x):
        x = ops.tanh(self.first(x)) * 2
        y = self.victim(x)
        return ops.exp(y) + x

def convolutions():
    return keras.Sequential([
        keras.Input((8, 8, 8)),
        layers.Conv2D(8, 3, padding="same"),
        layers.ReLU(),
        layers.Conv2D(8, 3, padding="same", name="victim"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(2),
    ])

def gelu_between():
    x = image = keras.Input((8, 8, 3))
    x = layers.Conv2D(6, 3)(x)
    x = layers.Activation("gelu")(x)
    return keras.Model(image, layers.Flatten()(layers.Conv2D(4, 3)(x)))

def stale(model, sample, path):
    kernel = model.get_layer("victim").kernel
    before = ops.convert_to_numpy(kernel)
    kernel.assign(before * 1.02)
    model.export(path, format="onnx")
    kernel.assign(before)

def small():
    return keras.Sequential([keras.Input((3,)), layers.Dense(2)])

def loaded():
    model = small()
    model.load_weights("small.weights.h5")
    return model
"""
BLOCK = {"source": "nets.py:Block", "inputs": {"x": {"shape": ["batch", 4]}}}
STALE = {"export": {"call": "nets.py:stale"}}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("nets.py", MODELS)
    models = {"text": {"source": "nets.py:text"}, "block": BLOCK, "stale_block": BLOCK | STALE}
    models["gelu_between"] = {"source": "nets.py:gelu_between"}
    models["stale_convolution"] = {"source": "nets.py:convolutions"} | STALE
    return check_with_example(shared_project, "keras", models)


@pytest.mark.parametrize("name", ["classifier", "text", "block"])
def test_a_correct_export_passes(outcome, name):
    assert (outcome[name]["status"], outcome[name]["coverage"]) == ("pass", 1), messages(outcome[name])


def test_each_layer_has_a_verdict_across_the_change_of_layout(outcome):
    alone = [op["sources"][0]["op"] for op in outcome["classifier"]["ops"] if op["evidence"] == "alone"]
    assert {"ReLU", "DepthwiseConv2D", "Add", "MaxPooling2D", "Dense"} <= set(alone)


@pytest.mark.parametrize(
    ("name", "op", "code"),
    [
        ("projection", "Activation", 'layers.Activation("gelu"),'),
        ("gelu_between", "Activation", 'x = layers.Activation("gelu")(x)'),
        ("stale_block", "Dense", "y = self.victim(x)"),
        ("stale_convolution", "Conv2D", 'layers.Conv2D(8, 3, padding="same", name="victim"),'),
    ],
)
def test_a_fault_names_its_layer_and_line(outcome, name, op, code):
    assert blamed(outcome[name]) == (op, code)
    assert len(failed_ops(outcome[name])[0]["sources"]) == 1


def test_saved_weights_give_no_stale_pass(project, outcome):
    def save():
        code = "import nets; model = nets.small(); model.save('small.keras'); model.save_weights('small.weights.h5')"
        subprocess.run([outcome["text"]["python"], "-Bc", code], cwd=project.folder, check=True)

    project.write("nets.py", MODELS)
    save()
    models = {"file": {"source": "small.keras"}, "loaded": {"source": "nets.py:loaded"}}
    assert check(project, models, defaults={"environment": "keras"}).code == 0
    again = project.check(None, "-v")
    assert cached(again) == set(models), again.stderr
    save()
    assert cached(project.check()) == set()
