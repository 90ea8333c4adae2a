"""Every route of the API and the dashboard, tried on one tenant's things with another tenant's tokens.

The routes, their parameters and their bodies come from the application. A new route needs nothing here, unless it has
a new kind of path parameter (a line in `path_values`) or a new required field (a line in `REQUIRED`).
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import product

import pytest

from shunter import AsyncClient, Settings
from shunter.client.filters import Filters
from shunter.http.app import create_app
from tests.support.agents import ECHO, HANG, agent, fails
from tests.support.api import caller, serve
from tests.support.fleet import Fleet
from tests.support.receiver import SECRET as SIGNING_SECRET
from tests.support.receiver import Receiver
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo
from tests.support.trackers import tracker_data
from tests.support.waiting import until

SECRET = "hush"
"""In the owner's name, and in all that its jobs say."""
OWNER = f"{SECRET}-tenant"
REPO = f"{SECRET}-repo"
TOKENS = {
    "owner": {"role": "operator", "tenant": OWNER},
    "producer": {"role": "producer", "tenant": "second"},
    "operator": {"role": "operator", "tenant": "second"},
    "bystander": {"role": "operator", "tenant": "third"},
    "admin": {"role": "operator"},
}

REQUIRED = {
    "prompt": "task",
    "query": "the same search",
    "prd_text": "# Plan",
    "line": "@ba go on from $pm",
    "tracker": tracker_data(),
    "jobs": ["task"],
}
"""A value for each field or parameter that some route requires."""
ALWAYS_SENT = {"confirm": True, "every": 3600}
"""Sent to each route that takes them, since it would otherwise refuse before it could do harm."""


def path_values(world):
    """What to put for a path's parameter, by the parameter and the segment before it."""
    return {
        "jobs/{id}": [*world.job_ids, world.job_ids[0][:8]],
        "batches/{id}": [world.batch_id, world.batch_id[:8]],
        "builds/{id}": [world.build_id, world.build_id[:8]],
        "artifacts/{path}": ["out.txt"],
        "schedules/{name}": ["deps", "given", f"{OWNER}:deps"],
        "backends/{name}": ["echo", "spent"],
        "download/{part}": ["job.json"],
        "static/{name}": ["dashboard.css"],
    }


def optional_values(world):
    """Each is tried by itself, on every route that takes it."""
    return [
        ("ids", world.job_ids),
        ("after", world.job_ids[:1]),
        ("batch", world.batch_id),
        ("text", world.job_ids[0]),
        ("tenant", OWNER),
        ("repo", REPO),
        ("repo", "common"),
        ("all", True),
        ("state", "cancelled"),
        ("tag", ["nightly"]),
        ("by", ["tag"]),
        ("schedule", "deps"),
        ("idempotency_key", "the-key"),
    ]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    required: tuple = ()
    optional: tuple = ()
    in_body: frozenset = frozenset()
    is_page: bool = False

    def __str__(self):
        return f"{self.method} {self.path}"


def routes_of(app):
    routes = []
    for path, operations in app.openapi()["paths"].items():
        for method, operation in operations.items():
            query = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
            content = operation.get("requestBody", {}).get("content", {"application/json": {"schema": {}}})
            body = content["application/json"]["schema"]
            assert "$ref" not in body, f"The walk cannot read the body of {method} {path}"
            required = (*(each["name"] for each in query if each["required"]), *body.get("required", ()))
            optional = (*(each["name"] for each in query), *body.get("properties", ()))
            routes.append(Route(method.upper(), path, required, optional, frozenset(body.get("properties", ()))))
    for page in app.routes:  # those of the API stand here only as their routers, which have no methods
        for method in sorted(getattr(page, "methods", set()) - {"HEAD"}):
            fields = () if "{" in page.path else ("ids", *Filters.__annotations__)
            routes.append(Route(method, page.path_format, optional=fields, is_page=True))
    return routes


ROUTES = routes_of(create_app(AsyncClient(settings=Settings.model_validate({}))))
READS = [route for route in ROUTES if route.method == "GET" and "{" not in route.path and not route.is_page]


@dataclass
class World:
    fleet: Fleet
    callers: dict
    job_ids: list = field(default_factory=list)
    batch_id: str = ""
    build_id: str = ""
    bystander_saw: list = field(default_factory=list)

    @property
    def ids(self):
        return [*self.job_ids, self.batch_id, self.build_id]

    def submit(self, path="/v1/jobs", **body):
        response = self.callers["owner"].post(path, json={"tags": ["nightly", f"{SECRET}-tag"], **body})
        assert response.is_success, response.text
        return response.json()

    def add_job(self, until_it_is, **options):
        job = self.fleet.client.get(self.submit(prompt=f"{SECRET} prompt", **options)["id"])
        self.job_ids.append(self.fleet.await_job(job, until_it_is, 60).id)

    def bystanders_view(self):
        return {route.path: self.callers["bystander"].get(route.path).text for route in READS}

    def owners_things(self):
        """All that the second tenant must leave as it is."""
        client = self.fleet.client
        schedules = [client.get_schedule(name) for name in ("given", f"{OWNER}:deps")]
        backends = [(backend.name, backend.state) for backend in client.backends()]
        ids = client.ids(tenant=OWNER)
        jobs = [client.summary(job_id) for job_id in self.job_ids]
        return ids, jobs, client.batch(self.batch_id), client.batch(self.build_id), schedules, backends


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    with RedisServer() as redis, Fleet(folder / "fleet", redis) as fleet, Receiver(500) as receiver:
        backends = {
            "echo": agent(ECHO),
            "writes": agent(f"echo {SECRET} > out.txt; {ECHO}"),
            "refuses": agent(fails(f"{SECRET}: Output blocked by content filtering policy")),
            "spent": agent(fails(f"{SECRET}: You have hit your usage limit. Try again in 3 hours.")),
            "hangs": agent(f"echo {SECRET}; {HANG}"),
        }
        repo = {"url": str(make_repo(folder / "repo", {"a.txt": "a"}))}
        fleet.start(
            backends=backends,
            chain=["echo"],
            retry={"attempts": 1},
            repos={REPO: repo, "common": repo},
            webhooks={"allowed_hosts": [receiver.host], "secret": SIGNING_SECRET, "attempts": 1},
            tenants={OWNER: {"weight": 2}, "second": {"repos": ["common"]}, "third": {"repos": []}},
            tokens={name: {"token": f"made-up-{name}", **token} for name, token in TOKENS.items()},
        )
        server = serve(fleet)
        world = World(fleet, {name: caller(server, f"made-up-{name}") for name in TOKENS})
        _fill(world, receiver)
        yield world
        for http in world.callers.values():
            http.close()


def _fill(world, receiver):
    """Gives the owner something for every route to act on."""
    client = world.fleet.client
    before = world.bystanders_view()
    world.add_job("succeeded", chain=["writes"], repo=REPO, artifacts=["out.txt"], idempotency_key="the-key")
    world.add_job("failed", chain=["refuses"])
    world.add_job(lambda job: job.webhook.state == "failed", webhook=receiver.url)
    world.add_job("waiting", approval="start")
    world.add_job("waiting", delay=3600)
    client.cancel(world.job_ids[-1])
    [[planned]] = world.submit("/v1/team", line=f"@pm {SECRET} plan")["stages"]
    world.batch_id = planned["batch"]
    world.job_ids.append(client.wait(planned["id"], 60).id)
    world.job_ids.append(world.submit("/v1/searches", query=REQUIRED["query"], queue="unserved")["id"])
    world.build_id = world.submit("/v1/builds", tracker=REQUIRED["tracker"], repo="common", delay=3600)["id"]
    world.callers["owner"].put("/v1/schedules/deps", json={"prompt": SECRET, "every": 3600}).raise_for_status()
    client.schedule("given", SECRET, every=3600, tenant=OWNER)
    until(lambda: not client.workers()[0].running, 60)
    world.bystander_saw = [before, world.bystanders_view()]

    # These two show in a backend's state and load, which every tenant may see.
    world.add_job(lambda job: job.attempts and job.state == "waiting", chain=["spent"])
    world.add_job("running", chain=["hangs"])
    nobodys = client.submit(f"{SECRET} prompt of no tenant", delay=3600)
    world.job_ids.append(nobodys.id)


def tries(route, world):
    """Each way of calling the route, as a path and fields."""
    parameters = re.findall(r"[^/]+/\{[^}]+\}", route.path)
    known = path_values(world)
    unknown = [name for name in parameters if name not in known]
    unknown += [name for name in route.required if name not in REQUIRED]
    assert route.path.count("{") == len(parameters), f"The walk cannot read the path of {route}"
    assert not unknown, f"The walk does not know what to give {route} for {unknown}"

    usual = {name: REQUIRED[name] for name in route.required}
    usual |= {name: value for name, value in ALWAYS_SENT.items() if name in route.optional}
    paths = []
    for values in product(*(known[name] for name in parameters)):
        paths.append(re.sub(r"\{[^}]+\}", "{}", route.path).format(*values))
    yield from ((path, usual) for path in paths)
    for name, value in optional_values(world):
        if name in route.optional:
            yield paths[0], {**usual, name: value}


@cache
def csrf_of(http):
    return re.search('name="csrf" value="(.*?)"', http.get("/login", follow_redirects=True).text)[1]


def send(http, route, path, fields):
    """The answer's status, and all of its text that could carry something."""
    http.cookies.delete("shunter_notice")
    if route.is_page:
        form = {name: " ".join(value) if isinstance(value, list) else value for name, value in fields.items()}
        if route.method == "GET":
            response = http.get(path, params=form)
        else:
            response = http.post(path, data={**form, "csrf": csrf_of(http), "as_of": datetime.now(UTC).isoformat()})
    else:
        body = {name: value for name, value in fields.items() if name in route.in_body}
        query = {name: value for name, value in fields.items() if name not in body}
        response = http.request(route.method, path, params=query, json=body or None)
    headers = [response.headers.get("location", ""), *response.headers.get_list("set-cookie")]
    return response.status_code, re.sub(r"as of \S+", "", "\n".join([response.text, *headers]))


def leaks(world, path, fields, answer):
    """What the answer holds of the owner's, other than what the request itself said."""
    said = f"{path} {fields}"
    for echoed in (OWNER, REPO):
        if echoed in said:
            answer = answer.replace(echoed, "")
    starts = [whole_id[:8] for whole_id in world.ids]
    found = [secret for secret in (SECRET, *starts) if secret in answer and (secret == SECRET or secret not in said)]
    return found + [whole_id for whole_id in world.ids if whole_id in answer and whole_id not in said]


def swapping_ids(world, value, *, back=False):
    """The same with ids that were never stored, which differ from the real ones in their first eight digits."""
    if isinstance(value, dict):
        return {name: swapping_ids(world, each) for name, each in value.items()}
    if isinstance(value, list):
        return [swapping_ids(world, each) for each in value]
    if isinstance(value, str):
        for number, whole_id in enumerate(world.ids):
            real, made_up = whole_id[:8], f"abcdef{number:02}"
            value = value.replace(made_up, real) if back else value.replace(real, made_up)
    return value


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_a_route_neither_shows_nor_changes_what_is_another_tenants(world, route):
    before = world.owners_things()
    roles = ["operator"] if route.is_page else ["producer", "operator"]
    for role, (path, fields) in product(roles, tries(route, world)):
        what = f"{route.method} {path} with {fields}, by the {role}"
        status, answer = send(world.callers[role], route, path, fields)
        assert status < 500, what
        assert not leaks(world, path, fields, answer), f"{what} gave {answer[:2000]}"

        of_nothing = (swapping_ids(world, path), swapping_ids(world, fields))
        if of_nothing != (path, fields):
            usual_status, usual_answer = send(world.callers[role], route, *of_nothing)
            assert status == usual_status, what
            if status >= 400 or not route.is_page:  # a whole page also shows the tenant's own jobs, which move on
                assert answer == swapping_ids(world, usual_answer, back=True), what
    assert world.owners_things() == before


def test_no_list_or_figure_of_a_tenant_moves_when_another_works(world):
    before, after = world.bystander_saw
    assert after == before


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/workers", "/v1/backends", "/v1/errors", "/v1/schedules", "/"])
def test_the_walk_would_notice_a_token_that_sees_everything(world, path):
    assert leaks(world, path, {}, world.callers["admin"].get(path).text)


@pytest.mark.parametrize("route", [route for route in ROUTES if route.method == "GET" and "{" in route.path], ids=str)
def test_the_owner_finds_what_the_walk_asks_for(world, route):
    path, fields = next(tries(route, world))
    assert send(world.callers["owner"], route, path, fields)[0] == 200


@pytest.mark.parametrize(
    "route", [Route("GET", "/v1/invoices/{id}"), Route("POST", "/v1/invoices", required=("amount",))], ids=str
)
def test_the_walk_fails_for_a_route_that_it_cannot_try(world, route):
    with pytest.raises(AssertionError, match="does not know what to give"):
        list(tries(route, world))


def test_only_the_health_checks_take_no_token(world):
    paths = world.callers["admin"].get("/openapi.json").json()["paths"]
    unguarded = {path for path in paths for operation in paths[path].values() if "security" not in operation}
    assert unguarded == {"/healthz", "/livez"}


def test_a_dashboard_session_has_the_tenant_of_its_token(world):
    with caller(world.fleet.processes[-1]) as browser:
        form = {"csrf": csrf_of(browser), "token": "made-up-bystander"}
        page = browser.post("/login", data=form, follow_redirects=True)
        assert "tenant: <b>third</b>" in page.text
        assert "/backends/" not in page.text
        assert "/storage" not in page.text
        assert browser.get("/storage").status_code == 403
        assert not leaks(world, "/", {}, page.text)
        assert world.callers["owner"].get(f"/jobs/{world.job_ids[1]}").status_code == 200  # which the server keeps
        assert browser.get(f"/jobs/{world.job_ids[1]}").status_code == 404


def test_a_tenant_sees_its_own_figures_and_the_filter_gives_the_same(world):
    owner, admin = world.callers["owner"], world.callers["admin"]
    for path in ("/v1/usage", "/v1/count", "/v1/summaries"):
        assert owner.get(path).json() == admin.get(path, params={"tenant": OWNER}).json()
    attempts = {row["backend"]: row["attempts"] for row in owner.get("/v1/usage").json()["usage"]}
    assert attempts == {"echo": 2, "writes": 1, "refuses": 1, "spent": 1}
    assert {group["backend"] for group in owner.get("/v1/errors").json()["errors"]} == {"refuses", "spent"}
    assert world.job_ids[1] in {group["example"]["id"] for group in owner.get("/v1/failures").json()["failures"]}
    for metrics in (owner.get("/metrics").text, admin.get("/metrics", params={"tenant": OWNER}).text):
        assert 'shunter_jobs{state="succeeded"} 3.0' in metrics
        assert 'shunter_attempts_total{backend="echo",category="ok"} 2.0' in metrics
        assert 'shunter_queue_depth{queue="unserved"} 1.0' in metrics
        assert "shunter_approvals_pending 1.0" in metrics
        assert "shunter_webhooks_failed 1.0" in metrics
