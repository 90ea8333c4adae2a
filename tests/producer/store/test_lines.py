"""Waiting lines: what they cost, and in which order they let jobs go."""

from datetime import UTC, datetime, timedelta

from shunter.model.failures import Category, Failure


def rate_limit():
    return Failure.of(Category.RATE_LIMIT, "Slow down", retry_at=datetime.now(UTC) + timedelta(seconds=59))


def end_the_closure(scheduler):
    scheduler.raw.hset("shunter:backend:a", mapping={"probe_at": 1, "reopens_at": 1})


def test_brief_rate_limits_cost_the_jobs_that_wait_for_a_slot_nothing(scheduler):
    scheduler.announce("worker", limits={"a": 1})
    ids = scheduler.submit(500)
    lease = scheduler.take()
    assert scheduler.take() is None
    sent = scheduler.messages

    for _ in range(4):
        scheduler.finish(lease, rate_limit())
        assert scheduler.take() is None
        end_the_closure(scheduler)
        scheduler.finish(scheduler.take())
        lease = scheduler.take()

    assert scheduler.messages - sent == 8, "one for each attempt"
    assert [line.event for line in scheduler.get(ids[-1]).history] == ["submitted", "queued", "waiting"]


def test_a_brief_closure_still_lets_a_job_with_another_backend_fall_back(scheduler):
    scheduler.announce("worker", limits={"a": 1})
    scheduler.submit(2)
    [flexible] = scheduler.submit(chain="ab")
    lease = scheduler.take()
    assert scheduler.take() is None
    scheduler.finish(lease, rate_limit())
    lease = scheduler.take()
    assert (lease.job.id, lease.attempt.backend) == (flexible, "b")


def test_reopening_a_limited_backend_wakes_only_as_many_as_it_has_slots(scheduler):
    scheduler.announce("worker", limits={"a": 2})
    ids = scheduler.submit(250)
    for _ in range(3):
        scheduler.store.fleet.pause("a", "Paused")
        assert scheduler.take() is None
        assert scheduler.get(ids[-1]).waiting.detail == "a is paused"
        sent = scheduler.messages
        scheduler.store.fleet.resume("a")
        scheduler.sweep()
        assert (scheduler.messages - sent, scheduler.get(ids[-1]).waiting.reason) == (2, "backend_full")
    assert [line.event for line in scheduler.get(ids[-1]).history].count("waiting") == 2


def test_no_job_overtakes_one_of_higher_priority_for_a_slot(scheduler):
    scheduler.announce("worker", limits={"a": 2})
    low = scheduler.submit(20, priority=0)
    running = [scheduler.take(), scheduler.take()]
    assert scheduler.take() is None
    scheduler.finish(running.pop())  # wakes a job of low priority, just before the others come
    high = scheduler.submit(10, priority=9)

    started = []
    while len(started) < 14:
        scheduler.submit(priority=0)
        while lease := scheduler.take():
            started.append(lease.job.id)
            running.append(lease)
        scheduler.finish(running.pop(0))

    assert set(started[:10]) == set(high)
    assert set(started[10:]) <= set(low), "and newcomers stay behind their elders"
