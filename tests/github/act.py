"""The real action.yml under act, with local stand-ins for the API and for the actions that it uses."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass

import yaml

from tests.github.standin import PULL_REQUEST, TOKEN
from tests.support import REPOSITORY, Project
from tests.tools import need, release

EVENTS = {"pull_request": PULL_REQUEST, "push": {"ref": "refs/heads/main"}}
# As on GitHub, an entry is found only under the literal path that it was saved with.
RESTORE = """
newest=$(ls -dt "$STORE/$PREFIX"*".$(echo "$FOLDER" | cksum | tr -d ' ')" 2>/dev/null | head -1) || true
if [ -n "$newest" ]; then mkdir -p "$FOLDER" && cp -a "$newest/." "$FOLDER"; fi
"""
SAVE = """
entry="$STORE/$KEY.$(echo "$FOLDER" | cksum | tr -d ' ')"
cp -a "$FOLDER" "$entry" && touch "$entry"
"""
SPARE = f'[ "$UPDATE" = false ] && echo "python-path={sys.executable}" >> "$GITHUB_OUTPUT"'


@dataclass
class Run:
    code: int
    log: str
    comments: list
    writes: list


def standin(script, outputs=(), **variables):
    """A composite action of one script, which gets the named inputs as variables."""
    env = {name: f"${{{{ inputs.{given} }}}}" for name, given in variables.items()}
    return {
        "inputs": {given: {} for given in variables.values()},
        "outputs": {name: {"value": f"${{{{ steps.only.outputs.{name} }}}}"} for name in outputs},
        "runs": {"using": "composite", "steps": [{"id": "only", "shell": "bash", "env": env, "run": script}]},
    }


class Act:
    def __init__(self, folder):
        self.program, self.unshare = need("act"), need("unshare")
        self.home = Project(folder)
        self.action = release(folder / "action")
        self.home.write("cache/restore/action.yml", standin(RESTORE, FOLDER="path", PREFIX="restore-keys"))
        self.home.write("cache/save/action.yml", standin(SAVE, FOLDER="path", KEY="key"))
        self.home.write("setup-python/action.yml", standin(SPARE, ["python-path"], UPDATE="update-environment"))
        self.store = folder / "store"
        self.store.mkdir()
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder / "wheels"]
        subprocess.run([*download, self.action, "hatchling"], check=True)

    def run(self, project, steps, trigger="pull_request", payload=None):
        job = {"runs-on": "ubuntu-latest", "steps": [{"uses": "actions/checkout@v7"}, *steps]}
        workflow = self.home.write("workflow.yml", yaml.safe_dump({"on": trigger, "jobs": {"gate": job}}))
        event = self.home.write("event.json", payload or EVENTS[trigger])
        state = project.folder.with_name(f"{project.folder.name}-github.json")
        nested = set(re.findall(r"uses: actions/([\w-]+)\S*@(\w+)", (self.action / "action.yml").read_text()))
        local = [f"actions/{name}@{sha}={self.home.folder / name}" for name, sha in nested]
        variables = {
            "GITHUB_API_URL": "{api}",
            "GITHUB_REPOSITORY": "o/r",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": self.home.folder / "wheels",
            "PIP_CONFIG_FILE": os.devnull,
            "STORE": self.store,
            "RUNNER_TEMP": tempfile.mkdtemp(dir=self.home.folder),  # on a self-hosted runner it varies
        }
        command = [
            *(self.program, trigger, "-C", project.folder, "-W", workflow, "-e", event),
            *("-P", "ubuntu-latest=-self-hosted", "--action-offline-mode", "--no-cache-server"),
            *("--container-daemon-socket", "-", "-s", f"GITHUB_TOKEN={TOKEN}"),
            *(f"--local-repository={each}" for each in (f"org/onnx-export-gate@v1={self.action}", *local)),
            *(f"--env={name}={value}" for name, value in variables.items()),
        ]
        done = subprocess.run(
            [self.unshare, "-rn", sys.executable, "-m", "tests.github.sealed", state, *command],
            cwd=REPOSITORY,
            env={
                "PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin",
                "HOME": self.home.folder,
                "ACT_DISABLE_VERSION_CHECK": "1",
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )
        assert state.exists(), done.stdout
        return Run(done.returncode, done.stdout, **json.loads(state.read_text()))
