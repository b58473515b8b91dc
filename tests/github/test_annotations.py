import subprocess

import pytest

from gate.github import annotations
from gate.model.result import Report
from tests.report import reports
from tests.support import GATE


def render(*models, folder="."):
    return annotations.render(Report(models, folder=folder), "/repository", ".")


def test_an_op_is_marked_from_the_repositorys_root_with_everything_escaped():
    (line,) = render(reports.model("m", reports.op(nodes=(), file="a,b.py", reason="100% differ")), folder="ml")
    assert line.startswith("::error file=ml/a%2Cb.py,line=14,title=aten%3A%3Aadd::model: m%0A")
    assert "100%25 differ" in line
    assert line.endswith("%0Anext: Write this op another way.")


def test_each_model_gets_one_before_any_gets_two_and_lines_come_first():
    unplaced = reports.model("unplaced", reports.op(file=None))
    lines = render(unplaced, *reports.many_ops(30).models)
    assert len(lines) == 9
    assert "file=small.py" in lines[1]
    assert all("file=" in line for line in lines)


def test_models_that_fail_on_one_line_share_its_annotation():
    (line,) = render(*(reports.model(name, reports.op()) for name in ("a", "b")))
    assert "::model: a, b%0A" in line


def test_a_long_message_stays_within_the_limit():
    (line,) = render(reports.model("m", reports.op(reason="\U0001f600" * 10_000)))
    assert len(line.split("::")[2].encode("utf-16-le")) / 2 <= 4096


def test_an_exception_is_marked_on_the_line_that_raised_it(project, publish):
    project.write("ml/net.py", "def load():\n    raise KeyError('weights')\n\ndef build():\n    return load()\n")
    project.write("ml/onnx-gate.yaml", {"models": {"m": {"source": "net.py:build"}}})
    project.check(None, "--config", "ml/onnx-gate.yaml")
    (line,) = publish(project.folder.with_name("project-report.json")).commands("error")
    assert line.startswith("::error file=ml/net.py,line=2,")


@pytest.mark.parametrize(("cwd", "flags"), [("ml", []), ("ml/sub", []), (".", ["--config", "ml/onnx-gate.yaml"])])
def test_a_config_error_is_marked_on_its_line(project, publish, cwd, flags):
    project.write("ml/sub/.keep", "")
    project.write("ml/onnx-gate.yaml", "models:\n  m:\n    source: a.onnx\n    sede: 1\n")
    assert project.check(None, *flags, cwd=cwd).code == 2
    (line,) = publish(project.folder.with_name("project-report.json"), cwd=cwd).commands("error")
    assert line.startswith("::error file=ml/onnx-gate.yaml,line=4,")


@pytest.mark.parametrize("text", ["", "[]", '{"schema": 1, "models": [{"name": 5, "status": "pass"}]}'])
def test_what_is_not_a_report_is_refused(project, text):
    done = subprocess.run([GATE, "publish", project.write("r.json", text)], capture_output=True, text=True)
    assert done.returncode == 2
    assert "is not a report" in done.stderr
