"""Which worker gets a job when their hosts differ."""

import json

import pytest

from shunter.model.failures import Category, Failure
from shunter.store.worker_side.leases import Blame, PutBack

NO_LOGIN = Blame("backend", "a", "Not logged in", 300, paid=False)
EXCUSED = Failure.of(Category.AUTH, "Not logged in", host_fault="backend").model_copy(update={"excused": True})


def faults(scheduler, worker):
    return list(scheduler.raw.hkeys(f"shunter:faults:{worker}"))


def change_fault(scheduler, worker, **fields):
    name = f"shunter:faults:{worker}"
    scheduler.raw.hset(name, "backend:a", json.dumps(json.loads(scheduler.raw.hget(name, "backend:a")) | fields))


@pytest.fixture
def logged_out(scheduler):
    """Two workers, of which `sick` has just failed a job for want of a login."""
    scheduler.announce("sick")
    scheduler.announce("healthy")
    scheduler.submit(3)
    lease = scheduler.take("sick")
    assert scheduler.leases.blame_host(lease, NO_LOGIN).other_worker
    scheduler.finish(lease, EXCUSED)
    assert scheduler.take("sick") is None


@pytest.mark.parametrize(
    "lack",
    [
        {"backends": "b"},
        {"repos": ()},
        {"max_access": "read-only"},
        {"features": []},
        {"withheld": [{"scope": "host", "message": "No space left"}]},
        {"withheld": [{"scope": "backend", "name": "a", "message": "Not installed"}]},
    ],
)
def test_jobs_wait_for_the_able_worker_in_their_order_with_one_more_message_and_no_history(scheduler, lack):
    able = {"repos": ["a, b"], "features": ["publish"]}
    scheduler.announce("sick", **able | lack)
    scheduler.announce("healthy", **able)
    options = {"repo": "a, b", "access": "edit", "features": ["publish"], "chain": "ab"}
    low, middle, high = (scheduler.submit(2, priority=priority, **options) for priority in (4, 8, 9))

    assert scheduler.take("sick") is scheduler.take("sick") is None

    assert scheduler.messages == 12
    assert scheduler.store.fleet.overview().queues == {"default": 6}
    assert [line.event for line in scheduler.get(low[0]).history] == ["submitted", "queued"]
    between = scheduler.submit(priority=5)
    assert [scheduler.take("healthy").job.id for _ in range(7)] == high + middle + between + low


def test_a_worker_of_another_queue_is_not_waited_for(scheduler):
    scheduler.announce("sick", backends="b")
    scheduler.announce("elsewhere", queues=["other"])
    scheduler.submit()
    lease = scheduler.take("sick")
    assert scheduler.leases.blame_host(lease, None).lacks == {"sick": "it has no backend a"}


def test_with_the_backend_nowhere_a_job_goes_to_a_worker_on_which_it_can_fall_back(scheduler):
    scheduler.announce("sick", backends="b")
    scheduler.announce("has the repo", backends="b", repos=["app"])
    scheduler.submit(chain="ab", repo="app")
    assert scheduler.take("sick") is None
    assert scheduler.take("has the repo")


def test_jobs_come_back_from_a_detour_once_its_last_worker_has_been_gone_for_a_lease(scheduler, logged_out):
    scheduler.store.fleet.leave("healthy")
    assert scheduler.take("sick") is None
    for lane in scheduler.raw.zrange("shunter:detours", 0, -1):
        scheduler.raw.zadd("shunter:detours", {lane: 1})
    assert all(scheduler.take("sick") for _ in range(3))


def test_a_host_tries_one_job_when_its_time_has_come_and_recovers_if_that_works(scheduler, logged_out):
    change_fault(scheduler, "sick", retry_at=1)
    lease = scheduler.take("sick")
    assert (lease.tries_sick_host, scheduler.take("sick")) == (True, None)
    scheduler.finish(lease)
    assert faults(scheduler, "sick") == []
    assert scheduler.take("sick")


@pytest.mark.parametrize(("paid", "left"), [(False, []), (True, ["backend:a"])])
def test_a_try_that_runs_for_long_has_passed_unless_the_fault_comes_after_the_agent(scheduler, logged_out, paid, left):
    change_fault(scheduler, "sick", retry_at=1, paid=paid)
    lease = scheduler.take("sick")
    scheduler.raw.hset(f"shunter:job:{lease.job.id}", "started", 1)
    scheduler.announce("sick")
    assert faults(scheduler, "sick") == left


def test_resuming_a_backend_reopens_it_on_each_host(scheduler, logged_out):
    scheduler.store.fleet.resume("a")
    assert all(scheduler.take("sick") for _ in range(3))


def test_two_sick_hosts_do_not_pass_a_job_between_them_for_ever(scheduler, logged_out):
    change_fault(scheduler, "sick", retry_at=1)
    assert not scheduler.leases.blame_host(scheduler.take("healthy"), NO_LOGIN).other_worker


def test_a_job_is_put_back_at_the_front_for_an_outdated_worker(scheduler):
    scheduler.announce("sick", backends="b")
    scheduler.announce("outdated", features=None)
    ids = scheduler.submit(3)
    with pytest.raises(PutBack):
        scheduler.take("sick")
    assert [scheduler.take("outdated").job.id for _ in ids] == ids


def test_after_an_outage_a_sick_worker_waits_for_the_others_to_come_back(scheduler):
    scheduler.announce("sick", backends="b")
    scheduler.announce("healthy")
    scheduler.submit()
    scheduler.raw.zadd("shunter:alive", {"sick": 1, "healthy": 1})
    with pytest.raises(PutBack):
        scheduler.take("sick")
    scheduler.announce("sick", backends="b")
    assert scheduler.take("sick") is None
    assert scheduler.take("healthy")


def test_a_job_waits_until_a_worker_has_its_features_under_a_reason_that_old_producers_can_read(scheduler):
    scheduler.announce("worker")
    [job_id] = scheduler.submit(features=["lock", "publish"])
    assert scheduler.take() is None

    waiting = scheduler.get(job_id).waiting
    assert (waiting.reason, waiting.detail) == ("worker", "no worker of queue default supports lock, publish")
    assert scheduler.raw.hget(f"shunter:job:{job_id}", "reason") == "backend_closed"

    scheduler.announce("upgraded", features=["lock", "publish"])
    assert scheduler.take() is None
    assert scheduler.take("upgraded").job.id == job_id


def test_a_newer_reason_is_stale_once_an_outdated_worker_has_moved_the_job(scheduler):
    scheduler.announce("worker")
    [job_id] = scheduler.submit(features=["lock"])
    scheduler.take()
    scheduler.raw.hincrby(f"shunter:job:{job_id}", "ticket")
    assert scheduler.get(job_id).waiting.reason == "backend_closed"
