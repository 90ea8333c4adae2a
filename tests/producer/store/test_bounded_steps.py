"""No script's work grows with the number of jobs. Each test counts what one call changes, then lets sweeps finish."""

from itertools import pairwise

import pytest

MANY = 700
STEP = 250


@pytest.fixture
def parent(scheduler):
    [parent] = scheduler.submit()
    scheduler.submit(MANY, after=[parent])
    return parent


def assert_reaches_in_steps(scheduler, state, total):
    """After the first script nobody but the sweepers goes on, as if its caller had crashed."""
    counts = [0, scheduler.count(state)]
    while scheduler.leases.sweep().more:
        counts.append(scheduler.count(state))
    counts.append(scheduler.count(state))
    assert counts[-1] == total
    assert max(later - earlier for earlier, later in pairwise(counts)) <= STEP


def test_a_success_starts_its_dependents_in_steps(scheduler, parent):
    scheduler.finish(scheduler.take())
    assert_reaches_in_steps(scheduler, "queued", MANY)


def test_a_cancel_fails_its_dependents_in_steps(scheduler, parent):
    scheduler.store.database.run("cancel", parent, "Cancelled")
    assert_reaches_in_steps(scheduler, "failed", MANY)


def test_a_retry_revives_its_dependents_in_steps(scheduler, parent):
    scheduler.store.jobs.cancel(parent, "Cancelled")
    assert scheduler.count("failed") == MANY, "a caller that lives sees it through"
    scheduler.store.database.run("retry", parent, "by a test", "", "", "{}")
    assert_reaches_in_steps(scheduler, "waiting", MANY)


def test_a_job_that_ends_before_its_dependents_are_all_revived_still_starts_them_all(scheduler, parent):
    scheduler.store.jobs.cancel(parent, "Cancelled")
    scheduler.store.database.run("retry", parent, "by a test", "", "", "{}")
    ticket = scheduler.raw.hget(f"shunter:job:{parent}", "ticket")
    scheduler.finish(scheduler.leases.claim(parent, ticket, "token", "worker"))
    assert_reaches_in_steps(scheduler, "queued", MANY)
    assert not scheduler.raw.exists("shunter:visits", "shunter:visiting")


def test_a_long_chain_fails_and_is_revived_in_steps(scheduler):
    ids = scheduler.submit()
    for _ in range(300):
        ids += scheduler.submit(after=ids[-1:])
    scheduler.store.database.run("cancel", ids[0], "Cancelled")
    assert_reaches_in_steps(scheduler, "failed", 300)
    scheduler.store.database.run("retry", ids[0], "by a test", "", "", "{}")
    assert_reaches_in_steps(scheduler, "waiting", 300)


def test_a_backend_that_reopens_wakes_its_jobs_in_steps(scheduler):
    scheduler.store.fleet.pause("a", "Paused")
    scheduler.submit(MANY)
    assert scheduler.take() is None
    scheduler.store.fleet.resume("a")
    assert_reaches_in_steps(scheduler, "queued", MANY)


def test_jobs_expire_in_steps(scheduler):
    with scheduler.raw.pipeline() as pipeline:
        for job_id in scheduler.submit(MANY):
            pipeline.hset(f"shunter:job:{job_id}", "deadline", 1).zadd("shunter:due", {job_id: 1})
        pipeline.execute()
    assert_reaches_in_steps(scheduler, "failed", MANY)
