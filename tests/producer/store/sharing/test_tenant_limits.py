"""A tenant's limits on running jobs and on daily spending."""

import pytest

from tests.support.waiting import stay_within_one_day


def test_max_running_holds_across_workers_and_holds_nobody_else(shared):
    shared.join("one", tenants={"billing": {"max_running": 2}})
    shared.join("two", tenants={"billing": {"max_running": 9}})
    shared.join("three")
    ids = shared.add(4, tenant="billing")
    first, _second = shared.take("one"), shared.take("two")
    assert shared.take("three") is None
    waiting = shared.get(ids[2]).waiting
    assert (waiting.reason, waiting.detail) == ("tenant", "tenant billing is at max_running = 2")
    assert shared.raw.hget(f"shunter:job:{ids[2]}", "reason") == "backend_full", "for release 7963fd4"

    [other] = shared.add(tenant="other")
    assert shared.take("one").job.id == other
    shared.finish(first)
    assert shared.take("two").job.id == ids[2]
    assert shared.take("two") is None


@pytest.mark.parametrize(
    ("limit", "usage", "words"),
    [
        ({"daily_tokens": 100}, {"input_tokens": 30, "output_tokens": 20}, "daily_tokens = 100"),
        ({"daily_cost_usd": 0.5}, {"cost_usd": 0.25}, "daily_cost_usd = 0.5"),
    ],
)
def test_spending_on_any_backend_holds_a_tenant_until_the_next_day(shared, limit, usage, words):
    stay_within_one_day()
    shared.join(tenants={"billing": limit})
    for backend in "ab":
        shared.add(tenant="billing", chain=backend)
        shared.spend(shared.take(), **usage)
    [held] = shared.add(tenant="billing")
    assert shared.take() is None
    waiting = shared.get(held).waiting
    assert waiting.detail == f"tenant billing has reached {words}"
    assert waiting.until.timestamp() % 86400 == 0
    assert shared.store.fleet.spent_tenants() == {"billing": words}

    shared.raw.delete(*shared.raw.keys("shunter:spent:*"))
    shared.sweep()
    assert shared.take().job.id == held


def test_a_held_job_says_which_limit_holds_it_now_and_goes_when_that_is_lifted(shared):
    stay_within_one_day()
    shared.join(tenants={"billing": {"max_running": 1, "daily_tokens": 10}})
    _, held = shared.add(2, tenant="billing")
    lease = shared.take()
    assert shared.take() is None
    shared.spend(lease, input_tokens=10)
    assert "daily_tokens" in shared.get(held).waiting.detail
    shared.join()
    shared.sweep()
    assert shared.take().job.id == held


def test_a_slot_that_a_tenant_at_its_limit_cannot_use_goes_to_another_at_once(shared):
    shared.join(tenants={"capped": {"max_running": 1}}, limits={"a": 1})
    shared.add()
    lease = shared.take()
    shared.add(5, tenant="capped")
    others = shared.add(2, tenant="other")
    assert shared.take() is None
    shared.add(tenant="capped", chain="b")
    assert shared.take().attempt.backend == "b"
    for other in others:
        shared.finish(lease)
        lease = shared.take()
        assert lease.job.id == other


def test_a_tenants_limit_and_a_backends_together_let_every_job_run(shared):
    shared.join(tenants={"billing": {"max_running": 1}}, limits={"a": 1})
    shared.add(6, tenant="billing")
    shared.add(6, tenant="other")
    for _ in range(12):
        lease = shared.take()
        assert shared.take() is None
        shared.finish(lease)
    assert shared.count("succeeded") == 12
