"""Failures by their cause, and acting on exactly those, against a real Redis."""

import asyncio
import json
import subprocess
import sys
from datetime import timedelta

import pytest

from shunter import AsyncClient, Conflict, InvalidInput
from tests.support import agents
from tests.support.api import caller, problem, serve
from tests.support.tools import released_producer


def ids_of(outcome):
    return [job.id for job in outcome.jobs]


def test_a_retry_by_cause_takes_only_the_jobs_that_it_ended(night):
    empty = night.ran("empty_output", count=16)
    night.ran("empty_output", "refused", count=2)
    night.ran("empty_output", "ok")

    assert night.causes() == {"empty_output": 16, "refused": 2}
    assert night.client.count(category="empty_output").jobs == 19
    assert ids_of(night.client.retry_many(failed_as="empty_output")) == empty
    assert night.causes() == {"refused": 2}


def test_an_acknowledged_job_stays_failed_and_alarms_again_if_it_fails_again(night):
    client = night.client
    seen, unseen = night.ran("refused", count=2)
    [done] = night.ran("ok")

    assert client.acknowledge(seen[:8], by="ops").acknowledged_by == "ops"
    assert client.acknowledge(seen, by="another").acknowledged_by == "ops"
    job = client.get(seen)
    assert (job.state, job.acknowledged_by, job.history[-1].detail) == ("failed", "ops", "by ops")
    assert (client.ids(acknowledged=True), client.ids(acknowledged=False)) == ([seen], [done, unseen])
    assert (client.count(acknowledged=False).jobs, client.count(acknowledged=False, state="failed").jobs) == (2, 1)
    assert night.causes() == {"refused": 1}
    with pytest.raises(Conflict, match="is succeeded"):
        client.acknowledge(done)

    assert client.retry(seen).acknowledged_by is None
    night.attempt(seen, "timeout")
    assert (night.causes(), client.ids(acknowledged=True)) == ({"refused": 1, "timeout": 1}, [])
    assert client.ids(failed_as="refused") == [unseen]

    client.acknowledge_many()
    client.purge()
    assert night.raw.keys("shunter:index:*") == []


def test_the_window_counts_from_the_failure(night):
    job = night.client.submit("task")
    night.submitted_days_ago(job.id, 3)
    before = night.client.now()
    night.attempt(job.id, "crashed")

    [finding] = [finding for finding in night.client.findings() if finding.key == "failed-crashed"]
    assert night.client.ids(**finding.filters) == [job.id]
    assert night.client.ids(since=timedelta(days=2)) == []
    assert (night.causes(since=before), night.causes(since=night.client.now())) == ({"crashed": 1}, {})
    assert night.client.ids(ended_since=night.client.now()) == []


@pytest.mark.parametrize("action", ["retry_many", "acknowledge_many"])
def test_a_job_that_has_failed_again_is_not_one_of_those_that_were_counted(night, action):
    again, once = night.ran("crashed", count=2)
    counted_at = night.client.now()
    night.client.retry(again)
    night.attempt(again, "crashed")

    outcome = getattr(night.client, action)([again, once], as_of=counted_at)
    assert (ids_of(outcome), list(outcome.skipped)) == ([once], [again])
    assert getattr(night.client, action)([again, once], as_of=counted_at).jobs == ()


@pytest.mark.parametrize("order", [1, -1])
def test_dependents_that_were_chosen_count_as_retried_and_take_the_chain(night, order):
    stages = night.pipeline(4, chain="codex")
    night.attempt(stages[0], "crashed")

    outcome = night.client.retry_many([job_id[:10] for job_id in stages[:3]][::order], chain="claude")

    assert (set(ids_of(outcome)), outcome.skipped, outcome.resumed) == (set(stages[:3]), {}, (stages[3],))
    assert [night.client.get(job_id).chain for job_id in stages] == [("claude",)] * 3 + [("codex",)]
    assert night.raw.keys("shunter:retry:*") == []


def test_a_retrys_chain_can_apply_to_every_job_after_it(night):
    client = night.client
    stages = night.pipeline(chain="codex")
    other = client.submit("other")
    still_waiting = client.submit("either", after=[stages[0], other.id], chain="codex").id
    night.raw.hset(f"shunter:job:{still_waiting}", "needs", "any")
    night.attempt(stages[0], "config")
    with pytest.raises(InvalidInput, match="needs a chain"):
        client.retry(stages[0], chain_dependents=True)

    client.retry(stages[0], chain="claude", chain_dependents=True)

    assert {client.get(job_id).chain for job_id in (*stages, still_waiting)} == {("claude",)}


def test_jobs_that_the_first_release_stores_fails_and_retries_are_counted(night, fleet):
    def released(code):
        program = f"from shunter import Client\nclient = Client()\n{code}"
        env = fleet.env | {"PYTHONPATH": released_producer()}
        done = subprocess.run(
            [sys.executable, "-c", program], env=env, cwd=fleet.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    assert night.causes() == {}
    first, second = released(
        "first = client.submit('one', repo='billing', tags=['Équipe A'])\n"
        "print(first.id, client.submit('two', after=[first.id]).id)\n"
        "client.cancel(first.id)"
    )
    assert night.causes() == {"dependency_failed": 1}
    assert night.client.ids(repo="billing", tag="équipe a") == night.client.ids(text="BILLING") == [first]

    night.client.acknowledge(second)
    released(f"client.get({second!r}); client.retry({first!r}); client.cancel({first!r})")
    assert (night.causes(), night.client.get(second).acknowledged_by) == ({"dependency_failed": 1}, None)

    released(f"client.retry({first!r})")
    assert (night.causes(), night.client.ids(failed_as="dependency_failed")) == ({}, [])


def test_a_pause_can_end_without_forgetting_a_closure(night):
    client = night.client
    job = client.submit("task", chain="codex")
    night.attempt(job.id, "quota", last=False, closes_seconds=3600)
    assert night.claim(job.id) is None
    closed = client.get(job.id).waiting

    paused = client.pause("codex")
    waiting = client.get(job.id).waiting
    assert (paused.state, paused.closure.reason, paused.closure.reopens_at) == ("paused", "quota", closed.until)
    assert (waiting.detail, waiting.until) == ("codex is paused, and closed (quota)", None)

    assert client.resume("codex", pause_only=True).state == "closed"
    assert client.get(job.id).waiting == closed
    client.pause("codex")
    assert (client.resume("codex").state, client.get(job.id).state) == ("open", "queued")


def test_history_says_why_a_jobs_first_backend_was_skipped(night):
    night.attempt(night.client.submit("task", chain="codex").id, "quota", closes_seconds=3600)
    job = night.claim(night.client.submit("task", chain="codex, claude").id).job
    assert job.history[-1].detail == "attempt 1 on claude, as codex is closed (quota)"


def test_a_worker_names_the_backend_in_a_hint_and_the_input_that_a_stage_lacked(fleet):
    backends = {"good": agents.agent(agents.ANSWER), "work-login": agents.agent(agents.LOGGED_OUT)}
    team = {"pm": {"chain": ["work-login"]}, "ba": {"chain": ["good"]}, "qa": {"chain": ["good"]}}
    fleet.start(backends=backends, agents=team)

    run = fleet.client.wait_team(fleet.client.team("@pm,ba plan -> @qa check"), 60)

    failed, _, last = run.jobs
    assert "`shunter resume work-login`" in failed.error.hint
    assert last.result.warnings == (f"It ran without the output of @pm (job {failed.id}), which ended as auth",)


def test_the_command_line_groups_filters_and_acknowledges(night, fleet):
    [auth] = night.ran("auth", chain="claude", repo="billing")
    [refused] = night.ran("refused", prompt="Größe prüfen")

    assert "shunter resume claude" in " ".join(fleet.cli("failures").stdout.split())
    assert fleet.cli("acknowledge", "--text", "GRÖSSE", "--yes").stdout == "Acknowledged 1 job(s).\n"
    listed = fleet.cli("list", "--no-acknowledged", "--failed-as", "auth", "--repo", "billing", "--json")
    assert [job["id"] for job in json.loads(listed.stdout)] == [auth]
    assert night.client.ids(acknowledged=True) == [refused]


def test_the_api_and_the_async_client_do_the_same(night, fleet):
    first, second, third = night.ran("timeout", count=3, repo="shop")

    async def acknowledge():
        async with AsyncClient(settings=night.client.settings) as client:
            return await client.acknowledge(third), await client.failures(), await client.count(repo="shop")

    job, [group], count = asyncio.run(acknowledge())
    assert (job.id, group.count, count.jobs) == (third, 2, 3)

    with caller(serve(fleet)) as api:
        assert api.get("/v1/count?acknowledged=false&text=SHOP").json()["jobs"] == 2
        assert api.get("/v1/failures").json()["failures"][0]["example"]["id"] == second
        choice = {"failed_as": "timeout", "acknowledged": False}
        counted = api.post("/v1/bulk/retry", json=choice | {"dry_run": True}).json()
        api.post(f"/v1/jobs/{first}/retry").raise_for_status()
        problem(api.post(f"/v1/jobs/{first}/acknowledge"), 409)
        night.attempt(first, "timeout")
        done = api.post("/v1/bulk/retry", json=choice | {"as_of": counted["as_of"]}).json()
        assert ([job["id"] for job in done["jobs"]], list(done["skipped"])) == ([second], [first])
        [job] = api.post("/v1/bulk/acknowledge", json={"all": True}).json()["jobs"]
        assert (job["id"], job["acknowledged_by"]) == (first, "localhost")
