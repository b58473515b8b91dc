"""`init` offers a repository's own export scripts first, and reads Lightning's example input."""

import subprocess

import pytest
import yaml

from gate.scaffold import discover
from tests.support import GATE

NET = """
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(8, 4)

        def forward(self, x):
            return self.layer(x)
"""
HELPER = """
    from torch.onnx import export as to_file

    def save(model, example):
        to_file(model, example, "net.onnx")
"""
SCRIPT = """
    import argparse
    from tools.helper import save

    def main():
        open("it-ran", "w")
        parser = argparse.ArgumentParser()
        parser.add_argument("--opset", default=18)
        {more}
        save(None, None)

    if __name__ == "__main__":
        main()
"""
LIGHTNING = """
    import lightning
    import torch

    SIDE = 28

    class Lit(lightning.LightningModule):
        def __init__(self, channels=3):
            super().__init__()
            self.example_input_array = (torch.zeros(1, channels, SIDE, SIDE), torch.randint(0, 50, (1, 7)))

        def forward(self, image, words):
            return image, words
"""


def init(project):
    subprocess.run([GATE, "init"], cwd=project.folder, check=True, capture_output=True)
    text = (project.folder / "onnx-gate.yaml").read_text()
    return yaml.safe_load(text)["models"], text


def with_script(project, more=""):
    project.write("tools/helper.py", HELPER)
    project.write("tools/export.py", SCRIPT.format(more=more))


def test_an_export_script_comes_first_and_is_not_run(project):
    with_script(project)
    project.write("net.py", NET)
    models, text = init(project)
    assert models == {"export": {"command": "python -m tools.export"}}
    assert "#   source: net.py:Net" in text
    assert not (project.folder / "it-ran").exists()


def test_its_required_arguments_are_blanks_that_check_points_at(project):
    with_script(project, 'parser.add_argument("-w", "--weights", required=True)')
    models, _ = init(project)
    assert models["export"]["command"] == "python -m tools.export --weights <weights>"
    assert "Fill in <weights>" in project.check().stderr


def test_a_script_that_trains_is_left_commented_out(project):
    with_script(project, "loss.backward()")
    project.write("net.py", NET)
    models, text = init(project)
    assert list(models) == ["Net"]
    assert "without training" in text


@pytest.mark.parametrize(
    ("script", "frameworks"),
    [
        ("import keras\nmodel.export('a.onnx', format='onnx')", ["keras"]),
        ("import keras\nmodel.export('saved_model')", []),
        ("import tf2onnx\ntf2onnx.convert.from_keras(model)", ["keras"]),
        ("import jax2onnx\njax2onnx.to_onnx(model, [(1, 4)])", ["jax"]),
        ("from onnxmltools.convert import convert_xgboost\nconvert_xgboost(model)", ["xgboost"]),
        ("import onnxmltools\nonnxmltools.convert_lightgbm(model)", ["lightgbm"]),
    ],
)
def test_a_script_is_known_by_its_exporter(project, script, frameworks):
    project.write("export.py", script)
    assert [found.framework for found in discover.find(str(project.folder)) if found.command] == frameworks


def test_lightnings_example_gives_the_inputs(project):
    project.write("lit.py", LIGHTNING)
    models, _ = init(project)
    assert models["Lit"]["inputs"] == {
        "image": {"shape": ["batch", 3, 28, 28]},
        "words": {"shape": ["batch", 7], "dtype": "int64", "range": [0, 49]},
    }
