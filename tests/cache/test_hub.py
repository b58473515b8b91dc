"""The real client of the Hugging Face hub, against a hub on loopback."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.cache.cases import Case, cached, configure, told

COMMITS = {"2": "2" * 40, "3": "3" * 40}  # by the content of the one file
LOAD = (
    "from huggingface_hub import hf_hub_download\nk = open(hf_hub_download('team/net', 'k.txt', revision={!r})).read()"
)
CASES = {"pinned": Case(LOAD.format(COMMITS["2"])), "following": Case(LOAD.format("main"))}


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if self.server.is_private and self.headers["Authorization"] != "Bearer from-the-file":
            return self.answer(401)
        if self.server.is_renamed and self.path.startswith("/team/net/"):
            return self.answer(307, Location=self.path.replace("/team/net/", "/team/renamed/"))
        revision = self.path.split("/")[-2]
        content = self.server.on_main if revision == "main" else revision[0]
        self.send_response(200 if "/resolve/" in self.path else 404)
        self.send_header("X-Repo-Commit", COMMITS.get(content, ""))
        self.send_header("ETag", hashlib.sha1(content.encode()).hexdigest())
        self.send_header("Content-Length", "1")
        self.end_headers()
        return content

    def answer(self, status, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        return ""

    def do_GET(self):
        self.wfile.write(self.do_HEAD().encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.on_main = "2"
        server.is_private = server.is_renamed = False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def check(project, hub, tmp_path):
    models = configure(project, CASES)
    env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hf"), "no_proxy": "*"}
    return lambda ci: project.check(models, "-v", "--jobs=1", env={**env, "CI": ci})


def test_a_fresh_runner_recalls_the_verdicts_and_downloads_nothing(check, tmp_path):
    cold = check("true")
    assert cold.code == 0, cold.stdout
    shutil.rmtree(tmp_path / "hf")
    fresh = check("true")
    assert cached(fresh) == set(CASES), cold.stderr + fresh.stderr
    assert [model["notes"] for model in fresh.report["models"]] == [[], []]
    assert not (tmp_path / "hf").exists()


def test_a_branch_that_has_moved_runs_again_in_ci_and_gets_a_note_in_a_hook(check, hub):
    check("")
    hub.on_main = "3"
    hook = check("")
    assert cached(hook) == set(CASES)
    assert "branch main may have moved" in hook["following"]["notes"][0]
    assert hook["pinned"]["notes"] == []
    job = check("true")
    assert (cached(job), job["following"]["status"]) == ({"pinned"}, "fail")
    assert "the branch main of team/net has moved" in told(job, "following")


@pytest.mark.parametrize("change", ["is_private", "is_renamed"])
def test_the_branch_of_a_private_or_renamed_repository_is_followed_too(check, hub, tmp_path, change):
    check("")
    (tmp_path / "hf/token").write_text("from-the-file")
    setattr(hub, change, True)
    hub.on_main = "3"
    job = check("true")
    assert job["following"]["status"] == "fail"
    assert "the branch main of team/net has moved" in told(job, "following")


def test_a_download_that_was_edited_runs_again(check, tmp_path):
    check("")
    (path,) = tmp_path.glob("hf/hub/*/snapshots/*/k.txt")
    path.resolve().chmod(0o644)
    path.write_text("3")
    assert not cached(check(""))
