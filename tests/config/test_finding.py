import numpy as np

from tests import support
from tests.support import Project


def test_a_subfolder_of_a_project_with_odd_names_finds_the_config(tmp_path):
    project = Project(tmp_path / "mon projet [été] 模型")
    project.write("my models/réseau 1.onnx", support.mlp())
    project.write("my models/naïve.py", "import onnx\ndef build():\n    return onnx.load('my models/réseau 1.onnx')\n")
    project.write("my models/wrong.onnx", support.mlp("Tanh"))
    np.savez(project.folder / "my models/échantillon [1].npz", x=support.random(2, 8))
    config = r"""
        models:
          modèle un:
            source: my models\naïve.py:build
            samples: my models\*.npz
          模型:
            source: my models/réseau 1.onnx
            exported: .\my models\wrong.onnx
            samples: my models/échantillon [1].npz
    """
    project.write("onnx-gate.yml", config.replace("\n", "\r\n").encode("utf-16"))
    outcome = project.check(None, "--out", "sortie é", cwd="my models")
    assert (outcome.code, outcome["modèle un"]["status"]) == (1, "pass")
    (op,) = support.failed_ops(outcome["模型"])
    assert (project.folder / "my models" / op["repro"]).is_dir()
    assert "FAIL  模型" in outcome.stdout


def test_an_error_names_the_config_from_where_the_user_stands(project):
    project.write("onnx-gate.yaml", "models:\n  a: {sorce: a.onnx}\n")
    project.write("deep/er/file", "")
    outcome = project.check(cwd="deep/er")
    assert (outcome.code, outcome.report["status"]) == (2, "error")
    assert "onnx-gate: ../../onnx-gate.yaml:2: unknown key 'sorce'" in outcome.stderr


def test_the_search_stops_at_the_repository(project):
    project.write("onnx-gate.yaml", {"models": {"a": {"source": "a.onnx"}}})
    project.write("inner/.git/HEAD", "")
    outcome = project.check(cwd="inner")
    assert (outcome.code, "onnx-gate init" in outcome.stderr) == (2, True)


def test_two_configs_in_one_folder_are_ambiguous(project):
    project.write("onnx-gate.yml", "")
    outcome = project.check({"a": {"source": "a.onnx"}})
    assert (outcome.code, "has both" in outcome.stderr) == (2, True)
