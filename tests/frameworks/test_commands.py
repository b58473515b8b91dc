"""Export scripts under `command`. Each framework has one script with several exports, as importing it is the cost."""

import os
import subprocess
from pathlib import Path

import onnx
import pytest

from tests.frameworks.support import blamed, check
from tests.support import failed_ops, messages

pytestmark = pytest.mark.converters

BOOSTERS = """
import lightgbm, numpy as np, onnxmltools, xgboost
from onnxmltools.convert.common.data_types import FloatTensorType

X = np.random.default_rng(1).standard_normal((300, 3), np.float32)
X[:, 2] = np.arange(300) % 4
Y = X[:, 0] - np.abs(X[:, 1]) + 3 * (X[:, 2] % 2)
LGB = {"n_estimators": 4, "verbose": -1, "min_data_per_group": 5}

def save(name, convert, model, shape=(None, 3)):
    made = convert(model, name, initial_types=[("rows", FloatTensorType(list(shape)))])
    onnxmltools.utils.save_model(made, f"{name}.onnx")

save("classes", onnxmltools.convert_xgboost, xgboost.XGBClassifier(n_estimators=4).fit(X, Y > 0), (1, 3))
save("booster", onnxmltools.convert_xgboost, xgboost.train({}, xgboost.DMatrix(X, Y), 4), (None, None))
towns = lightgbm.LGBMClassifier(**LGB).fit(X, np.digitize(Y, [0, 2]), categorical_feature=[2])
save("towns", onnxmltools.convert_lightgbm, towns)
save("linear", onnxmltools.convert_lightgbm, lightgbm.LGBMRegressor(linear_tree=True, **LGB).fit(X, Y))
"""
KERAS = """
import keras, onnx, runpy, sys, tensorflow as tf, tf2onnx
from keras import layers

keras.utils.set_random_seed(0)
words, extra = keras.Input((None,), dtype="int32", name="words"), keras.Input((4,), name="extra")
x = layers.GlobalMaxPooling1D()(layers.Embedding(30, 4)(words))
text = keras.Model({"words": words, "extra": extra}, layers.Dense(2)(x + extra))
text({"words": tf.zeros((1, 3), "int32"), "extra": tf.zeros((1, 4))})
text.export("text.onnx", format="onnx")

image = keras.Sequential([keras.Input((6, 6, 3)), layers.Conv2D(4, 3), layers.ReLU(name="out")])
image.output_names = ["out"]
spec = [tf.TensorSpec((None, 6, 6, 3), name="image")]
made, _ = tf2onnx.convert.from_keras(image, spec, inputs_as_nchw=["image"], outputs_as_nchw=["out"])
onnx.save(made, "image.onnx")

class Branching(keras.Layer):
    def call(self, x):
        return x * 2 if tf.executing_eagerly() else x * 3

faulty = keras.Sequential([
    keras.Input((4,)),
    layers.Dense(4),
    Branching(),
    layers.Dense(2),
])
faulty(tf.zeros((1, 4)))
faulty.export("faulty.onnx", format="onnx")

rows = keras.Input((4,), name="rows")
heads = keras.Model(rows, {"z": layers.Dense(3)(rows), "y": layers.Dense(3, activation="tanh")(rows)})
heads.export("saved")
heads.save("heads.keras")
for flag, path in (("saved-model", "saved"), ("keras", "heads.keras")):
    sys.argv[1:] = [f"--{flag}", path, "--output", f"cli/{flag}.onnx"]
    runpy.run_module("tf2onnx.convert", run_name="__main__", alter_sys=True)
"""
JAX = """
import jax, jax.numpy as jnp, onnx
from flax import nnx
from jax2onnx import to_onnx

class Net(nnx.Module):
    def __init__(self, rngs):
        self.conv, self.drop = nnx.Conv(3, 4, (3, 3), rngs=rngs), nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, image, deterministic=True):
        return self.drop(jnp.tanh(self.conv(image)), deterministic=deterministic)

net = Net(nnx.Rngs(0))
options = {"inputs_as_nchw": [0], "outputs_as_nchw": [0], "return_mode": "file", "output_path": "net.onnx"}
to_onnx(net, [("B", 5, 5, 3)], {"deterministic": True}, **options)
assert net.drop.deterministic is False

@jax.jit
def pair(x, y):
    return jax.nn.softmax(x) - y

onnx.save(to_onnx(pair, [("B", 4), ("B", 4)]), "pair.onnx")
onnx.save(to_onnx(pair, [(2, 4), (2, 4)], enable_double_precision=True), "double.onnx")

def shrink(image):
    x = jax.image.resize(jnp.exp(image), (4, 7), "nearest", antialias=False)
    return jnp.sqrt(x)

onnx.save(to_onnx(shrink, [(4, 12)]), "shrink.onnx")
"""


def run(project, environment, script):
    project.write("export.py", script)
    return check(project, {"export": {"command": "python export.py", "environment": environment}})


def assert_passed(outcome, *stems):
    assert "export" not in [model["name"] for model in outcome.report["models"]], outcome.stdout
    for stem in stems:
        result = outcome[f"export/{stem}"]
        assert (result["status"], result["coverage"]) == ("pass", 1), outcome.stdout + messages(result)


def without_doc_string(path):
    """TensorFlow numbers the functions that it traces, those of the gate's runs too, and tf2onnx quotes the number."""
    model = onnx.load(path)
    model.graph.ClearField("doc_string")
    return model.SerializeToString()


def assert_same_files_without_the_gate(project, python, read=Path.read_bytes):
    files = {path: read(path) for path in project.folder.glob("*.onnx")}
    env = os.environ | {"PYTHONHASHSEED": "0"}  # as under the gate: exporters go through sets
    subprocess.run([python, "export.py"], cwd=project.folder, env=env, check=True, capture_output=True)
    assert [path.name for path, content in files.items() if read(path) != content] == []


def test_onnxmltools_is_caught(project):
    outcome = run(project, "boosters", BOOSTERS)
    assert_passed(outcome, "classes", "booster", "towns")
    (op,) = failed_ops(outcome["export/linear"])
    assert "linear model" in op["reason"]
    assert_same_files_without_the_gate(project, outcome["export/linear"]["python"])


def test_keras_and_tf2onnx_are_caught(project):
    outcome = run(project, "keras", KERAS)
    assert_passed(outcome, "text", "image", "saved-model", "keras")
    assert blamed(outcome["export/faulty"]) == ("Branching", "Branching(),")
    assert_same_files_without_the_gate(project, outcome["export/faulty"]["python"], without_doc_string)


def test_jax2onnx_is_caught(project):
    outcome = run(project, "jax", JAX)
    assert_passed(outcome, "net", "pair", "double")
    assert "jax.image.resize" in blamed(outcome["export/shrink"])[1]
    assert_same_files_without_the_gate(project, outcome["export/shrink"]["python"])
