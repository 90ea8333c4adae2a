"""A worker in a fleet where a later release writes kinds, categories and access levels that it does not know."""

import json

from tests.support.agents import ANSWER, held_until
from tests.support.fleet import categories
from tests.support.lost_workers import lose
from tests.support.waiting import until
from tests.system.faults.scenes import logged, messages


def record_key(fleet, job):
    [key] = fleet.redis.raw.scan_iter(f"*job:{job.id}")
    return key


def test_a_job_of_an_unknown_kind_stays_queued_for_a_worker_that_knows_it(fleet, stage):
    fleet.configure(backends={"a": stage.agent(ANSWER)})
    job = fleet.client.submit("task")
    [(lane, message)] = messages(fleet.redis)
    fleet.redis.raw.hset(record_key(fleet, job), "kind", "review")
    fleet.redis.raw.lset(lane, 0, message.replace("shunter.prompt", "shunter.review"))
    other = fleet.client.submit("behind it")

    worker = fleet.worker()

    assert fleet.client.wait(other.id, 60).state == "succeeded"
    [warning, *_] = until(lambda: logged(worker, "job_of_unknown_kind"))
    assert (warning["job_id"], warning["task"]) == (job.id, "shunter.review")
    assert (fleet.client.get(job.id).state, stage.runs(job)) == ("queued", 0)

    fleet.redis.raw.hset(record_key(fleet, job), "kind", "prompt")  # stands in for the arrival of such a worker
    assert categories(fleet.client.wait(job.id, 60)) == [("a", None)]


def test_an_unknown_access_level_is_refused_before_an_agent_is_paid(fleet, stage):
    fleet.configure(backends={"a": stage.agent(ANSWER)})
    job = fleet.client.submit("task")
    key = record_key(fleet, job)
    spec = json.loads(fleet.redis.raw.hget(key, "spec"))
    fleet.redis.raw.hset(key, "spec", json.dumps(spec | {"access": "root"}))

    fleet.worker()

    job = fleet.client.wait(job.id, 60)
    assert (categories(job), stage.runs(job)) == ([("a", "config")], 0)
    assert "needs root access" in job.error.message


def test_a_lost_job_of_an_unknown_kind_with_an_unknown_category_is_sent_again(fleet, stage):
    steps = ("exit 1", held_until(stage.gate))
    doomed = fleet.start(backends={"a": stage.agent(*steps)}, retry={"backoff_seconds": 0.01})
    job = fleet.client.submit("task")
    stage.await_run(job, 2)
    key = record_key(fleet, job)
    outcome = json.loads(fleet.redis.raw.hget(key, "outcome:1"))
    outcome["error"]["category"] = "sandbox"
    fleet.redis.raw.hset(key, mapping={"kind": "review", "outcome:1": json.dumps(outcome)})

    lose(fleet, doomed)
    worker = fleet.worker()

    until(lambda: logged(worker, "job_of_unknown_kind"))
    job = fleet.client.get(job.id)
    assert (job.state, job.kind) == ("queued", "review")
    assert categories(job) == [("a", "sandbox"), ("a", "worker_lost")]
