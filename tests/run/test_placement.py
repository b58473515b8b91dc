import pytest

from gate.model.plan import Export, Model, Plan, Step
from gate.run.placement import Placer, repository_root


@pytest.mark.parametrize(("workspace", "root"), [("job", "job"), ("jo", "job/models"), (None, "job/models")])
def test_without_git_the_root_is_the_workspace_that_holds_the_config(tmp_path, monkeypatch, workspace, root):
    if workspace:
        monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path / workspace))
    assert repository_root(str(tmp_path / "job" / "models")) == str(tmp_path / root)


@pytest.mark.parametrize(
    ("model", "preload"),
    [
        (Model("a", "a.onnx", steps=(Step("call", "call", call="code.py:convert"),)), ("onnx",)),
        (Model("a", "a.onnx", export=Export(call="code.py:convert")), ("onnx",)),
        (Model("a", "a.onnx", samples="code.py:samples"), ()),
        (Model("a", "a-symbol.json"), (".sources.mx.source",)),
    ],
)
def test_what_the_worker_itself_needs_is_imported_before_forking(project, model, preload):
    project.write("code.py", "")
    placement = Placer(Plan(str(project.folder), (model,))).place(model)
    assert placement.needs["source"].preload == (".source_service", *preload)
