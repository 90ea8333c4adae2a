"""Who has a lock, and what passes it on."""

import pytest

from shunter.model.failures import Category, Failure


@pytest.fixture(autouse=True)
def _worker(shared):
    shared.join()


def test_the_jobs_of_a_lock_run_one_at_a_time_in_order_and_leave_nothing(shared):
    ids = shared.add(12, lock="deploy, then test")
    waiting = shared.get(ids[1]).waiting
    assert (waiting.reason, waiting.detail) == ("lock", "another job has the lock deploy, then test")
    for job_id in ids:
        lease = shared.take()
        assert lease.job.id == job_id
        assert shared.take() is None
        shared.finish(lease)
    assert shared.raw.keys("shunter:lock*") == []


def test_each_tenant_has_its_own_locks(shared):
    for tenant in (None, "one", "two"):
        shared.add(2, lock="deploy", tenant=tenant)
    assert {shared.take().job.tenant for _ in range(3)} == {None, "one", "two"}
    assert shared.take() is None


def test_a_more_urgent_job_goes_before_any_that_has_not_started(shared):
    usual = shared.add(2, lock="x")
    urgent = shared.add(lock="x", priority=7)
    lease = shared.take()
    most_urgent = shared.add(lock="x", priority=9)
    assert shared.take() is None
    shared.finish(lease)
    assert [lease.job.id, *(job.id for job in shared.serve(3))] == [*urgent, *most_urgent, *usual]


def test_a_lost_workers_job_keeps_the_lock_for_its_next_attempt(shared):
    first, _ = shared.add(2, lock="x")
    shared.take()
    shared.raw.zadd("shunter:due", {first: 1})
    [lease] = shared.leases.sweep(take_over_before=1e12).expired
    assert shared.take() is None
    shared.finish(lease, Failure.of(Category.WORKER_LOST, "gone"))
    assert shared.take().job.id == first
    assert shared.take() is None


def test_a_backoff_frees_the_lock_and_the_job_keeps_its_place(shared):
    first, second, third = shared.add(3, lock="x")
    shared.finish(shared.take(), Failure.of(Category.CRASHED, "crashed"))
    lease = shared.take()
    assert lease.job.id == second
    shared.raw.zadd("shunter:due", {first: 1})
    shared.sweep()
    assert shared.take() is None
    shared.finish(lease)
    assert [job.id for job in shared.serve(2)] == [first, third]


def test_a_job_that_waits_for_its_backend_keeps_the_lock(shared):
    shared.store.fleet.pause("b", "paused")
    ids = [*shared.add(lock="x", chain="b"), *shared.add(lock="x")]
    assert shared.take() is None
    shared.sweep()
    assert shared.take() is None
    shared.store.fleet.resume("b")
    assert [job.id for job in shared.serve(2)] == ids


def test_a_running_job_that_is_cancelled_keeps_the_lock_until_its_agent_has_ended(shared):
    first, second = shared.add(2, lock="x")
    lease = shared.take()
    shared.store.database.run("cancel", first, "cancelled")
    shared.sweep()
    assert shared.take() is None
    shared.finish(lease, Failure.of(Category.CANCELLED, "cancelled"))
    assert shared.take().job.id == second


@pytest.mark.parametrize("ending", ["cancel", "expiry", "delete"])
def test_a_job_that_ends_before_it_starts_passes_the_lock_on(shared, ending):
    first, second = shared.add(2, lock="x")
    if ending == "expiry":
        shared.raw.hset(f"shunter:job:{first}", "deadline", 1)
        shared.raw.zadd("shunter:due", {first: 1})
    else:
        shared.store.database.run("cancel", first, "cancelled")
    if ending == "delete":
        assert shared.store.database.run("delete", first, 0)[0] == "ok"
    shared.sweep()
    assert shared.take().job.id == second
