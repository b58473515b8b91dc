from xml.etree import ElementTree

from gate.model.result import Finding, Report
from gate.report import junit
from tests.report import reports
from tests.support import mlp


def counts(element):
    return [int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_a_real_run_writes_every_format(project):
    project.write("a.onnx", mlp())
    project.write("b.onnx", mlp("Tanh"))
    models = {"good": {"source": "a.onnx"}, "bad": {"source": "a.onnx", "exported": "b.onnx"}}
    assert project.check(models, "--junit", "r.xml", "--html", "r.html", "--markdown", "r.md").code == 1
    good, bad = ElementTree.parse(project.folder / "r.xml").getroot()
    assert (counts(good), counts(bad)) == ([5, 0, 0, 0], [5, 2, 0, 0])
    assert "Tanh active" in [case.get("name") for case in bad if case.find("failure") is not None][1]
    assert all("Tanh active" in (project.folder / name).read_text("utf-8") for name in ("r.html", "r.md"))


def test_a_failed_op_has_its_place_from_the_repositorys_root_and_the_next_step():
    case = ElementTree.fromstring(junit.render(reports.failing(folder="ml")))[1][1]
    assert (case.get("classname"), case.get("file"), case.get("line")) == ("classifier", "ml/models/net.py", "14")
    assert "next: Write this op another way." in case.find("failure").text


def test_what_was_not_shown_right_is_never_a_passed_case():
    ops = reports.op(status="known"), reports.op(status="unchecked", reason="no match")
    broken = reports.model("broken", status="error", findings=(Finding("environment", "no torch"),))
    root = ElementTree.fromstring(junit.render(Report((reports.model("m", *ops), broken), (Finding("x", "why"),))))
    assert counts(root) == [5, 0, 2, 2]
    assert len({case.get("name") for case in root[1]}) == 3
