import os
import sys

import pytest

from tests.support import Project


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    """Tests see this interpreter first, and nothing of a surrounding commit or workflow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
        for name in list(os.environ):
            if name.startswith(("GITHUB_", "GIT_", "PRE_COMMIT")) or name in (
                "NO_COLOR",
                "FORCE_COLOR",
                "CONDA_PREFIX",
            ):
                patch.delenv(name)
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For a module whose models share one run, and so one import of their framework."""
    return Project(tmp_path_factory.mktemp("project"))
