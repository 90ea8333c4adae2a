"""The outbox of publications, with workers played by hand."""

from datetime import UTC, datetime

import pytest

from shunter.model.job import Result
from shunter.model.publication import Publication, own_branch
from shunter.store.worker_side.publications import Publications
from shunter_worker import policy

REPO = "/a path, with: separators"


@pytest.fixture
def outbox(scheduler):
    scheduler.announce("worker", repos=[REPO])
    return Publications(scheduler.store.database, 600)


def done(scheduler, outbox, *, repo=REPO, meanwhile=lambda job_id: None):
    """The id of a job whose agent has made a patch."""
    [job_id] = scheduler.submit()
    lease = scheduler.take()
    outbox.aim(job_id, repo, Publication(branch=own_branch(job_id)), needs_approval=False)
    meanwhile(job_id)
    now = datetime.now(UTC)
    attempt = lease.attempt.model_copy(update={"ended_at": now})
    verdict = policy.decide(lease.job, [attempt], lease.route, scheduler.settings, now, 0)
    scheduler.leases.record(lease, attempt, verdict, result=Result(text="ok", backend="a", patch="diff"))
    return job_id


def claim(outbox, needs_approval=False):
    [line] = outbox.due_lines()
    return outbox.claim(line, needs_approval=needs_approval)


def make_due(scheduler, job_id):
    [line] = scheduler.raw.keys("shunter:publications:*")
    scheduler.raw.zadd(line, {job_id: 0})


def test_only_the_latest_lease_records_and_the_jobs_after_it_wait_for_that(scheduler, outbox):
    job_id = done(scheduler, outbox)
    [later] = scheduler.submit(after=[job_id])
    publication = scheduler.get(job_id).publication
    assert [line.repo for line in outbox.due_lines()] == [REPO]
    lapsed = claim(outbox)
    assert outbox.due_lines() == []
    make_due(scheduler, job_id)
    current = claim(outbox)

    assert (outbox.renew(lapsed), outbox.succeed(lapsed, publication)) == (False, False)
    assert scheduler.get(later).state == "waiting"
    assert outbox.succeed(current, publication)
    assert (scheduler.get(job_id).publication.state, scheduler.get(later).state) == ("published", "queued")


def test_a_rate_limit_holds_back_the_repositorys_other_jobs_too(scheduler, outbox):
    first, _ = done(scheduler, outbox), done(scheduler, outbox)

    outbox.try_again(claim(outbox), scheduler.get(first).publication, 600, limit_seconds=600)

    assert claim(outbox) is None
    assert scheduler.get(first).publication.next_attempt_at > datetime.now(UTC)


def test_one_that_is_never_made_fails_visibly_and_a_retry_runs_no_agent(scheduler, outbox):
    job_id = done(scheduler, outbox)
    outbox.try_again(claim(outbox), Publication(branch="b", detail="HTTP 503"), 600)
    scheduler.raw.hset(f"shunter:job:{job_id}", "deadline", 1)
    scheduler.raw.zadd("shunter:due", {job_id: 1})

    scheduler.sweep()

    job = scheduler.get(job_id)
    assert (job.error.category, job.publication.state, job.result.patch) == ("expired", "failed", "diff")
    assert "HTTP 503" in job.error.message
    assert scheduler.store.fleet.overview().failed_publications == 1
    scheduler.store.database.run("retry", job_id, "by a test", "", "", "{}")
    assert (scheduler.take(), claim(outbox).job_id) == (None, job_id)


def test_a_cancel_stops_a_try_and_is_carried_out_even_if_its_worker_dies(scheduler, outbox):
    job_id = done(scheduler, outbox)
    lease = claim(outbox)

    assert scheduler.store.jobs.cancel(job_id, "Cancelled").cancel_requested
    assert not outbox.renew(lease)
    make_due(scheduler, job_id)
    assert (claim(outbox), scheduler.get(job_id).publication.state) == (None, "cancelled")


def test_work_that_ends_after_a_cancel_is_kept_and_not_published(scheduler, outbox):
    job = scheduler.get(done(scheduler, outbox, meanwhile=lambda job_id: scheduler.store.jobs.cancel(job_id, "Stop")))

    assert (job.state, job.result.patch, outbox.due_lines()) == ("cancelled", "diff", [])


def test_the_publishing_worker_enforces_its_own_rule_on_approval(scheduler, outbox):
    job_id = done(scheduler, outbox)

    assert (claim(outbox, needs_approval=True), scheduler.get(job_id).waiting.reason) == (None, "approval")
    scheduler.store.jobs.approve(scheduler.store.jobs.summary(job_id), "dana")
    assert claim(outbox, needs_approval=True).job_id == job_id


def test_one_that_a_command_leaves_behind_moves_to_the_default_queue(scheduler, outbox):
    def make_private(job_id):
        scheduler.raw.hset(f"shunter:job:{job_id}", "queue", "local-1")
        scheduler.raw.zadd("shunter:index:queue:local-1", {job_id: 1})

    done(scheduler, outbox, repo="app", meanwhile=make_private)
    assert [line.queue for line in outbox.due_lines()] == ["local-1"]

    scheduler.store.fleet.leave("private", ["local-1"])

    assert [line.queue for line in outbox.due_lines()] == ["default"]
