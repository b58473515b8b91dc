"""`init` offers a repository's own export scripts first, and reads Lightning's example input."""

import subprocess
import sys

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
SERVE = """
    import torch
    from zoo.net7 import Net7

    def load():
        torch.manual_seed(0)
        return Net7().eval()
"""
TO_ONNX = """
    import argparse, torch, serve

    parser = argparse.ArgumentParser()
    parser.add_argument("--out", default="net.onnx")
    torch.onnx.export(serve.load(), (torch.ones(1, 8),), parser.parse_args().out, dynamo=False)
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
    assert "Net" not in text
    assert not (project.folder / "it-ran").exists()


def test_its_required_arguments_are_blanks_that_check_points_at(project):
    with_script(project, 'parser.add_argument("-w", "--weights", required=True)')
    models, _ = init(project)
    assert models["export"]["command"] == "python -m tools.export --weights <weights>"
    assert "Fill in <weights>" in project.check().stderr


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ('parser.add_argument("output")', "{out}/model.onnx"),
        ('parser.add_argument("--output-dir", default="runs")', "--output-dir {out}"),
        ('parser.add_argument("--file", default="runs/best.onnx")', "--file {out}/best.onnx"),
        ('parser.add_argument("--include", default=["torchscript"], help="torchscript, onnx")', "--include onnx"),
        ('parser.add_argument("checkpoint")', "weights/last.pt"),
    ],
)
def test_what_can_be_known_of_its_arguments_is_filled_in(project, more, words):
    with_script(project, more)
    project.write("weights/last.pt", "")
    assert init(project)[0]["export"]["command"] == f"python -m tools.export {words}"


def test_a_script_in_a_package_below_the_top_is_started_from_that_packages_root(project):
    project.write("src/python/voice/__init__.py", "")
    project.write(
        "src/python/voice/export.py", "import sys, torch\nfrom . import net\ntorch.onnx.export(net, (), sys.argv[1])"
    )
    assert init(project)[0]["export"]["command"] == "env PYTHONPATH=src/python python -m voice.export {out}/model.onnx"


def test_in_a_large_project_the_config_is_short_and_works_as_written(project):
    for number in range(300):
        project.write(f"zoo/net{number}.py", NET.replace("Net", f"Net{number}"))
    assert len(init(project)[1].splitlines()) < 40
    (project.folder / "onnx-gate.yaml").unlink()
    project.write("serve.py", SERVE)
    project.write("tools/to_onnx.py", TO_ONNX)
    subprocess.run([sys.executable, "-m", "tools.to_onnx"], cwd=project.folder, check=True, capture_output=True)
    models, text = init(project)
    assert models == {"to_onnx": {"command": "python -m tools.to_onnx --out {out}/net.onnx", "exported": "net.onnx"}}
    project.write("onnx-gate.yaml", text.replace("# source: serve.py:load", "source: serve.py:load"))
    result = project.check().model
    assert (result["status"], result["compared_with"]) == ("pass", "serve.py:load")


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
