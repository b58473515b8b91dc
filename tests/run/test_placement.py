import pytest

from gate.run.placement import repository_root


@pytest.mark.parametrize(("workspace", "root"), [("job", "job"), ("jo", "job/models"), (None, "job/models")])
def test_without_git_the_root_is_the_workspace_that_holds_the_config(tmp_path, monkeypatch, workspace, root):
    if workspace:
        monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path / workspace))
    assert repository_root(str(tmp_path / "job" / "models")) == str(tmp_path / root)
