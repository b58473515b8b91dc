import json
import re
import subprocess
from types import SimpleNamespace

import pytest
import yaml

from gate import __version__
from gate.scaffold import origin, templates
from tests.support import GATE, REPOSITORY, mlp

SHA = "c0ffee" * 6 + "0123"
ZOO = """
    import torch
    import torch.nn.functional as F
    from torch import nn

    from zoo.parts import Block

    WIDTH = 6

    class Digits(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv2d(1, 4, 3), nn.Conv2d(4, 8, kernel_size=3)
            self.head = nn.Linear(8 * 12 * 12, 10)

        def forward(self, image):
            x = F.max_pool2d(self.second(F.relu(self.first(image))), 2)
            return self.head(torch.flatten(x, 1))

    class Ranker(nn.Module):
        def __init__(self, words, features=5):
            super().__init__()
            self.words = nn.Embedding(words, 4)
            self.dense = Block(features)

        def forward(self, tokens, numbers, unused=None):
            return self.words(tokens).mean(1) + self.dense(numbers)

    def load_ranker():
        model = Ranker(50)
        return model.eval()

    def make_tabular():
        return nn.Sequential(Block(WIDTH * 2), nn.ReLU())

    def create_painter():
        return nn.Sequential(nn.Conv2d(2, 2, 1), *(nn.ReLU() for _ in range(2)), nn.Conv2d(2, 1, 1))

    class Mixer(nn.Module):
        def forward(self, x):
            return x.transpose(1, 2) @ x

    class Wide(nn.Module):
        def __init__(self, hidden):
            super().__init__()
            self.layer = nn.Linear(hidden, 2)

        def forward(self, x):
            return self.layer(x)

    if __name__ == "__main__":
        Mixer()(torch.randn(1, 3, 7))
"""
PARTS = """
    from torch import nn

    open("ran", "w").close()

    class Block(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.layer = nn.Linear(width, 4)

        def forward(self, x):
            return self.layer(x)
"""
TREES = """
    import numpy as np
    from sklearn.linear_model import Ridge

    def train_prices():
        model = Ridge()
        model.fit(np.eye(4), np.arange(4.0))
        return model
"""
SCRIPT = "from torch import nn\ndef build():\n    return nn.Linear(2, 2)\nbuild()(0).backward()\n"


def init(project, *flags, cwd="."):
    done = subprocess.run([GATE, "init", *flags], cwd=project.folder / cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read(project, name):
    return yaml.safe_load((project.folder / name).read_text("utf-8"))


def test_it_finds_models_without_running_them_and_what_it_leaves_in_passes(project):
    files = {"zoo/nets.py": ZOO, "zoo/parts.py": PARTS, "trees.py": TREES, "train.py": SCRIPT, "broken.py": "def ("}
    files |= {"tests/nets.py": ZOO.replace("Digits", "Toy"), ".gitignore": "runs/", "env/pyvenv.cfg": ""}
    files |= dict.fromkeys(
        ("saved/no.onnx", "saved/v2/no.onnx", "d\u00e9j\u00e0 #1.onnx", "runs/a.onnx", "env/b.onnx"), mlp()
    )
    for name, content in files.items():
        project.write(name, content)
    project.git("init")
    shown = init(project)
    assert not (project.folder / "ran").exists()
    models = read(project, "onnx-gate.yaml")["models"]
    assert {
        name: [each["shape"][1:] for each in model.get("inputs", {}).values()] for name, model in models.items()
    } == {
        "Digits": [[1, 28, 28]],
        "ranker": [[16], [5]],
        "tabular": [[12]],
        "painter": [[2, 224, 224]],
        "Mixer": [[3, 7]],
        "prices": [],
        "d\u00e9j\u00e0 #1": [],
        "no": [],
        "no-2": [],
    }
    assert re.search("Wide .zoo/nets.py:Wide.: .* the argument hidden; the shape of x", shown)
    assert "above train.py:4, which runs on import" in shown
    outcome = project.check(None)
    assert outcome.code == 0, outcome.stdout


@pytest.mark.parametrize(
    "code", ["", ZOO.partition("    def load_ranker")[0].replace("8 * 12 * 12", "7"), f"\n    import pandas{TREES}"]
)
def test_with_nothing_ready_check_points_at_the_blank_and_cannot_pass(project, code):
    project.write("nets.py", code)
    assert re.search("FILL IN (the shape of|samples)", init(project))
    outcome = project.check(None)
    assert outcome.code == 2
    line = int(outcome.stderr.split(":")[2])
    assert "<" in (project.folder / "onnx-gate.yaml").read_text().splitlines()[line - 1]


def test_it_overwrites_nothing_and_shows_the_hook_entry_to_add(project):
    names = "onnx-gate.yml", ".pre-commit-config.yaml", ".github/workflows/onnx-gate.yml"
    paths = [project.write(name, "# mine\n") for name in names]
    shown = init(project, "--from", "acme/onnx-export-gate@v1")
    assert [path.read_text() for path in paths] == ["# mine\n"] * 3
    assert not (project.folder / "onnx-gate.yaml").exists()
    assert f"  - repo: https://github.com/acme/onnx-export-gate\n    rev: v{__version__}\n" in shown


def test_in_a_subfolder_the_hook_and_the_workflow_are_valid_and_name_the_config(project, monkeypatch, tmp_path):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "home"))
    project.write("my ml/net.py", (REPOSITORY / "examples/torch/net.py").read_text())
    project.write("my ml/requirements.txt", "torch")
    project.write(".gitattributes", "*.onnx filter=lfs")
    project.git("init", "--initial-branch", "trunk")
    assert "FILL IN" not in init(project, "--from", f"https://me:secret@github.com/acme/gate.git@{SHA}", cwd="my ml")
    (entry,) = read(project, ".pre-commit-config.yaml")["repos"]
    assert entry["repo"] == "https://github.com/acme/gate.git"
    assert entry["hooks"] == [{"id": "onnx-export-gate", "args": ["--config", "my ml/onnx-gate.yaml"]}]
    path = ".github/workflows/onnx-gate.yml"
    workflow = read(project, path)
    assert workflow[True] == {"pull_request": None, "merge_group": None, "push": {"branches": ["trunk"]}}  # `on`
    checkout, _, install, gate, _ = workflow["jobs"]["onnx-gate"]["steps"]
    assert checkout["with"]["lfs"]
    assert (
        install["run"] == "python -m pip install -r 'my ml/requirements.txt'\npython -m pip install torch onnxscript\n"
    )
    assert (gate["uses"], gate["with"]) == (f"acme/gate@{SHA}", {"config": "my ml/onnx-gate.yaml"})
    for command in (
        ["pre-commit", "validate-config", ".pre-commit-config.yaml"],
        ["check-jsonschema", "--builtin-schema", "vendor.github-workflows", path],
        ["check-jsonschema", "--schemafile", REPOSITORY / "gate/config/schema.json", "my ml/onnx-gate.yaml"],
        ["zizmor", "--offline", path],
    ):
        subprocess.run(command, cwd=project.folder, check=True)


def test_the_workflow_installs_the_versions_of_a_lock_file(project):
    project.write("ml/net.py", (REPOSITORY / "examples/torch/net.py").read_text())
    project.write("ml/requirements.txt", "torch")
    project.write("uv.lock", "version = 1")
    project.git("init")
    init(project, cwd="ml")
    install = read(project, ".github/workflows/onnx-gate.yml")["jobs"]["onnx-gate"]["steps"][2]
    assert install["run"].splitlines() == [
        "python -m pip install uv",
        "uv sync --locked",
        "python -m pip --python .venv install torch onnxscript",
    ]


def test_the_gate_is_fetched_from_where_it_was_installed(project, monkeypatch):
    def installed(record):
        distribution = SimpleNamespace(read_text=lambda name: record and json.dumps(record))
        monkeypatch.setattr(origin.metadata, "distribution", lambda name: distribution)
        return origin.installed()

    assert installed(None) is None
    assert installed({"url": "ssh://git@github.com/acme/gate.git", "vcs_info": {"commit_id": SHA}}).slug == "acme/gate"
    for command in (
        ["init"],
        ["commit", "--allow-empty", "-m", "A"],
        ["remote", "add", "origin", "git@github.com:a/b"],
    ):
        project.git(*command)
    clone = {"url": project.folder.as_uri(), "dir_info": {}}
    assert installed(clone).repository == str(project.folder)
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert (installed(clone).slug, installed(clone).revision) == (
        "a/b",
        project.git("rev-parse", "HEAD").stdout.strip(),
    )


def test_with_no_repository_to_name_the_hook_is_a_local_one_that_works_like_the_real_one():
    (entry,) = yaml.safe_load(templates.hook(None, None))
    (real,) = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    assert entry["repo"] == "local"
    assert {key for key, value in entry["hooks"][0].items() if real[key] != value} == {"language"}


@pytest.mark.parametrize(("python", "runner"), [("3.9", "ubuntu-24.04"), ("3.10", "ubuntu-latest")])
def test_the_workflow_runs_on_an_image_that_has_the_projects_python(python, runner):
    workflow = templates.workflow(None, None, branch="main", python=python, install=[], lfs=False)
    assert yaml.safe_load(workflow)["jobs"]["onnx-gate"]["runs-on"] == runner
