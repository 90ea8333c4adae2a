"""The routes, against one real server, worker and Redis."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from shunter.http.request_checks import body_limit_bytes
from tests.support.agents import ECHO, HANG, OVERLOADED, REFUSED, agent, held_until
from tests.support.api import caller, problem, read_events, serve
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

OPERATOR, PRODUCER = "made-up-operator-token", "made-up-producer-token"
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with RedisServer() as redis, Fleet(tmp_path_factory.mktemp("api"), redis) as fleet:
        backends = {
            "echo": agent(ECHO),
            "refuses": agent(REFUSED),
            "busy": agent(OVERLOADED),
            "hangs": agent(HANG),
            "gated": agent("echo first; " + held_until(fleet.folder / "gate", "echo second")),
        }
        fleet.start(
            backends=backends,
            chain=["echo"],
            retry={"attempts": 1},
            limits={"prompt_bytes": 1000, "schema_bytes": 1000},
            log_level="debug",
            tokens={"night-shift": {"token": OPERATOR, "role": "operator"}, "billing": {"token": PRODUCER}},
        )
        fleet.server = serve(fleet)
        yield fleet


@pytest.fixture(scope="module")
def api(running):
    with caller(running.server, PRODUCER) as api:
        yield api


@pytest.fixture(scope="module")
def operator(running):
    with caller(running.server, OPERATOR) as api:
        yield api


def submit(api, prompt="task", **options):
    response = api.post("/v1/jobs", json={"prompt": prompt, **options})
    assert response.status_code == 201, response.text
    return response.headers["location"]


def ended(api, path):
    return api.get(path, params={"wait": 30}).json()


def test_a_job_is_the_same_json_as_in_python(running, api):
    job = ended(api, submit(api, '{"ok": true}', schema={"type": "object"}, tags="one", model=None))
    assert job == running.client.get(job["id"]).model_dump(mode="json")
    assert job["result"]["data"] == {"ok": True}


def test_a_repeated_idempotency_key_gets_the_first_job_and_other_content_conflicts(api):
    def send(**body):
        return api.post("/v1/jobs", json=body, headers={"Idempotency-Key": "pr-812"})

    first = send(prompt="review").json()
    assert send(prompt="review").json()["id"] == send(prompt="review", idempotency_key="pr-812").json()["id"]
    assert send(prompt="review").json()["id"] == first["id"]
    assert problem(send(prompt="other"), 409)["code"] == "idempotency_conflict"
    assert "differ" in problem(send(prompt="review", idempotency_key="another"), 422)["detail"]


def test_many_jobs_form_a_batch_that_a_repeat_completes(running, api):
    jobs = [{"prompt": name, "idempotency_key": f"night-{name}"} for name in ("one", "two")]
    jobs[1]["tags"] = ["own"]
    body = {"jobs": jobs, "batch_name": "night", "tags": ["default"]}
    first = api.post("/v1/batches", json=body).json()

    response = api.post("/v1/batches", json=body | {"jobs": [*jobs, "three"]})

    assert response.status_code == 201
    batch = ended(api, response.headers["location"])
    assert (batch["id"], batch["name"], batch["counts"]["succeeded"]) == (first["batch"], "night", 3)
    assert response.json()["job_ids"] == batch["job_ids"] == [*first["job_ids"], batch["job_ids"][2]]
    stored = [running.client.get(job_id) for job_id in batch["job_ids"]]
    assert [(job.prompt, *job.tags) for job in stored] == [("one", "default"), ("two", "own"), ("three", "default")]


def test_a_batch_refuses_a_key_in_the_header_which_it_could_not_honour(api):
    response = api.post("/v1/batches", json={"jobs": ["task"]}, headers={"Idempotency-Key": "night"})
    assert "no idempotency key" in problem(response, 422)["detail"]


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("jobs", b'{"prompt": "x", "chain": ["ecko"]}', 422, "Did you mean 'echo'"),
        ("jobs", b'{"prompt": "x", "chian": ["echo"]}', 422, "Did you mean 'chain'"),
        ("jobs", b'{"prompt": "x", "self": 1}', 422, "self: unknown field"),
        ("jobs", b'{"prompt": "x", "after": "ffffffffff"}', 404, "No job with id"),
        ("jobs", b'{"prompt": "%s"}' % (b"x" * 1001), 413, "limits.prompt_bytes"),
        ("jobs", b"", 422, "prompt: Field required"),
        ("jobs", b'{"prompt": ', 400, "not valid JSON"),
        ("jobs", b'{"prompt": "\xff"}', 400, "not valid JSON"),
        ("jobs", b'{"prompt": "x", "delay": NaN}', 400, "not valid JSON"),
        ("jobs", b"[" * 100_000, 400, "not valid JSON"),
        ("jobs", b'["x"]', 400, "JSON object"),
        ("trackers", b'{"prd_text": "x", "file_tree": "\\ud800"}', 400, "not valid JSON"),
        ("searches", b'{"query": 7}', 422, "query"),
        ("searches", b'{"query": "news", "prompt": "x"}', 422, "takes query, not prompt"),
        ("team", b'{"line": "@nobody work"}', 422, "Unknown agent"),
        ("batches", b'{"jobs": ["x", {"prompt": "y", "chian": 1}, 7]}', 422, "job 2: Invalid job: chian"),
        ("batches", b'{"jobs": ["x"], "progress": 1}', 422, "progress: unknown field"),
        ("batches", b'{"jobs": ["x"], "idempotency_key": "k"}', 422, "Give each job an idempotency_key"),
        ("batches", b'{"jobs": "x"}', 422, "jobs"),
        ("batches", b'{"jobs": []}', 422, "at least 1 item"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_is_a_problem_that_names_its_cause_and_nothing_is_stored(running, api, path, body, status, words):
    before = running.client.ids()
    refusal = problem(api.post(f"/v1/{path}", content=body, headers=JSON), status)
    assert words in f"{refusal['detail']} {refusal['hint']}"
    assert running.client.ids() == before


def test_every_other_error_is_a_problem_too(api):
    assert problem(api.get("/v1/jobs/ffffffffff"), 404)["code"] == "job_not_found"
    assert problem(api.get("/v1/nothing"), 404)["code"] == "not_found"
    assert problem(api.delete("/v1/backends"), 405)["code"] == "method_not_allowed"
    assert problem(api.post("/v1/jobs", data={"prompt": "x"}), 415)["code"] == "not_json"
    for query in ("?sate=failed", "?state=broken", "?limit=0", "?cursor=x", "/a?wait=-1", "/a?wait=nan"):
        assert problem(api.get(f"/v1/jobs{query}"), 422)["code"] == "invalid_input"


def test_a_body_over_the_limit_is_refused_unread_and_a_chunked_one_as_it_arrives(running, api):
    limit = body_limit_bytes(running.client.settings.limits)
    with raw_request(running, "POST /v1/jobs", f"Content-Length: {limit + 1}") as connection:
        assert connection.readline().startswith(b"HTTP/1.1 413")
    chunks = (b" " * 10_000 for _ in range(limit // 10_000 + 1))
    assert str(limit) in problem(api.post("/v1/jobs", content=chunks, headers=JSON), 413)["detail"]
    assert submit(api, "\x01" * 1000, delay=600)


def test_a_body_with_too_many_values_is_not_parsed_and_those_in_a_text_do_not_count(api):
    marks = "[]," * 800_000
    refused = api.post("/v1/jobs", content=f'{{"prompt": "\\"", "metadata": [{marks}', headers=JSON)
    assert "JSON values" in problem(refused, 413)["detail"]
    assert "priority" in problem(api.post("/v1/jobs", json={"prompt": "x", "priority": marks}), 422)["detail"]


def test_pages_hold_each_matching_job_once_while_more_arrive(api):
    paths = [submit(api, tags=["paged", "all"], delay=600) for _ in range(5)]
    seen, cursor = [], {}
    while cursor.get("cursor", True):
        page = api.get("/v1/jobs", params={"tag": ["paged", "all"], "state": "waiting", "limit": 2, **cursor}).json()
        seen += [f"/v1/jobs/{job['id']}" for job in page["jobs"]]
        cursor = {"cursor": page["next_cursor"]}
        submit(api, tags=["paged", "all"], delay=600)
    assert seen == paths[::-1]


def test_a_wait_that_runs_out_gives_the_job_as_it_stands(api):
    response = api.get(submit(api, delay=600), params={"wait": 0.1})
    assert (response.status_code, response.json()["state"]) == (200, "waiting")


def raw_request(fleet, line, *headers):
    host, port = fleet.server.url.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        lines = [f"{line} HTTP/1.1", f"Host: {host}", f"Authorization: Bearer {PRODUCER}", "Connection: close"]
        connection.sendall("\r\n".join([*lines, *headers, "", ""]).encode())
        return connection.makefile("rb")


def test_200_waiting_clients_stall_nobody_and_all_hear_the_end(api, running):
    paths = [submit(api, delay=600) for _ in range(4)]
    with ExitStack() as stack:
        waiters = [stack.enter_context(raw_request(running, f"GET {paths[n % 4]}?wait=1e9")) for n in range(200)]
        assert ended(api, submit(api))["state"] == "succeeded"
        for path in paths:
            api.post(f"{path}/cancel")
        states = [json.loads(waiter.read().partition(b"\r\n\r\n")[2])["state"] for waiter in waiters]
    assert states == ["cancelled"] * 200


def test_racing_requests_with_one_key_make_one_job(api):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: submit(api, idempotency_key="raced"), range(16)))) == 1


def test_events_come_live_and_resume_without_loss_or_repeat(running, api):
    path, heard = submit(api, chain="gated"), []
    with api.stream("GET", f"{path}/events") as stream:
        for event in read_events(stream):
            heard.append(event)
            if event["event"] == "output":
                break
    assert api.get(path).json()["state"] == "running"
    with api.stream("GET", f"{path}/events", headers={"Last-Event-ID": heard[-1]["id"]}) as stream:
        (running.folder / "gate").touch()
        heard += read_events(stream)
    data = {name: [event["data"] for event in heard if event["event"] == name] for name in ("state", "output", "end")}
    [job] = data["end"]
    assert "".join(chunk["text"] for chunk in data["output"]) == "first\nsecond\n"
    assert [line for change in data["state"] for line in change["history"]] == job["history"]
    assert api.get(f"{path}/events", headers={"Last-Event-ID": heard[-1]["id"]}).status_code == 204
    problem(api.get(f"{path}/events", headers={"Last-Event-ID": "7"}), 422)


def test_events_are_ascii_and_stay_out_of_caches(api):
    path = submit(api, "one\u2028two")
    ended(api, path)
    response = api.get(f"{path}/events")
    assert response.text.isascii()
    assert list(read_events(response))[-1]["data"]["prompt"] == "one\u2028two"
    assert "no-store" in response.headers["cache-control"]


def test_a_body_over_the_limit_is_the_same_problem_however_and_wherever_it_is_sent(running, api):
    body = b" " * (body_limit_bytes(running.client.settings.limits) + 1)
    stated = problem(api.post("/v1/jobs", content=body, headers=JSON), 413)
    assert stated["code"] == "too_large"
    for path in ("/v1/jobs", "/login"):
        assert problem(api.post(path, content=iter([body]), headers=JSON), 413) == stated


def test_logs_can_be_read_on_from_a_cursor(api):
    path = submit(api, "one\ntwo")
    ended(api, path)
    logs = api.get(f"{path}/logs").json()
    assert "".join(chunk["text"] for chunk in logs["chunks"]) == "one\ntwo"
    assert api.get(f"{path}/logs", params={"after": logs["next_cursor"]}).json() == logs | {"chunks": []}


def test_a_producer_can_cancel_and_is_named(api):
    path = submit(api, chain="hangs")
    until(lambda: api.get(path).json()["state"] == "running")
    assert api.post(f"{path}/cancel").status_code == 200
    assert ended(api, path)["error"]["message"] == "Cancelled by billing"


def test_only_an_operator_can_retry_and_is_named(api, operator):
    path = submit(api, chain="refuses")
    assert ended(api, path)["state"] == "failed"
    assert ("refused", "refuses") in [(e["category"], e["backend"]) for e in api.get("/v1/errors").json()["errors"]]
    assert problem(api.post(f"{path}/retry"), 403)["code"] == "forbidden"
    assert operator.post(f"{path}/retry", json={"chain": ["echo"]}).status_code == 200
    job = ended(api, path)
    assert job["state"] == "succeeded"
    assert "by night-shift, on echo" in [line["detail"] for line in job["history"]]
    problem(operator.post(f"{path}/retry"), 409)


def test_only_an_operator_can_pause_and_resume(api, operator):
    for action in ("pause", "resume"):
        problem(api.post(f"/v1/backends/claude/{action}"), 403)
        assert problem(operator.post(f"/v1/backends/clod/{action}"), 404)["code"] == "unknown_backend"
    paused = operator.post("/v1/backends/claude/pause").json()
    assert (paused["state"], paused["message"]) == ("paused", "Paused by night-shift")
    assert paused in api.get("/v1/backends").json()["backends"]
    assert operator.post("/v1/backends/claude/resume").json()["state"] == "open"


def test_searches_trackers_and_team_lines_are_jobs(api):
    search = api.post("/v1/searches", json={"query": "redis 8", "delay": 600}).json()
    assert (search["kind"], search["chain"], search["prompt"]) == ("search", ["gemini"], "redis 8")
    tracker = api.post("/v1/trackers", json={"prd_text": "# Login", "source": "login.md", "delay": 600}).json()
    assert (tracker["kind"], tracker["input"]["prd_source"]) == ("tracker", "login.md")
    run = api.post("/v1/team", json={"line": "@pm plan -> @writer write", "team": "docs"}).json()
    [[plan], [write]] = run["stages"]
    assert ended(api, f"/v1/jobs/{write['id']}")["after"] == [plan["id"]]
    statuses = {agent["name"]: agent["status"] for agent in api.get("/v1/agents?team=docs").json()["agents"]}
    assert (statuses["pm"], statuses["reviewer"]) == ("completed", "idle")


def test_only_the_health_checks_and_the_schema_are_open(running):
    for token in (None, "wrong", PRODUCER[:-1]):
        with caller(running.server, token) as stranger:
            for path, operations in stranger.get("/openapi.json").json()["paths"].items():
                for method in operations:
                    response = stranger.request(method, path, content=b"{not json", headers=JSON)
                    if path in ("/healthz", "/livez"):
                        assert response.json() == {"status": "ok"}
                    else:
                        assert problem(response, 401)["code"] == "unauthorized"
                        assert response.headers["www-authenticate"] == "Bearer"


def scraped(api):
    samples = (s for family in text_string_to_metric_families(api.get("/metrics").text) for s in family.samples)
    return {(sample.name.removeprefix("shunter_"), *sample.labels.values()): sample.value for sample in samples}


def test_metrics_start_at_zero_and_count_a_fallback(api):
    before = scraped(api)
    ended(api, submit(api, chain=["busy", "echo"]))
    after = scraped(api)
    for series in (
        ("attempts_total", "busy", "overloaded"),
        ("fallbacks_total", "busy"),
        ("run_seconds_count", "busy"),
    ):
        assert (before[series], after[series]) == (0, 1)
    assert after["run_seconds_bucket", "busy", "+Inf"] == 1
    assert after["jobs", "succeeded"] > before["jobs", "succeeded"]
    assert [after[name,] for name in ("redis_up", "workers", "worker_slots", "webhooks_pending")] == [1, 1, 4, 0]
    assert (after["backend_open", "echo"], after["tokens_total", "codex", "input"]) == (1, 0)
    assert {name for name, *_ in after} >= {
        *("queue_depth", "queue_wait_seconds_bucket", "oldest_queued_seconds", "cost_usd_total"),
        *("backend_running", "backend_waiting"),
    }


def test_the_log_names_the_caller_and_holds_no_token_or_prompt(running, api):
    api.get(f"/v1/jobs/{PRODUCER}", params={"token": OPERATOR})
    api.post("/v1/jobs", json={"prompt": ["the merger is off"]})
    job_id = submit(api, "the merger is off").rpartition("/")[2]
    line = until(lambda: [event for event in running.server.events if event.get("job_id") == job_id])[0]
    assert (line["caller"], line["status"]) == ("billing", 201)
    assert not any(secret in running.server.text for secret in (OPERATOR, PRODUCER, "merger"))
    assert all(line.startswith("{") for line in running.server.text.splitlines())
