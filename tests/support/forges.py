"""Stand-ins for GitHub and GitLab, and a proxy that puts faults in front of any forge."""

import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote

import httpx

TOKEN = "made-up-forge-token"
PROJECT = "acme/billing"


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    content: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))


@dataclass
class Answer:
    status: int
    content: bytes = b""
    headers: dict | None = None


def json_answer(status, value, headers=None):
    return Answer(status, json.dumps(value).encode(), {"content-type": "application/json", **(headers or {})})


class Server:
    """Answers on a loopback port with `self.answer(request)`. If that is None, it hangs up."""

    def __enter__(self):
        self.exchanges = []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                content = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.command, self.path, headers, content)
                answer = outer.answer(request)
                outer.exchanges.append((request, answer))
                if answer:
                    self.send_response_only(answer.status)
                    for name, value in {**(answer.headers or {}), "content-length": len(answer.content)}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(answer.content)

            def log_message(self, *_):
                pass

            do_GET = do_POST = do_PUT = do_PATCH = serve

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Proxy(Server):
    """Passes requests on to `target`, unless a test sets `interfere(request, forward)` to decide the answer."""

    def __init__(self, target):
        self.target = target
        self.interfere = None
        self._http = httpx.Client(timeout=60, trust_env=False)

    def answer(self, request):
        def forward():
            response = self._http.request(
                request.method, self.target + request.target, headers=request.headers, content=request.content
            )
            kept = {
                name: response.headers[name]
                for name in ("content-type", "www-authenticate")
                if name in response.headers
            }
            return Answer(response.status_code, response.content, kept)

        return self.interfere(request, forward) if self.interfere else forward()

    def __exit__(self, *_):
        super().__exit__()
        self._http.close()


@dataclass
class Pull:
    number: int
    branch: str
    base: str
    title: str
    body: str
    state: str = "open"


class StandIn(Server):
    """The pull requests of one project. A test of its own holds each subclass to the service's API description."""

    def __init__(self):
        self.pulls = []
        self.branches = {"main"}

    def answer(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return self.error(401)
        route = re.fullmatch(rf"{re.escape(self.route)}(?:/(\d+))?", request.path)
        if not route:
            return self.error(404)
        if request.method == "POST":
            return self._create(*self.read_new(json.loads(request.content)))
        if not route[1]:
            return json_answer(200, [self.show(pull) for pull in self.pulls[::-1] if self.matches(pull, request.query)])
        if int(route[1]) > len(self.pulls):
            return self.error(404)
        pull = self.pulls[int(route[1]) - 1]
        if request.method == self.edit_method:
            fields = json.loads(request.content)
            pull.title, pull.body = fields["title"], fields[self.body_field]
        return json_answer(200, self.show(pull))

    def _create(self, branch, base, title, body):
        if not {branch, base} <= self.branches:
            return self.error(self.no_such_branch)
        if any((pull.branch, pull.base, pull.state) == (branch, base, "open") for pull in self.pulls):
            return self.error(self.duplicate)
        self.pulls.append(Pull(len(self.pulls) + 1, branch, base, title, body))
        return json_answer(201, self.show(self.pulls[-1]))

    def error(self, status):
        return json_answer(status, {"message": f"Refused with {status}"})


class GitHub(StandIn):
    type = "github"
    api_path = ""
    route = f"/repos/{PROJECT}/pulls"
    no_such_branch = duplicate = 422
    edit_method = "PATCH"
    body_field = "body"

    def read_new(self, fields):
        return fields["head"], fields["base"], fields["title"], fields["body"]

    def matches(self, pull, query):
        state = "open" if pull.state == "open" else "closed"
        head = f"acme:{pull.branch}"
        in_state = query.get("state", "open") in (state, "all")
        return in_state and query.get("head", head) == head and query.get("base", pull.base) == pull.base

    def show(self, pull):
        return {
            "number": pull.number,
            "html_url": f"https://github.example.com/{PROJECT}/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2026-01-01T00:00:00Z" if pull.state == "merged" else None,
            "title": pull.title,
            "body": pull.body,
            "head": {"ref": pull.branch},
            "base": {"ref": pull.base},
        }


class GitLab(StandIn):
    type = "gitlab"
    api_path = "/api/v4"
    route = f"/api/v4/projects/{quote(PROJECT, safe='')}/merge_requests"
    no_such_branch = 400
    duplicate = 409
    edit_method = "PUT"
    body_field = "description"

    def read_new(self, fields):
        return fields["source_branch"], fields["target_branch"], fields["title"], fields["description"]

    def matches(self, pull, query):
        shown = self.show(pull)
        in_state = query.get("state", "all") in (shown["state"], "all")
        return in_state and all(
            query.get(name, shown[name]) == shown[name] for name in ("source_branch", "target_branch")
        )

    def show(self, pull):
        return {
            "id": 1000 + pull.number,
            "iid": pull.number,
            "web_url": f"https://gitlab.example.com/{PROJECT}/-/merge_requests/{pull.number}",
            "state": "opened" if pull.state == "open" else pull.state,
            "title": pull.title,
            "description": pull.body,
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "source_project_id": "7",  # text in the description; Shunter only compares the two
            "target_project_id": "7",
        }
