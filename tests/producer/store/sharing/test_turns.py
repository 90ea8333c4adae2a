"""Tenants that compete for workers, or for a backend's slots."""

from collections import Counter

import pytest


def tenants_of(jobs):
    return [job.tenant for job in jobs]


@pytest.mark.parametrize(("flood", "few"), [("big", "small"), (None, "small"), ("big", None)])
@pytest.mark.parametrize("flood_priority", [5, 9])
def test_a_few_jobs_start_soon_behind_a_flood_and_cost_few_claims(shared, flood, few, flood_priority):
    shared.join()
    shared.add(60, tenant=flood, priority=flood_priority)
    shared.serve(3)
    ids = shared.add(5, tenant=few)
    shared.claims = 0
    assert {job.id for job in shared.serve(10) if job.tenant == few} == set(ids)
    assert shared.claims <= 20


def test_shares_follow_the_weights_and_every_job_runs_once(shared):
    shared.join(tenants={"heavy": {"weight": 3}, "light": {"weight": 0.5}})
    ids = [*shared.add(20, tenant="light"), *shared.add(20), *shared.add(30, tenant="heavy")]
    first = shared.serve(36)
    assert Counter(tenants_of(first)) == {"heavy": 24, None: 8, "light": 4}
    assert sorted(job.id for job in [*first, *shared.serve(34)]) == sorted(ids)
    assert shared.take() is None


def test_each_tenants_jobs_go_by_priority_and_then_by_age(shared):
    shared.join()
    shared.add(20, tenant="big", priority=9)
    low = shared.add(3, tenant="small", priority=1)
    high = shared.add(3, tenant="small", priority=7)
    assert [job.id for job in shared.serve(12) if job.tenant == "small"] == [*high, *low]


def test_an_idle_tenant_saves_up_no_turns(shared):
    shared.join()
    shared.add(1, tenant="idle")
    shared.add(20, tenant="one")
    shared.add(20, tenant="two")
    shared.serve(19)
    shared.add(10, tenant="idle")
    assert tenants_of(shared.serve(9)).count("idle") in (3, 4)


def test_slots_that_free_at_the_same_moment_are_shared_too(shared):
    shared.join()
    shared.add(30, tenant="big")
    shared.add(30, tenant="small")
    leases = []
    while len(leases) < 8:
        messages = [shared.pop() for _ in range(8 - len(leases))]
        leases += filter(None, map(shared.claim, messages))
    assert Counter(lease.job.tenant for lease in leases) == {"big": 4, "small": 4}


def test_held_jobs_cost_their_tenant_no_turn(shared):
    shared.join()
    shared.store.fleet.pause("b", "paused")
    shared.add(20, tenant="big")
    shared.add(8, tenant="small", chain="b")
    shared.add(3, tenant="small")
    assert tenants_of(shared.serve(6)).count("small") == 3


def test_tenants_share_a_worker_across_its_queues_and_no_other(shared):
    shared.join(queues=("one", "two"))
    shared.add(20, tenant="big", queue="one", priority=9)
    shared.add(3, tenant="elsewhere", queue="three")
    shared.add(3, queue="two")
    assert Counter(tenants_of(shared.serve(6))) == {"big": 3, None: 3}


def test_jobs_on_a_detour_take_turns_too(shared):
    shared.join("sick", backends="b")
    shared.join("healthy")
    shared.add(30, tenant="big")
    shared.add(3, tenant="small")
    shared.add(3)
    assert shared.take("sick") is None
    served = shared.serve(9, "healthy", shared.sweep("healthy"))
    assert Counter(tenants_of(served)) == {"big": 3, "small": 3, None: 3}


def test_a_tenants_lost_message_is_noticed_and_a_backlog_is_not(shared):
    shared.join()
    lost, *behind = [*shared.add(2, tenant="one"), *shared.add(1)]
    shared.pop()
    shared.sweep()
    soon = shared.store.fleet.clock_seconds() + 60
    assert shared.raw.zrangebyscore("shunter:due", 0, soon) == [lost]
    assert shared.store.fleet.overview().queues == {"default": len(behind)}
    shared.raw.hset(f"shunter:job:{behind[0]}", "queued", 1)
    assert shared.store.fleet.overview().oldest_queued_seconds > 86400


def pass_the_slot_on(shared, lease, count):
    served = []
    for _ in range(count):
        assert shared.take() is None
        shared.finish(lease)
        lease = shared.take()
        served.append(lease.job)
    return served


def test_a_backends_slots_are_shared_by_weight(shared):
    shared.join(tenants={"heavy": {"weight": 3}}, limits={"a": 1})
    shared.add(20, priority=9)
    lease = shared.take()
    shared.add(20, tenant="light")
    shared.add(20, tenant="heavy")
    assert Counter(tenants_of(pass_the_slot_on(shared, lease, 20))) == {"heavy": 12, "light": 4, None: 4}


def test_a_freed_slot_is_taken_before_a_flood_has_been_parked(shared):
    shared.join(limits={"a": 1})
    shared.add(200, tenant="big", priority=9)
    lease = shared.take()
    [job_id] = shared.add(tenant="small")
    shared.claim(shared.pop())
    shared.claims = 0
    started = []
    for _ in range(2):
        shared.finish(lease)
        lease = shared.take()
        started.append(lease.job.id)
        if lease.job.id == job_id:
            break
    assert job_id in started
    assert shared.claims < 10


def test_a_backend_that_reopens_wakes_each_tenant_in_its_first_step(shared):
    shared.join()
    shared.store.fleet.pause("a", "paused")
    shared.add(80, tenant="big")
    shared.add(3, tenant="small")
    assert shared.take() is None
    assert shared.store.fleet.backend("a").waiting == 83
    shared.store.fleet.resume("a")
    assert tenants_of(shared.serve(6)).count("small") == 3


def test_without_tenants_a_job_costs_one_message_and_no_key(shared):
    shared.join()
    shared.add(5)
    shared.serve(5)
    assert (shared.messages, shared.claims) == (5, 5)
    assert shared.raw.keys("*tenant*") == shared.raw.keys("*turns*") == []
