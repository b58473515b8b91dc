"""The two example apps as they are, and with one mistake each."""

import shutil

import pytest
import yaml

from tests.support import REPOSITORY, failed_ops, messages

IMAGES = {
    "unscaled": (" / 255", ""),
    "unnormalized": ("((pixels - MEAN) / STD)", "pixels"),
    "half and half": ("((pixels - MEAN) / STD)", "((pixels - 0.5) / 0.5)"),
    "bgr": ("(pixels - MEAN)", "(pixels[..., ::-1] - MEAN)"),
    "reshaped": (".transpose(2, 0, 1)", ".reshape(3, 32, 32)"),
    "channels last": (".transpose(2, 0, 1)", ""),
    "another size": ("(32, 32)", "(28, 28)"),
    "softmax axis": ("axis=1", "axis=0"),
    "labels": ('["red", "green", "blue"]', '["blue", "green", "red"]'),
    "misnamed": ('{"image": image}', '{"input": image}'),
    "doubles": ("0.225], np.float32)", "0.225])"),
    "ignores the file": ('session(model).run(None, {"image": image})', "[np.ones((1, 3))]"),
}
LOOPS = {
    "stuck position": ("keys.shape[1] + np", "min(keys.shape[1], len(prompt)) + np"),
    "swapped cache": ("logits, keys, values =", "logits, values, keys ="),
    "stops early": ("range(8)", "range(7)"),
}
WITHOUT_A_CACHE = """
import torch
from decoder import MODEL, WIDTH

@torch.no_grad()
def generate(prompt):
    text, nothing = list(prompt), torch.zeros(1, 0, WIDTH)
    for _ in range(8):
        logits = MODEL(torch.tensor([text]), torch.arange(len(text))[None], nothing, nothing)[0]
        text.append(logits[0, -1].argmax().item())
    return text
"""


def variants(project, example, file, function, edits):
    """The example's model, and one for each edit of its shipped code."""
    shutil.copytree(REPOSITORY / "examples" / example, project.folder, dirs_exist_ok=True)
    ((name, model),) = yaml.safe_load((project.folder / "onnx-gate.yaml").read_text())["models"].items()
    models, code = {name: model}, (project.folder / file).read_text()
    quick = {**model, "export": {"exporter": "torchscript"}, "search": "off"}
    for number, (mistake, (old, new)) in enumerate(edits.items()):
        assert code.count(old) == 1
        project.write(f"{example}_{number}.py", code.replace(old, new))
        models[mistake] = {**quick, "app": {**model["app"], "shipped": f"{example}_{number}.py:{function}"}}
    return models


@pytest.fixture(scope="module")
def outcome(shared_project):
    models = variants(shared_project, "app", "infer.py", "classify", IMAGES)
    models |= variants(shared_project, "decoder", "generate.py", "generate", LOOPS)
    shared_project.write("plain.py", WITHOUT_A_CACHE)
    right = {**models["bgr"], "app": models["colours"]["app"]}
    models["nothing declared"] = {
        "source": right["source"],
        "app": models["misnamed"]["app"],
        "export": right["export"],
    }
    models["int8"] = {**right, "steps": [{"int8-static": {"tolerance": {"metrics": [{"name": "top1", "min": 0.9}]}}}]}
    models["int8 and bgr"] = {**models["int8"], "app": models["bgr"]["app"]}
    models["int8 and softmax axis"] = {**models["int8"], "app": models["softmax axis"]["app"]}
    models["other weights"] = {**right, "source": "untrained.py:build"}
    shared_project.write(
        "untrained.py", "import vision\ndef build():\n    vision.MODEL[4].bias.data[0] += 1\n    return vision.MODEL"
    )
    for name, shipped in (("no cache", "decoder"), ("no cache, stuck position", "stuck position")):
        app = {**models[shipped]["app"], "original": "plain.py:generate"}
        models[name] = {**models["stops early"], "app": app}
    return shared_project.check(models, "--no-cache")


@pytest.mark.parametrize(
    ("name", "cases"), [("colours", 24), ("nothing declared", 24), ("decoder", 4), ("no cache", 4)]
)
def test_a_right_app_passes_and_its_inputs_are_the_samples(outcome, name, cases):
    result = outcome[name]
    assert (result["status"], result["coverage"]) == ("pass", 1), messages(result)
    assert result["app"] == {"cases": cases, "differing": 0, "where": None, "call": None}
    assert result["tried"]["values"][0] == "what the app fed it"
    assert all(op["sample"].startswith("case ") for op in result["ops"])


@pytest.mark.parametrize(
    ("name", "where", "call", "words"),
    [
        ("unscaled", "input", 1, "is normalized otherwise: by channel, it is the original's times [255, 255, 255]"),
        ("unnormalized", "input", 1, "times [0.229, 0.224, 0.225] plus [0.485, 0.456, 0.406]"),
        ("half and half", "input", 1, "is normalized otherwise"),
        ("bgr", "input", 1, "has its channels in reverse order"),
        ("int8 and bgr", "input", 1, "has its channels in reverse order"),
        ("reshaped", "input", 1, "its values lie as in [32, 32, 3], not [3, 32, 32]"),
        ("channels last", "input", 1, "has another layout"),
        ("another size", "input", 1, "has the shape [1, 3, 28, 28], where the original's has [1, 3, 32, 32]"),
        ("misnamed", "input", 1, "are missing from input feed"),
        ("doubles", "input", 1, "Unexpected input data type"),
        ("other weights", "model", 1, "vision.py:predict runs another model"),
        ("softmax axis", "output", None, "only after the model"),
        ("int8 and softmax axis", "output", None, "only after the model"),
        ("labels", "output", None, "only after the model"),
        ("stuck position", "input", 3, "input in call 3: the app's 'positions' is 1 less than the original's"),
        ("swapped cache", "input", 2, "the app's 'keys' has other values"),
        ("stops early", "output", None, "only after the model"),
        ("no cache, stuck position", None, None, "in different ways, so only their results were compared"),
    ],
)
def test_a_mistake_is_located(outcome, name, where, call, words):
    result = outcome[name]
    assert result["status"] == "fail", messages(result)
    assert (result["app"]["where"], result["app"]["call"]) == (where, call), messages(result)
    assert result["app"]["differing"] > 0 and not failed_ops(result)
    assert words in messages(result)


def test_a_lossy_file_is_calibrated_and_measured_on_what_the_app_feeds(outcome):
    result = outcome["int8"]
    assert result["status"] == "pass", messages(result)
    assert [metric["value"] for metric in result["metrics"]] == [1]
    assert result["tried"]["values"] == ["what the app fed it"]


def test_an_app_that_never_opens_the_file_has_no_verdict(outcome):
    result = outcome["ignores the file"]
    assert (result["status"], result["app"]) == ("error", None)
    assert "never ran the export" in messages(result)


def test_paths_that_call_the_model_in_different_ways_say_so(outcome):
    assert any("different ways" in note for note in outcome["no cache"]["notes"])
    assert not any("different ways" in note for note in outcome["decoder"]["notes"])
