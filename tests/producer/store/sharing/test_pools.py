"""Which member of a pool a job gets."""

from shunter.model.failures import Category, Failure
from shunter.model.pools import model_for

POOLS = {"any": ("a", "b")}


def backends_of(job):
    return [attempt.backend for attempt in job.attempts]


def test_a_pool_spreads_jobs_that_run_together_or_one_after_another(shared):
    shared.join(pools=POOLS)
    shared.add(8, chain="any")
    assert [job.attempts[0].backend for job in shared.serve(4)] == ["a", "b", "a", "b"]
    assert sorted(shared.take().attempt.backend for _ in range(4)) == ["a", "a", "b", "b"]


def test_a_job_tries_each_member_that_runs_out_of_quota_before_it_falls_through(shared):
    shared.join(pools=POOLS)
    first, second = shared.add(2, chain="any,c")
    for _ in range(2):
        shared.finish(shared.take(), Failure.of(Category.QUOTA, "spent"))
    shared.serve(2)
    assert backends_of(shared.get(first)) == ["a", "b", "c"]
    assert backends_of(shared.get(second)) == ["c"]
    assert shared.get(first).chain == ("any", "c")


def test_a_full_pool_is_waited_for_and_any_members_slot_will_do(shared):
    shared.join(pools=POOLS, limits={"a": 1, "b": 1})
    ids = shared.add(3, chain="any,c")
    _, on_b = shared.take(), shared.take()
    assert shared.take() is None
    assert shared.get(ids[2]).waiting.detail == "a is at its limit of 1 at once, b is at its limit of 1 at once"
    shared.finish(on_b)
    assert shared.take().attempt.backend == "b"


def test_a_closed_pool_is_waited_for_and_any_member_reopens_it(shared):
    shared.join(pools=POOLS)
    for member in "ab":
        shared.store.fleet.pause(member, "paused")
    [job_id] = shared.add(chain="any")
    assert shared.take() is None
    assert shared.get(job_id).waiting.detail == "a is paused, b is paused"
    shared.store.fleet.resume("b")
    assert shared.take().attempt.backend == "b"


def test_a_closed_member_is_probed_although_another_is_open(shared):
    shared.join(pools=POOLS)
    shared.add(2, chain="any")
    shared.finish(shared.take(), Failure.of(Category.QUOTA, "spent"))
    shared.serve(1)
    shared.raw.hset("shunter:backend:a", mapping={"probe_at": 1, "reopens_at": 1})
    shared.serve(1)
    assert shared.store.fleet.backend("a").state == "open"


def test_a_worker_takes_the_members_that_it_can_serve(shared):
    shared.join("lacking", pools=POOLS, backends="b")
    shared.join("whole", pools=POOLS)
    shared.add(3, chain="any")
    assert [shared.take("lacking").attempt.backend for _ in range(3)] == ["b", "b", "b"]


def test_a_job_waits_for_a_full_member_rather_than_try_one_that_nobody_can_serve(shared):
    shared.join(pools=POOLS, backends="b", limits={"b": 1})
    _, second = shared.add(2, chain="any")
    assert shared.take().attempt.backend == "b"
    assert shared.take() is None
    assert shared.get(second).waiting.reason == "backend_full"


def test_a_retry_after_a_backoff_stays_on_its_member(shared):
    shared.join(pools=POOLS)
    [job_id] = shared.add(chain="any")
    shared.finish(shared.take(), Failure.of(Category.CRASHED, "crashed"))
    shared.raw.zadd("shunter:due", {job_id: 1})
    shared.sweep()
    assert shared.take().attempt.backend == "a"


def test_a_members_own_model_beats_its_pools():
    models = {"any": "large", "b": "small"}
    assert [model_for(backend, models, POOLS) for backend in "abc"] == ["large", "small", None]
