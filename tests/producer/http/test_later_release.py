"""The API, the metrics and the dashboard, over a store that a later release has written to."""

import json
import re
import time
from types import SimpleNamespace

import pytest

from tests.support.api import caller, problem, read_events, serve
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer

FAILURE = json.dumps({"category": "sandbox_denied", "message": "No route to the host", "rule": 7})


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with RedisServer() as redis, Fleet(tmp_path_factory.mktemp("later"), redis) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def api(fleet):
    with caller(serve(fleet)) as api:
        yield api


@pytest.fixture(scope="module")
def ids(fleet):
    """An ordinary job, and one for each thing that this release does not know."""
    raw = fleet.redis.raw

    def stored(**fields):
        job_id = fleet.client.submit("task", delay=600).id
        raw.hset(f"shunter:job:{job_id}", mapping=fields)
        return job_id

    def ended(**fields):
        job_id = fleet.client.cancel(fleet.client.submit("task").id).id
        raw.hset(f"shunter:job:{job_id}", mapping=fields)
        return job_id

    ids = SimpleNamespace(
        ordinary=fleet.client.submit("task").id,
        kind=stored(kind="review"),
        state=stored(state="publishing"),
        reason=stored(reason="moonrise", wait_detail=""),
        field=fleet.client.submit("task").id,
        category=ended(state="failed", error=FAILURE),
        ended_state=ended(state="archived"),
    )
    spec = json.loads(raw.hget(f"shunter:job:{ids.field}", "spec"))
    raw.hset(f"shunter:job:{ids.field}", "spec", json.dumps(spec | {"weather": {"<b>": True}}))
    raw.zadd("shunter:index:state:failed", {ids.category: raw.zscore("shunter:index:all", ids.category)})
    errors = {"count|sandbox_denied|codex": 1, "example|sandbox_denied|codex": f"{ids.category}|{FAILURE}"}
    hour = int(time.time() // 3600)
    raw.hset(f"shunter:errors:{hour}", mapping=errors)
    raw.zadd("shunter:periods", {f"shunter:errors:{hour}": (hour + 1) * 3600})
    raw.hset("shunter:stats", mapping={"attempts|codex|sandbox_denied": 1})
    return ids


def test_the_api_lists_every_job_with_its_values_as_they_were_stored(api, ids):
    jobs = {job["id"]: job for job in api.get("/v1/jobs").json()["jobs"]}
    assert set(jobs) == set(vars(ids).values())
    assert jobs[ids.kind]["kind"] == "review"
    assert jobs[ids.state]["state"] == "publishing"
    assert jobs[ids.reason]["waiting"]["reason"] == "moonrise"
    assert jobs[ids.field]["weather"] == {"<b>": True}
    assert (jobs[ids.category]["error"]["category"], jobs[ids.category]["error"]["rule"]) == ("sandbox_denied", 7)
    for job_id, job in jobs.items():
        assert api.get(f"/v1/jobs/{job_id}").json() == job


def test_a_filter_still_refuses_what_could_be_a_misspelling(api):
    for name in ("kind", "state", "category"):
        problem(api.get("/v1/jobs", params={name: "review"}), 422)


def test_events_carry_an_unknown_state_and_end_if_the_job_has(api, ids):
    with api.stream("GET", f"/v1/jobs/{ids.state}/events") as stream:
        assert next(read_events(stream))["data"]["state"] == "publishing"
    events = read_events(api.get(f"/v1/jobs/{ids.ended_state}/events"))
    assert [(event["event"], event["data"]["state"]) for event in events] == [
        ("state", "archived"),
        ("end", "archived"),
    ]


def test_errors_and_metrics_count_an_unknown_category(api, ids):
    assert "sandbox_denied" in [group["category"] for group in api.get("/v1/errors").json()["errors"]]
    metrics = api.get("/metrics").text
    assert "shunter_redis_up 1.0" in metrics
    assert 'shunter_attempts_total{backend="codex",category="sandbox_denied"} 1.0' in metrics


def test_the_front_page_shows_every_job_and_has_no_link_that_fails(api, ids):
    page = api.get("/").text
    assert set(re.findall('<tr id="job-(.*?)"', page)) == set(vars(ids).values())
    for words in (">publishing<", ">moonrise", "<b>sandbox_denied</b> on codex", "sandbox_denied: No route"):
        assert words in page
    for link in set(re.findall('<a [^>]*href="(/[^"]*)"', page)):
        assert api.get(link.replace("&amp;", "&")).status_code == 200, link


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("kind", "<dd>review, "),
        ("state", ">publishing</span>"),
        ("reason", "Waiting:</b> moonrise"),
        ("category", "sandbox_denied: No route to the host"),
        ("field", "<dt>weather</dt><dd>{&#34;&lt;b&gt;&#34;: true}</dd>"),
    ],
)
def test_a_jobs_page_shows_what_is_unknown_by_its_stored_name(api, ids, job, words):
    assert words in api.get(f"/jobs/{getattr(ids, job)}").text
