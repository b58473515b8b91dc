"""The part of GitHub's API that the gate uses, on loopback, with the paging and refusals of the real one."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

ACTIONS, TOKEN, HEAD = "github-actions[bot]", "not-a-real-token", "1a2b3c4d5e" * 4
PULL_REQUEST = {
    "number": 7,
    "pull_request": {"number": 7, "head": {"sha": HEAD}, "base": {"sha": "b" * 40, "ref": "main"}},
}


class GitHub(ThreadingHTTPServer):
    def __init__(self, prefix=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin, self.prefix = f"http://127.0.0.1:{self.server_port}", prefix
        self.url = self.pages_url = self.origin + prefix
        self.comments, self.pulls, self.requests = [], [], []
        self.login, self.read_only = ACTIONS, False
        self.scripted = []  # (method, status, headers): each answers one request. Status 0 hangs up.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, body, login=ACTIONS):
        number = max((comment["id"] for comment in self.comments), default=0) + 1
        self.comments.append({"id": number, "body": body, "user": {"login": login}})
        return self.comments[-1]

    @property
    def writes(self):
        return [method for method, path in self.requests if method != "GET" and "graphql" not in path]

    def answer(self, method, path, query, body):
        if path == self.prefix.removesuffix("/v3") + "/graphql":
            return 200, {"data": {"viewer": {"login": self.login}}}, {}
        path = path[len(self.prefix) :] if path.startswith(self.prefix) else ""
        if (path == "/user" and self.login.endswith("[bot]")) or (method != "GET" and self.read_only):
            return 403, {"message": "Resource not accessible by integration"}, {"x-ratelimit-remaining": "999"}
        if len(body.get("body", "")) > 65_536:
            return 422, {"message": "Body is too long"}, {}
        if path == "/user":
            return 200, {"login": self.login}, {}
        if path == "/repos/o/r/pulls":
            return 200, [pull for pull in self.pulls if pull["head"]["label"] == query["head"][0]], {}
        if path in ("/repos/o/r/issues/7/comments", "/repositories/1/issues/7/comments"):
            if method == "POST":
                return 201, self.add(body["body"], self.login), {}
            size, page = min(100, int(query.get("per_page", [30])[0])), int(query.get("page", [1])[0])
            following = f"{self.pages_url}/repositories/1/issues/7/comments?per_page={size}&page={page + 1}"
            link = {"Link": f'<{self.url}/first>; rel="first", <{following}>; rel="next"'}
            return 200, self.comments[(page - 1) * size :][:size], link if page * size < len(self.comments) else {}
        match = re.fullmatch(r"/repos/o/r/issues/comments/(\d+)", path)
        for comment in (comment for comment in self.comments if match and comment["id"] == int(match[1])):
            self.comments.remove(comment) if method == "DELETE" else comment.update(body)
            return 200, comment, {}
        return 404, {"message": "Not Found"}, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        github, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        github.requests.append((self.command, url.path))
        if github.scripted and github.scripted[0][0] == self.command:
            _, status, headers = github.scripted.pop(0)
            data = {"message": "scripted"}
        elif self.headers["authorization"] != f"Bearer {TOKEN}":
            status, data, headers = 401, {"message": "Bad credentials"}, {}
        else:
            status, data, headers = github.answer(self.command, url.path, parse_qs(url.query), body)
        if status:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(data).encode())

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
