"""What a later release stored is shown as well as it can be, is kept, and hides nothing else."""

import json
import pickle
import time
from datetime import UTC, datetime

import pytest

from shunter import Settings
from shunter.errors import Conflict, InvalidInput
from shunter.model.failures import Category, Failure
from shunter.model.job import Job, Result, State
from shunter.model.verdicts import Verdict
from shunter.store import Store
from shunter.store.worker_side.leases import Leases
from shunter.store.worker_side.outbox import Outbox
from shunter_worker import policy
from tests.support.api import caller, problem, serve

FAILURE = {"category": "sandbox_broken", "message": "no namespaces", "hint": "Ask.", "retryable": False, "host": "h1"}
RECEIVER = "http://127.0.0.1"
WORKER = {
    "name": "newer",
    "queues": ["default"],
    "concurrency": 1,
    "max_access": "network",
    "started_at": "2030-01-01T00:00:00Z",
    "features": ["publish"],
    "region": "eu",
    "catalog": {"backends": ["codex"], "chain": ["codex"], "agents": {"pm": {"effort": "high"}}, "zones": ["any"]},
}


class LaterRelease:
    """Writes to the store as a later release might."""

    def __init__(self, fleet, store):
        self.client, self.raw = fleet.client, fleet.redis.raw
        self.leases = Leases(store.database, lease_seconds=60, log_bytes=1000)
        self.outbox = Outbox(store.database)

    def job(self, state="queued", **fields):
        """The id of a job of an unknown kind and access level, with unknown fields."""
        job_id = self.client.submit("task", chain=["codex"]).id
        spec = json.dumps({"access": "network", "annotations": {"ticket": 7}})
        self.write(job_id, **{"kind": "review", "spec": spec, "region": "europe", "state": state, **fields})
        created = self.raw.zscore("shunter:index:all", job_id)
        self.raw.zrem("shunter:index:state:queued", job_id)
        self.raw.zadd(f"shunter:index:state:{state}", {job_id: created})
        return job_id

    def failed_job(self):
        attempt = {"backend": "codex", "worker": "newer", "started_at": 1, "resumed_from": None}
        outcome = {"ended_at": 2, "error": FAILURE, "usage": {"input_tokens": 5, "reasoning_tokens": 3}}
        return self.job(
            "failed",
            ended=2,
            attempts=1,
            error=json.dumps({"category": "over_budget", "message": "spent"}),
            **{"attempt:1": json.dumps(attempt), "outcome:1": json.dumps(outcome), "event:1": '[1, "born", "", {}]'},
        )

    def write(self, job_id, **fields):
        self.raw.hset(f"shunter:job:{job_id}", mapping=fields)

    def read(self, job_id):
        return self.raw.hgetall(f"shunter:job:{job_id}")

    def claim(self, job_id):
        return self.leases.claim(job_id, int(self.read(job_id)["ticket"]), "token", "older")

    def sweep(self, job_id):
        self.raw.zadd("shunter:due", {job_id: 0})
        return self.leases.sweep(take_over_before=1e12)

    def fill(self):
        """One of everything. Returns the jobs' ids by name."""
        now = time.time()
        self.raw.hset("shunter:workers", "newer", json.dumps(WORKER))
        self.raw.zadd("shunter:alive", {"newer": now + 600})
        closure = {"closed": "maintenance", "message": "Back soon", "reopens_at": now + 600, "probe_at": now + 600}
        self.raw.hset("shunter:backend:codex", mapping=closure | {"region": "eu"})
        errors, usage = f"shunter:errors:{int(now // 3600)}", f"shunter:usage:{int(now // 86400)}"
        self.raw.zadd("shunter:periods", dict.fromkeys([errors, usage, "shunter:usage:billing:7:x"], now + 600))
        ids = {
            "plain": self.client.submit("task", chain=["codex"]).id,
            "failed": self.failed_job(),
            "held": self.job("waiting", reason="moonrise", wait_detail="needs moonrise", wait_until=""),
            "publishing": self.job("publishing", webhook_url=RECEIVER, webhook='{"state": "muted", "by": "ann"}'),
        }
        example = f"{ids['failed']}|{json.dumps(FAILURE)}"
        counted = {"count|sandbox_broken|codex": 2, "example|sandbox_broken|codex": example}
        self.raw.hset(errors, mapping=counted | {"hosts|sandbox_broken|codex": "h1", "total": 2})
        self.raw.hset(usage, mapping={"attempts|codex|": 1, "minutes|codex|": 4, "currency": "usd"})
        self.raw.hset("shunter:stats", mapping={"attempts|codex|sandbox_broken": 2, "published": 1, "a|b|c|d": "x"})
        return ids


@pytest.fixture
def later(fleet):
    store = Store(fleet.client.settings)
    yield LaterRelease(fleet, store)
    store.close()


def test_the_client_shows_unknown_values_and_fields(later):
    ids, client = later.fill(), later.client
    assert {job.id for job in client.list()} == set(ids.values())

    failed = client.get(ids["failed"])
    assert (failed.kind, failed.access, failed.model_extra) == ("review", "network", {"annotations": {"ticket": 7}})
    assert (failed.error.category, failed.error.category.known) == ("over_budget", False)
    assert "later release" in failed.error.hint
    [attempt] = failed.model_dump(mode="json")["attempts"]
    assert attempt["error"] == FAILURE | {"retry_at": None, "host_fault": None, "excused": False}
    assert (attempt["resumed_from"], attempt["usage"]["reasoning_tokens"]) == (None, 3)
    assert client.get(ids["held"]).waiting.reason == "moonrise"
    publishing = client.get(ids["publishing"])
    assert (publishing.state.value, publishing.ended, publishing.webhook.state) == ("publishing", False, "muted")
    for job in (failed, publishing):
        assert Job.model_validate_json(job.model_dump_json()) == pickle.loads(pickle.dumps(job)) == job

    [worker] = client.workers()
    assert (worker.max_access, worker.model_extra) == ("network", {"region": "eu"})
    assert ("codex", "closed", "maintenance") in [(each.name, each.state, each.reason) for each in client.backends()]
    assert [(group.category, group.count) for group in client.errors()] == [("sandbox_broken", 2)]
    assert [(row.backend, row.attempts) for row in client.usage()] == [("codex", 1)]
    assert client.overview().totals.attempts == {"codex": {"sandbox_broken": 2}}


def test_the_command_line_shows_them(fleet, later):
    ids = later.fill()
    expected = {
        ("list",): ["publishing", *(job_id[:8] for job_id in ids.values())],
        ("list", "--json"): ["review", "moonrise", "annotations"],
        ("show", ids["failed"]): ["over_budget", "sandbox_broken"],
        ("show", ids["publishing"]): ["publishing", "muted"],
        ("backends",): ["maintenance"],
        ("errors",): ["sandbox_broken"],
    }
    for arguments, words in expected.items():
        done = fleet.cli(*arguments)
        assert done.returncode == 0, done.stderr
        assert [word for word in words if word not in done.stdout] == [], done.stdout


def test_the_api_and_the_dashboard_show_them(fleet, later):
    ids = later.fill()
    with caller(serve(fleet)) as api:
        listed = {job["id"]: job for job in api.get("/v1/jobs").json()["jobs"]}
        assert listed == {job_id: later.client.get(job_id).model_dump(mode="json") for job_id in ids.values()}
        expected = {
            f"/v1/jobs/{ids['held']}": "moonrise",
            f"/v1/jobs/{ids['failed']}/events": "born",
            "/v1/backends": "maintenance",
            "/v1/errors": "sandbox_broken",
            "/metrics": "sandbox_broken",
            "/": "publishing",
            f"/jobs/{ids['failed']}": "no namespaces",
            f"/jobs/{ids['held']}": "needs moonrise",
            f"/jobs/{ids['publishing']}": "publishing",
        }
        for path, word in expected.items():
            response = api.get(path)
            assert (response.status_code, word in response.text) == (200, True), path
        problem(api.get("/v1/jobs", params={"state": "publishing"}), 422)


def test_input_stays_strict(later):
    later.fill()
    for name, value in {"state": "publishing", "kind": "review", "category": "sandbox_broken"}.items():
        with pytest.raises(InvalidInput, match=value):
            later.client.list(**{name: value})
    with pytest.raises(InvalidInput, match="access"):
        later.client.submit("task", access="network")
    with pytest.raises(ValueError, match="sandbox_broken"):
        Settings.model_validate({"policy": {"sandbox_broken": {"retry": "none"}}})
    with pytest.raises(ValueError, match="publishing"):
        State("publishing")


def test_every_write_keeps_what_it_does_not_know(later):
    job_id = later.failed_job()
    fields = ("kind", "spec", "region", "attempt:1", "outcome:1", "event:1")
    before = {field: later.read(job_id)[field] for field in fields}

    later.client.retry(job_id)
    assert later.client.cancel(job_id).state is State.CANCELLED
    later.client.retry(job_id)
    later.sweep(job_id)
    later.write(job_id, round=0)  # so that the policy sees the attempt with the unknown category
    later.claim(job_id)
    [lost] = later.sweep(job_id).expired
    attempt = lost.attempt.model_copy(update={"error": Failure.of(Category.WORKER_LOST, "gone")})
    verdict = policy.decide(lost.job, [*lost.earlier, attempt], lost.route, later.client.settings, datetime.now(UTC), 0)
    assert later.leases.record(lost, attempt, verdict).state is State.QUEUED
    lease = later.claim(job_id)
    later.leases.record(lease, lease.attempt, Verdict("succeed"), result=Result(text="done", backend="codex"))

    assert later.client.get(job_id).state is State.SUCCEEDED
    assert {field: later.read(job_id)[field] for field in fields} == before


def test_a_job_that_no_worker_understands_is_sent_again_without_its_history_growing(later):
    job_id = later.job()
    for _ in range(3):
        later.sweep(job_id)
    assert [line.detail for line in later.client.get(job_id).history].count("its message was lost") == 1
    assert later.raw.llen(later.read(job_id)["lane"]) == 3  # a priority up from where the first message went
    assert later.claim(job_id).job.kind == "review"


def test_a_webhook_keeps_its_unknown_fields(later):
    job_id = later.job(webhook_url=RECEIVER, webhook='{"signed_with": "v2"}')
    later.client.cancel(job_id)
    assert later.outbox.settle(later.outbox.claim(RECEIVER, 60), None, None)
    webhook = later.client.get(job_id).webhook
    assert (webhook.state, webhook.attempts, webhook.model_extra) == ("delivered", 1, {"signed_with": "v2"})


@pytest.mark.parametrize("place", [{"state": "waiting", "reason": "moonrise"}, {"state": "publishing"}])
def test_a_job_that_is_held_for_an_unknown_cause_is_not_started_but_can_be_cancelled(later, place):
    job_id = later.job(**place)
    before = later.read(job_id)
    sweep = later.sweep(job_id)
    assert (sweep.more, later.claim(job_id), later.read(job_id)) == (False, None, before)
    assert later.raw.zscore("shunter:due", job_id) > sweep.at
    with pytest.raises(Conflict, match=place["state"]):
        later.client.retry(job_id)
    assert later.client.cancel(job_id).state is State.CANCELLED


def test_an_unknown_wait_expires_but_an_unknown_state_does_not(later):
    held, publishing = later.job("waiting", reason="moonrise", deadline=1), later.job("publishing", deadline=1)
    later.sweep(held)
    later.sweep(publishing)
    assert later.client.get(held).error.message == "The deadline passed (moonrise)"
    assert later.client.get(publishing).state == "publishing"


def test_an_unknown_state_with_a_time_of_ending_has_ended(later):
    job_id = later.job("rejected", ended=2)
    assert later.client.wait(job_id, 5).ended
    assert later.client.cancel(job_id).state == "rejected"
    assert later.client.submit("next", after=[job_id]).error.message.endswith("which was rejected")
