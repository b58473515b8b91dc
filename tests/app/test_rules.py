"""Which file counts, ties, lossy files, commands, the cache and privacy. The original is an ONNX file too."""

import json

import numpy as np
import pytest

from tests.support import messages, mlp, model, random, stages

APP = """
import functools, os
import numpy as np, onnx, onnxruntime
from onnx.reference import ReferenceEvaluator

@functools.cache
def session(path):
    return onnxruntime.InferenceSession(path)

def rows():
    return list(np.random.default_rng(0).standard_normal((40, 1, 8), np.float32))

def scores(row, model):
    return session(model).run(None, {"x": row})[0]

def original(row):
    return scores(row, "net.onnx")

def label(row, model):
    return int(scores(row, model).argmax())

def original_label(row):
    return label(row, "net.onnx")

def committed(row):
    return scores(row, "twin.onnx").tolist()

def from_bytes(model, row):
    with open(model, "rb") as file:
        return onnxruntime.InferenceSession(file.read()).run(["y"], {"x": row})[0][0]

def bound(row, model):
    binding = session(model).io_binding()
    binding.bind_cpu_input("x", row)
    binding.bind_output("y")
    session(model).run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()[0]

def another_runtime(row, model):
    return ReferenceEvaluator(onnx.load(model)).run(None, {"x": row})[0]

def opens_and_runs_another(row, model):
    session(model)
    return scores(row, "stale.onnx")

def in_place(row):
    row *= 2
    return original(row / 2)

@functools.cache
def warm(model):
    scores(np.zeros((1, 8), np.float32), model)
    return model

def warms_up(row, model):
    return scores(row, warm(model))

def scaled_label(row, model):
    return label(row * 1.5, model)

def nothing(row, model="net.onnx"):
    scores(row, model)

def an_object(row, model):
    return object()

def tied(row, model="tie.onnx"):
    return int(scores(row, model).argmax())

def one_table():
    return {"x": 1}

def loaded(path, model="net.onnx"):
    return scores(np.load(path), model)

def raises(path, model):
    scores(np.load(path), model)
    raise ValueError(f"cannot take {path}, which starts with {np.load(path)[0, 0]:.6f}")
"""
TIE = "g (float[batch, 8] x) => (float[batch, 2] y) {{ a = MatMul(x, w) \n y = Add(a, b) }}"


def entry(shipped, original="original", cases="app.py:rows", **keys):
    app = {"original": f"app.py:{original}", "shipped": f"app.py:{shipped}", "cases": cases}
    return {"source": "net.onnx", "exported": "twin.onnx", "app": app, **keys}


def prepare(project):
    project.write("app.py", APP)
    project.write("net.onnx", mlp())
    twin = mlp()
    twin.doc_string = "the same, in other bytes"
    project.write("twin.onnx", twin)
    project.write("stale.onnx", mlp(scale=1.00001))


@pytest.fixture(scope="module")
def outcome(shared_project):
    prepare(shared_project)
    column = np.repeat(random(8, 1), 2, 1)
    for name, bias in (("tie", [1e-6, 0]), ("other tie", [0, 1e-6])):
        shared_project.write(f"{name}.onnx", model(TIE.format(), w=column, b=np.float32(bias)))
    shared_project.write("close.onnx", model(TIE.format(), w=column + random(8, 2, seed=2) / 200, b=np.float32([0, 0])))
    shared_project.write("close.py", "import app\ndef label(row): return app.label(row, 'close.onnx')")
    shared_project.write("wrong.onnx", mlp("Tanh"))
    plain = ["committed", "from_bytes", "bound", "another_runtime", "warms_up", "opens_and_runs_another", "an_object"]
    models = {name: entry(name) for name in plain}
    close = {"source": "close.onnx", "app": {**entry("label")["app"], "original": "close.py:label"}}
    metrics = {"metrics": [{"name": "cosine", "min": 0.99}]}
    models |= {
        "in_place": entry("scores", "in_place"),
        "tie": entry("tied", "tied", source="tie.onnx", exported="other tie.onnx"),
        "scaled": entry("scaled_label", "original_label"),
        "wrong file": entry("scores", exported="wrong.onnx"),
        "hard-coded after a step": entry("committed", steps=["optimize"]),
        "nothing": entry("nothing", "nothing"),
        "no files": entry("scores", cases="data/*.png"),
        "no list": entry("scores", cases="app.py:one_table"),
        "fp16": entry("scores", steps=["fp16"]),
        "int8 without a metric": {**close, "steps": ["int8"]},
        "int8 with a metric": {**close, "steps": [{"int8": {"tolerance": metrics}}]},
        "with a range": entry(
            "scores", exported="clipped.onnx", inputs={"x": {"shape": ["batch", 8], "range": [-50, 50]}}
        ),
        "without a range": entry("scores", exported="clipped.onnx"),
    }
    clipped = mlp()
    clip = model("g (float[batch, 8] x) => (float[batch, 8] c) { c = Min(x, most) }", most=np.float32(20)).graph
    clipped.graph.node[0].input[0] = "c"
    clipped.graph.node.insert(0, clip.node[0])
    clipped.graph.initializer.extend(clip.initializer)
    shared_project.write("clipped.onnx", clipped)
    return shared_project.check(models, "--no-cache")


@pytest.mark.parametrize(
    "name",
    ["committed", "from_bytes", "bound", "another_runtime", "warms_up", "in_place", "tie", "fp16", "without a range"],
)
def test_a_right_app_passes_however_it_runs_the_file(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])
    assert outcome[name]["app"] == {"cases": 40, "differing": 0, "where": None, "call": None}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("opens_and_runs_another", "never ran twin.onnx, so it shows nothing of that file. It ran stale.onnx"),
        ("hard-coded after a step", "Give it a parameter `model`"),
        ("nothing", "returns no value in any case"),
        ("an_object", "it returned a object"),
        ("no files", "no file matches the cases 'data/*.png'"),
        ("no list", "must give a list of cases, but gave a dict"),
        ("int8 without a metric", "of the app's results, and nothing says that this will do"),
    ],
)
def test_what_shows_nothing_has_no_verdict(outcome, name, words):
    assert outcome[name]["status"] == "error"
    assert words in messages(outcome[name])


def test_a_plain_mistake_fails_though_no_label_changes(outcome):
    assert outcome["scaled"]["app"] == {"cases": 40, "differing": 0, "where": "input", "call": 1}
    assert "the app's 'x' is 1.5 times the original's" in messages(outcome["scaled"])


def test_a_wrong_file_is_located_in_the_model_and_at_its_op(outcome):
    assert outcome["wrong file"]["app"]["where"] == "model"
    assert {"ops", "app"} <= set(stages(outcome["wrong file"]))


def test_a_lossy_file_is_held_to_its_metric(outcome):
    result = outcome["int8 with a metric"]
    assert result["status"] == "pass", messages(result)
    assert result["app"]["differing"] > 0 and result["app"]["where"] == "model"


def test_a_range_in_the_config_is_tried_beside_what_the_app_feeds(outcome):
    assert outcome["with a range"]["status"] == "fail"
    assert outcome["with a range"]["app"]["differing"] == 0


def test_the_cache_covers_both_functions_and_the_cases(project):
    prepare(project)
    project.write("other.py", "from app import loaded")
    (project.folder / "data").mkdir()
    np.save(project.folder / "data/one.npy", random(1, 8))
    models = {"m": entry("loaded", cases="data/*.npy")}
    models["m"]["app"]["original"] = "other.py:loaded"
    assert [project.check(models).model["cached"] for _ in range(2)] == [False, True]
    np.save(project.folder / "data/two.npy", random(1, 8, seed=1))
    assert project.check().model["app"]["cases"] == 2
    np.save(project.folder / "data/two.npy", random(1, 8, seed=2))
    assert not project.check().model["cached"]
    project.write("other.py", "import app\ndef loaded(path): return 1 - app.loaded(path)")
    assert project.check().model["app"]["differing"] == 2


def test_cases_are_private(project):
    prepare(project)
    row = random(1, 8)
    np.save(project.write("data/patient-4711.npy", b""), row)
    outcome = project.check({"m": entry("raises", "loaded", "data/*.npy")}, "-v", env={"CI": "true"})
    assert "cannot take <sample data>" in messages(outcome.model)
    kept = [path.read_bytes() for path in (project.folder / ".onnx-gate-cache").rglob("*") if path.is_file()]
    for text in (outcome.stdout + outcome.stderr, json.dumps(outcome.report)):
        assert "patient" not in text and f"{row[0, 0]:.6f}" not in text
    assert not any(f"{row[0, 0]:.6f}".encode() in content for content in kept)


EXPORT = """
import torch
from onnxruntime.quantization import quantize_dynamic

def build():
    torch.manual_seed(0)
    return torch.nn.Linear(8, 4).eval()

def original(row):
    return build()(torch.from_numpy(row))

if __name__ == "__main__":
    names = {"input_names": ["x"], "output_names": ["y"], "dynamo": False}
    torch.onnx.export(build(), torch.zeros(1, 8), "linear.onnx", **names)
    quantize_dynamic("linear.onnx", "small.onnx")
"""


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (255, "fail")])
def test_an_app_is_checked_on_the_file_of_a_command_that_it_opens(project, factor, status):
    project.write("app.py", APP + f"\ndef shipped(row):\n    return scores(row * {factor}, 'small.onnx')\n")
    project.write("export.py", EXPORT)
    app = {"original": "export.py:original", "shipped": "app.py:shipped", "cases": "app.py:rows"}
    outcome = project.check({"m": {"command": "python export.py", "app": app}}, "--no-cache")
    assert (outcome["m/linear"]["status"], outcome["m/linear"]["app"]) == ("pass", None)
    assert (outcome["m/small"]["status"], outcome["m/small"]["app"]["cases"]) == (status, 40), messages(
        outcome["m/small"]
    )
    assert outcome["m/small"]["tried"]["values"] == ["what the app fed it"]
    assert ("255 times the original's" in messages(outcome["m/small"])) == (status == "fail")
