import json
import os
import subprocess
from dataclasses import dataclass

import pytest

from gate.model.result import Report
from gate.report import json_report
from tests.github.standin import PULL_REQUEST, TOKEN, GitHub
from tests.support import GATE


@dataclass
class Published:
    log: str
    summary: str

    def commands(self, level):
        return [line for line in self.log.splitlines() if line.startswith(f"::{level} ")]


@pytest.fixture
def github(request, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with GitHub(getattr(request, "param", "")) as server:
        yield server


@pytest.fixture
def publish(github, project):
    """Runs `onnx-gate publish` as a step of a pull request's job. It must always succeed."""
    project.git("init")

    def publish(report, *flags, event=PULL_REQUEST, summary="", cwd=".", **variables):
        if isinstance(report, Report):
            report = project.write("report.json", json_report.render(report))
        env = {
            "GITHUB_API_URL": github.url,
            "GITHUB_SERVER_URL": "https://github.invalid",
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_SHA": "f" * 40,
            "GITHUB_RUN_ID": "99",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_EVENT_PATH": project.write("event.json", json.dumps(event)),
            "GITHUB_STEP_SUMMARY": project.write("summary.md", summary.encode()),
        }
        done = subprocess.run(
            [GATE, "publish", report, *flags],
            cwd=project.folder / cwd,
            env={**os.environ, **env, **variables},
            capture_output=True,
            encoding="utf-8",
        )
        assert (done.returncode, done.stderr) == (0, "")
        assert TOKEN not in done.stdout
        return Published(done.stdout, env["GITHUB_STEP_SUMMARY"].read_text("utf-8"))

    return publish
