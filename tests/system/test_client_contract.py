"""One suite for the real clients on a real fleet, and for the fakes. What holds here, a service's tests may rely on."""

import asyncio
import inspect
import json
import secrets
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from shunter import AsyncClient, Category, Conflict, InvalidInput, JobNotFound, Settings
from shunter.testing import PENDING, AsyncFakeClient, FakeClient, Reply
from tests.support import trackers
from tests.support.agents import HANG, REFUSED, agent
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo
from tests.support.waiting import until

SECONDS = 60
PLAN = json.dumps(trackers.plan())
PATCH = "diff --git a/new.txt b/new.txt\n--- /dev/null\n+++ b/new.txt\n@@ -0,0 +1 @@\n+hello\n"

# The real agent and the script below do the same for each word.
AGENT = f"""case "$(cat)" in
*HANG*) {HANG};;
*FLAKE*) if [ "$JOB_ATTEMPT" = 1 ]; then {REFUSED}; fi; echo ok;;
*REFUSE*) {REFUSED};;
*REPORT*) mkdir -p out/deep; echo sum > out/deep/r.md; echo x > out/x.log; echo ok;;
*COUNT*) echo '{{"count": 3}}';;
*PLAN*) echo '{PLAN}';;
*EDIT*|*Stamps*) echo hello > new.txt; echo ok;;
*) echo ok;;
esac"""


def scripted(job):
    if "HANG" in job.prompt:
        return PENDING
    if "REFUSE" in job.prompt or ("FLAKE" in job.prompt and len(job.attempts) == 1):
        return Category.REFUSED
    if "REPORT" in job.prompt:
        return Reply(artifacts={"out/deep/r.md": "sum\n", "out/x.log": b"x\n"})
    if "COUNT" in job.prompt:
        return {"count": 3}
    if "PLAN" in job.prompt:
        return trackers.plan()
    if "EDIT" in job.prompt or "Stamps" in job.prompt:
        return Reply("ok", patch=PATCH)
    return "ok"


class Count(BaseModel):
    count: int


class Blocking:
    """An asynchronous client behind `Client`'s interface."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        async def call(*args, **options):
            called = getattr(self._client, name)(*args, **options)
            if inspect.isasyncgen(called):
                return [each async for each in called]
            return await called

        return lambda *args, **options: asyncio.run(call(*args, **options))


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    make_repo(folder / "api", {"README.md": "api\n"})
    with RedisServer() as redis, Fleet(folder / "fleet", redis) as fleet:
        fleet.start(
            backends={"main": agent(AGENT), "spare": agent(AGENT)},
            pools={"either": {"members": ["spare", "main"]}},
            chain=["main"],
            retry={"attempts": 1},
            repos={"api": {"url": str(folder / "api"), "allow_publish": True}},
            tenants={"small": {"max_priority": 3}},
        )
        yield fleet


@pytest.fixture(params=["real", "real-async", "fake", "fake-async"])
def client(request, real):
    settings = Settings.model_validate(real.settings)
    client = {
        "real": real.new_client,
        "real-async": lambda: Blocking(AsyncClient(real.redis.url, settings=Settings())),
        "fake": lambda: FakeClient(scripted, settings=settings),
        "fake-async": lambda: Blocking(AsyncFakeClient(scripted, settings=settings)),
    }[request.param]()
    yield client
    client.cancel_many()
    until(lambda: not client.ids(state="running"))  # a cancel waits for its agent for only a few seconds
    client.close()


@pytest.fixture
def own():
    """A name that no other test on the shared fleet has used."""
    return f"n{secrets.token_hex(6)}"


def run(client, prompt="task", **options):
    return client.wait(client.submit(prompt, **options).id, SECONDS)


def running(client, **options):
    job = client.submit("HANG", **options)
    until(lambda: client.get(job.id).state == "running", SECONDS)
    return job


def test_a_job_is_queued_and_then_answered_with_a_log_and_steps(client):
    submitted = client.submit("task", tags=["a"], priority=7)
    assert (submitted.state, submitted.result, submitted.chain) == ("queued", None, ("main",))
    job = client.wait(submitted.id[:12], SECONDS)
    assert (job.state, job.result.text, job.result.backend, job.result.patch) == ("succeeded", "ok", "main", None)
    assert (job.tags, job.priority, job.attempts[0].exit_code) == (("a",), 7, 0)
    assert [event.event for event in job.history] == ["submitted", "queued", "started", "succeeded"]
    assert "".join(chunk.text for chunk in client.logs(job.id, follow=True)).strip() == "ok"
    [step] = client.steps(job.id)
    assert (step.type, step.text) == ("said", "ok")
    assert client.step_page(job.id, after=step.cursor) == []
    assert list(client.watch(job.id)) == list(client.get_each([job.id, "f" * 24])) == [job]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"prompt": " "}, "invalid_input"),
        ({"priority": 10}, "invalid_input"),
        ({"chain": ["mian"]}, "unknown_backend"),
        ({"repo": "nowhere"}, "unknown_repo"),
        ({"repo": "api", "publish": "pr"}, "publish_not_allowed"),
        ({"after": ["f" * 24]}, "job_not_found"),
    ],
)
def test_a_bad_request_is_refused_and_stores_nothing(client, own, options, code):
    with pytest.raises((InvalidInput, JobNotFound)) as refusal:
        client.submit(**{"prompt": "task", "tags": [own], **options})
    assert refusal.value.code == code
    assert client.list(tag=own) == []


def test_an_answer_is_held_to_its_schema(client):
    assert run(client, "COUNT", schema=Count).result.parse(Count) == Count(count=3)
    wrong = run(client, "COUNT", schema={"type": "object", "properties": {"count": {"type": "string"}}})
    assert (wrong.state, wrong.error.category) == ("failed", "invalid_output")
    assert "$.count: 3 is not of type 'string'" in wrong.error.message
    assert run(client, schema=Count).error.category == "invalid_output"


def test_a_key_gives_the_same_job_within_a_tenant_until_it_is_deleted(client, own):
    first = run(client, idempotency_key=own)
    assert client.submit("task", idempotency_key=own) == first
    with pytest.raises(Conflict) as conflict:
        client.submit_many(["fine", {"prompt": "other", "idempotency_key": own}], tags=[own])
    assert conflict.value.code == "idempotency_conflict"
    assert client.ids(tag=own) == []
    assert client.submit("task", idempotency_key=own, tenant=own).id != first.id
    assert client.delete(first.id).id == first.id
    with pytest.raises(JobNotFound):
        client.get(first.id)
    assert client.submit("task", idempotency_key=own).id != first.id


def test_a_batch_is_counted_filtered_and_paged(client, own):
    jobs = client.submit_many(["one Äpfel", "REFUSE", "three"], tags=[own], batch_name=own)
    batch = client.wait_batch(jobs[0].batch, SECONDS)
    assert (batch.name, batch.job_ids, batch.succeeded) == (own, tuple(job.id for job in jobs), False)
    assert (batch.counts["succeeded"], batch.counts["failed"]) == (2, 1)
    assert client.batches(limit=1)[0].id == client.batch(batch.id[:12]).id
    assert client.ids(tag=own.upper()) == [job.id for job in reversed(jobs)]
    assert [job.id for job in client.summaries(batch=batch.id, failed_as="refused")] == [jobs[1].id]
    assert [job.id for job in client.list(tag=own, text="äpfel", backend="main")] == [jobs[0].id]
    assert client.count(tag=own, state="succeeded", since=600).jobs == 2
    assert client.ids(tag=own, before=600) == []
    first = client.page(tag=own, limit=2)
    rest = client.summary_page(tag=own, limit=2, cursor=first.next_cursor)
    assert ([job.id for job in rest.jobs], rest.next_cursor) == ([jobs[0].id], None)
    assert [row.attempts for row in client.usage(by=["tag"]) if row.tag == own] == [3]
    assert len(client.purge(tag=own).jobs) == 3
    with pytest.raises(JobNotFound):
        client.batch(batch.id)


def test_a_running_job_outlasts_a_wait_and_can_be_cancelled(client):
    job = running(client)
    after = client.submit("task", after=[job.id])
    assert (after.state, after.waiting.reason) == ("waiting", "dependency")
    with pytest.raises(TimeoutError):
        client.wait(job.id, 0.05)
    for refused in (client.delete, client.retry, client.approve, client.acknowledge):
        with pytest.raises(Conflict):
            refused(job.id)
    client.cancel(job.id, by="ann")
    cancelled = client.wait(job.id, SECONDS)
    assert (cancelled.state, cancelled.error.category) == ("cancelled", "cancelled")
    assert "ann" in cancelled.error.message
    assert cancelled.attempts[0].ended_at
    assert client.wait(after.id, SECONDS).error.message == f"It comes after job {job.id}, which was cancelled"


def test_a_retry_resumes_the_jobs_that_a_failure_stopped(client, own):
    first = client.submit("FLAKE", tags=[own])
    second = run(client, after=[first.id])
    assert second.error.category == "dependency_failed"
    with pytest.raises(Conflict):
        client.retry(second.id)
    assert "refused" in [group.failed_as for group in client.failures()]
    assert "refused" in [group.category for group in client.errors()]
    assert client.acknowledge(first.id, by="ann").acknowledged_by == "ann"
    assert client.acknowledgeable_ids(tag=own) == []
    assert client.retry_many(tag=own, chain="spare").resumed == (second.id,)
    assert client.wait(second.id, SECONDS).state == "succeeded"
    retried = client.get(first.id)
    assert ([attempt.backend for attempt in retried.attempts], retried.acknowledged_by) == (["main", "spare"], None)


def test_a_delay_an_approval_and_a_pause_each_hold_a_job(client):
    assert client.submit("task", delay=3600).waiting.reason == "delay"
    assert run(client, delay=0.05).state == "succeeded"
    held = client.submit("task", approval="start")
    assert client.ids(waiting="approval") == [held.id]
    client.approve(held.id)
    assert client.wait(held.id, SECONDS).state == "succeeded"

    assert client.pause("spare").state == "paused"
    assert run(client, chain=["spare", "main"]).result.backend == "main"
    assert run(client, chain="either").result.backend == "main"
    paused = client.submit("task", chain=["spare"])
    assert until(lambda: client.get(paused.id).waiting, SECONDS).reason == "backend_closed"
    assert client.resume("spare").state == "open"
    assert client.wait(paused.id, SECONDS).result.backend == "spare"


@pytest.mark.parametrize("step", ["start", "publish"])
def test_a_wait_for_approval_puts_off_the_deadlines_of_all_the_jobs_after_it(client, step):
    held = client.submit("EDIT", repo="api", publish="branch", approval=step)
    second = client.submit("task", after=[held.id])
    third = client.submit("task", after=[second.id])
    until(lambda: held.id in client.ids(waiting="approval"), SECONDS)
    hurried = client.submit("task", after=[third.id, held.id], deadline=0.001)
    until(lambda: datetime.now(UTC) > hurried.deadline_at + timedelta(seconds=0.5), SECONDS)
    assert client.get(hurried.id).state == "waiting"

    client.approve(held.id)
    for job in (second, third):
        ended = client.wait(job.id, SECONDS)
        assert (ended.state, ended.deadline_at - job.deadline_at > timedelta(seconds=0.4)) == ("succeeded", True)
    assert client.wait(hurried.id, SECONDS).deadline_at > hurried.deadline_at


def test_a_patch_is_published_once_it_is_approved(client):
    job = client.submit("EDIT", repo="api", publish="branch", approval="publish")
    held = until(lambda: client.list(waiting="approval"), SECONDS)[0]
    assert (held.id, held.result.changed_files, held.publication.state) == (job.id, ("new.txt",), "pending")
    assert "+hello" in held.result.patch
    client.approve(job.id)
    publication = client.wait(job.id, SECONDS).publication
    assert (publication.state, publication.branch) == ("published", f"shunter/{job.id}")


def test_a_job_that_changes_nothing_has_no_patch(client):
    job = run(client, repo="api", require_changes=True)
    assert job.error.category == "verify_failed"
    assert not run(client, repo="api").result.patch


def test_files_go_in_and_artifacts_come_out(client):
    options = {"files": {"in.bin": b"\0"}, "artifacts": ["out/**/*.md", "*.log"], "metadata": {"row": 1}}
    job = run(client, "REPORT", **options)
    assert (job.files, job.metadata, job.result.artifacts) == (("in.bin",), {"row": 1}, ("out/deep/r.md",))
    assert "No file matches the artifact pattern *.log" in job.result.warnings
    assert client.artifact(job.id, "out/deep/r.md") == b"sum\n"
    with pytest.raises(JobNotFound):
        client.artifact(job.id, "out/x.log")
    assert client.follow_up(job.id, "more").files == ("in.bin",)


def test_a_lock_is_held_by_one_job_at_a_time(client, own):
    holder = running(client, lock=own)
    second = client.submit("task", lock=own)
    assert (second.state, second.waiting.reason) == ("waiting", "lock")
    client.cancel(holder.id)
    assert client.wait(second.id, SECONDS).state == "succeeded"


def test_a_follow_up_inherits_from_a_job_that_has_ended(client, own):
    first = run(client, tags=[own])
    second = client.wait(client.follow_up(first.id, "more").id, SECONDS)
    assert (second.state, second.follows, second.tags) == ("succeeded", first.id, (own,))


def test_a_tenant_is_held_to_its_limits_and_its_own_jobs(client, own):
    with pytest.raises(InvalidInput):
        client.submit("task", tenant="small", priority=9)
    job = run(client, tenant=own)
    assert client.ids(tenant=own) == [job.id]
    assert [row.attempts for row in client.usage(tenant=own)] == [1]
    assert [row.attempts for row in client.usage(by=["tenant", "repo"]) if row.tenant == own] == [1]
    assert [each.success_rate for each in client.stats(tenant=own)] == [1]
    assert run(client, tenant=own, after=[job.id]).state == "succeeded"
    with pytest.raises(JobNotFound):
        client.submit("task", tenant="small", after=[job.id])


def test_a_schedule_is_kept_paused_run_and_removed(client, own):
    saved = client.schedule(own, "task", cron="0 3 29 2 *")
    assert (saved.next_run_at.day, saved.warnings) == (29, ())
    assert client.pause_schedule(own, by="ann").next_run_at is None
    job = client.wait(client.run_schedule(own).id, SECONDS)
    assert client.ids(schedule=own) == [job.id]
    resumed = client.resume_schedule(own)
    assert (resumed.runs, resumed.last_run.job_id, resumed.last_run.state) == (1, job.id, "succeeded")
    assert [schedule.name for schedule in client.schedules()] == [own]
    assert client.unschedule(own).request == {"prompt": "task"}
    for missing in (client.get_schedule, client.pause_schedule, client.run_schedule, client.unschedule):
        with pytest.raises(JobNotFound):
            missing(own)


def test_identical_searches_in_flight_are_one_job(client, own):
    first = client.search(f"HANG {own}", chain="main")
    assert client.search(f"HANG {own}", chain="main").id == first.id
    assert client.wait(client.search(own, chain="main").id, SECONDS).result.text == "ok"


def test_a_team_line_runs_stage_by_stage(client, own):
    team_run = client.wait_team(client.team("@pm think -> @ba write", team=own, chain="main"), SECONDS)
    first, second = team_run.jobs
    assert (second.after, second.state, second.agent) == ((first.id,), "succeeded", "ba")
    assert "pm" in [status.name for status in client.agents(own)]


def test_a_tracker_is_written_and_built(client, tmp_path, own):
    (tmp_path / "PRD.md").write_text("PLAN a stamp card")
    client.tracker(tmp_path / "PRD.md", tmp_path, wait_timeout=SECONDS)
    written = json.loads((tmp_path / ".aprd" / "tracker.json").read_text())
    assert [feature["id"] for feature in written["features"]] == ["F001", "F002"]

    build = client.build(trackers.tracker_data(trackers.feature(1, name=own)), "api", wait_timeout=SECONDS)
    assert (build.succeeded, build.job.result.changed_files) == (True, ("new.txt",))
    assert client.get_build(build.id).features[0].state == "built"


def test_the_fleet_can_be_asked_about_itself(client):
    running(client, chain="spare")
    assert client.overview().jobs["running"] == 1
    assert [status.running for status in client.backends() if status.name == "spare"] == [1]
    assert len(client.workers()) == 1
    assert isinstance(client.findings(), list)
    assert client.resend_webhooks().jobs == ()
    with pytest.raises(Conflict):
        client.resend_webhook(run(client).id)
