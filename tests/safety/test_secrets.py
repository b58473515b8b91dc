"""No report, annotation, log or cache entry holds a secret or the user's sample data."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import GATE, Project, failed_ops, messages, mlp, model

REPORTS = ["--markdown", "reports/r.md", "--junit", "reports/r.xml", "--html", "reports/r.html"]
CODE = """
    import argparse, os, subprocess, sys, warnings
    import onnx

    KEY = os.environ["SERVICE_API_KEY"]

    def raises():
        raise ValueError(KEY)

    def is_cut_short():
        raise ValueError("x" * 435 + KEY + "y" * 900)

    def calls():
        subprocess.run([sys.executable, "-c", "exit(3)", KEY], check=True)

    def parses():
        argparse.ArgumentParser().parse_args(["--bad", KEY])

    def prints():
        print(KEY, repr(KEY))
        warnings.warn(KEY)
        return onnx.load("a.onnx")

    def exits():
        sys.exit(KEY)

    def names_everything():
        built = onnx.load("a.onnx")
        built.doc_string = built.graph.name = built.graph.node[1].name = KEY
        built.graph.output[0].name = built.graph.node[-1].output[0] = "out " + KEY
        built.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n " + KEY
        onnx.helper.set_model_props(built, {KEY: "v", "k": KEY, "long": "z" * 185 + KEY})
        return built

    def breaks(built):
        built.graph.node[1].op_type = "Tanh"
        return built

    def adds_an_unknown_op(built):
        built.graph.node[1].op_type = KEY
        return built

    if __name__ == "__main__":
        globals()[sys.argv[1]]()
"""
SOURCES = ("raises", "is_cut_short", "calls", "parses", "exits", "names_everything")
MODELS = {
    **{name: {"source": f"code_.py:{name}"} for name in SOURCES},
    **{f"{name}-command": {"command": f"python code_.py {name}"} for name in ("calls", "parses", "exits")},
    "make": {"command": "make"},
    "prints": {"source": "code_.py:prints", "exported": "b.onnx"},
    "samples": {"source": "a.onnx", "samples": "code_.py:raises"},
    "step": {"source": "code_.py:names_everything", "steps": [{"call": "code_.py:breaks"}]},
    "unknown": {"source": "a.onnx", "steps": [{"call": "code_.py:adds_an_unknown_op"}]},
}


def published(project, models, *flags, **variables):
    """The outcome of a check, and all that it and `publish` have printed, reported and cached."""
    outcome = project.check(models, "-v", *REPORTS, *flags, env={"CI": "true", **variables})
    project.write("reports/r.json", outcome.report)
    env = {**os.environ, "GITHUB_STEP_SUMMARY": str(project.folder / "reports/summary.md")}
    annotations = subprocess.check_output([GATE, "publish", "reports/r.json"], cwd=project.folder, env=env)
    files = [path for name in ("reports", ".onnx-gate-cache") for path in (project.folder / name).rglob("*")]
    stored = b"".join(path.read_bytes() for path in files if path.is_file())
    return outcome, (outcome.stdout + outcome.stderr).encode() + annotations + stored


@settings(max_examples=3, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.text("abcXYZ0189/+=-_\\'\"%&<", min_size=2, max_size=12))
def test_a_secret_in_any_text_of_the_users_is_published_nowhere(tmp_path_factory, middle):
    start, end = "Qv7Lm2Xr9Tb4Zw", "Hk3Jd8Np5Gs6Yc"
    project = Project(tmp_path_factory.mktemp("secret") / "project")
    project.write("a.onnx", mlp())
    project.write("b.onnx", mlp("Tanh"))
    project.write("code_.py", CODE)
    project.write("Makefile", b"all:\n\tfalse $(SERVICE_API_KEY)\n")
    outcome, everything = published(project, MODELS, SERVICE_API_KEY=start + middle + end)
    assert [name for name in MODELS if outcome[name]["status"] != "fail"] == ["names_everything"]
    assert messages(outcome["raises"]).startswith("code_.py:raises: ValueError: ***")
    assert (everything.count(start[:12].encode()), everything.count(end.encode())) == (0, 0)


def test_the_password_of_an_address_in_a_files_metadata_is_hidden(project):
    built = mlp()
    onnx.helper.set_model_props(built, {"run": "https://ci:hunter2pw@mlflow.example.org/runs/7"})
    project.write("saved", built)
    project.write("net.py", "import onnx\ndef build():\n    return onnx.load('saved', format='protobuf')")
    outcome, everything = published(project, {"net": {"source": "net.py:build", "steps": ["optimize"]}})
    assert outcome.model["file"]["metadata"] == {"run": "https://ci:***@mlflow.example.org/runs/7"}
    assert b"hunter2pw" not in everything


def test_a_secret_that_only_a_dotenv_file_holds_is_hidden(project):
    project.write(".env", 'export WANDB_API_KEY="0a1b2c3d4e5f6g7h"\n')
    project.write("export.py", "import dotenv, os\ndotenv.load_dotenv()\nexit(os.environ['WANDB_API_KEY'])")
    outcome, everything = published(project, {"net": {"command": "python export.py"}})
    assert messages(outcome.model).endswith("***")
    assert b"0a1b2c3d4e5f6g7h" not in everything


ROW = [73519.25, 42, 0.8125, 1987, 3, 6, 7, 8]
TEXT = ["Write to jane.doe@corp.example about it", "Rosalind Okonkwo"]


def test_no_value_of_a_sample_is_reported_or_cached(project):
    project.write("a.onnx", mlp())
    project.write("b.onnx", mlp("Tanh"))
    project.write("same.onnx", model("g (string[n] t) => (string[n] y) { y = Identity(t) }"))
    project.write("twice.onnx", model("g (string[n] t) => (string[n] y) { y = StringConcat(t, t) }", opset=20))
    project.write("parse.onnx", model("g (string[n] t) => (float[n] y) { y = Cast<to=1>(t) }"))
    code = """
        def rows(got, want, sample):
            print(sample)
            raise ValueError(f"cannot take {next(iter(sample.values())).tolist()}")
    """
    project.write("score.py", code)
    np.savez(project.folder / "rows.npz", x=np.float32([ROW]))
    np.savez(project.folder / "text.npz", t=np.array(TEXT))
    raising = {"tolerance": {"metrics": [{"call": "score.py:rows", "min": 1}]}}
    models = {
        "wrong": {"source": "a.onnx", "exported": "b.onnx", "samples": "rows.npz"},
        "numbers": {"source": "a.onnx", "samples": "rows.npz", **raising},
        "text": {"source": "same.onnx", "samples": "text.npz", **raising},
        "labels": {"source": "same.onnx", "exported": "twice.onnx", "samples": "text.npz"},
    }
    outcome, everything = published(project, models)
    assert {each["status"] for each in outcome.report["models"]} == {"fail"}
    assert "ValueError: cannot take" in messages(outcome["numbers"])
    private = [b"73519", b"0.8125", b"42.0, ", b"jane.doe", b"Write to", b"Okonkwo", np.float32(ROW).tobytes()]
    assert [each for each in private if each in everything] == []
    kept = project.check(None, "--out", "out")
    assert np.load(project.folder / "out/wrong/witness.npz")["x"].tolist() == [ROW]
    assert (project.folder / failed_ops(kept["wrong"])[0]["repro"] / "model.onnx").exists()
    assert not list((project.folder / ".onnx-gate-cache").rglob("*.npz"))


@pytest.mark.parametrize("option", ["--index-url", "--extra-index-url"])
def test_the_password_of_an_index_does_not_reach_the_console(project, tmp_path, option):
    project.write("a.onnx", mlp())
    requirements = [f"{option} https://me:hunter2pw@127.0.0.1:1/simple", "--no-index", "no-such-package"]
    runtimes = [{"name": "onnxruntime", "environment": "private"}]
    config = {"environments": {"private": {"requirements": requirements}}}
    project.write("onnx-gate.yaml", config | {"models": {"net": {"source": "a.onnx", "runtimes": runtimes}}})
    outcome, everything = published(project, None, ONNX_GATE_ENVIRONMENTS=str(tmp_path / "environments"))
    assert (outcome.code, "me:***@" in outcome.stderr, b"hunter2pw" in everything) == (2, True, False)
