import json
import os

from tests.support.agents import ANSWER, OVERLOADED, held_until
from tests.support.fleet import categories
from tests.support.waiting import until
from tests.system.faults.scenes import LEASE_SECONDS, await_sweeps, messages, stored_keys

BACKLOG = int(os.environ.get("BACKLOG_JOBS", 2000))


def test_lost_messages_are_sent_again(fleet, stage):
    fleet.configure(backends={"a": stage.agent(ANSWER)})
    jobs = fleet.client.submit_many(["first", "middle", "kept", "last"])
    for lane, message in messages(fleet.redis):
        if jobs[2].id not in message:
            fleet.redis.raw.lrem(lane, 1, message)

    fleet.worker()

    assert [categories(fleet.client.wait(job.id, 60)) for job in jobs] == [[("a", None)]] * 4
    assert [stage.runs(job) for job in jobs] == [1] * 4


def test_duplicated_and_late_messages_change_nothing(fleet, stage):
    fleet.configure(backends={"a": stage.agent(held_until(stage.gate))})
    job = fleet.client.submit("task")
    [(lane, message)] = messages(fleet.redis)

    def deliver_copies():
        """A lane is served in order, so once a later job has been taken, so have the copies."""
        fleet.redis.raw.lpush(lane, *[message] * 20)
        stage.await_run(fleet.client.submit("behind the copies"))

    fleet.redis.raw.lpush(lane, *[message] * 20)
    fleet.worker()
    fleet.worker()
    deliver_copies()
    stage.gate.touch()
    job = fleet.client.wait(job.id, 60)
    deliver_copies()

    assert fleet.client.get(job.id) == job
    assert (categories(job), stage.runs(job)) == ([("a", None)], 1)


def test_messages_that_are_not_ours_stop_no_worker(fleet, stage):
    fleet.configure(backends={"a": stage.agent(ANSWER)})
    job = fleet.client.submit("task")
    [(lane, message)] = messages(fleet.redis)
    strange = [json.dumps(json.loads(message) | {"body": body}) for body in ("[[], {}, null]", "{")]
    fleet.redis.raw.rpush(lane, "not json", "{}", "[]", message.replace("shunter.prompt", "other.task"), *strange)

    worker = fleet.worker()

    assert fleet.client.wait(job.id, 60).state == "succeeded"
    assert worker.stop() == 0


def test_a_job_and_a_wait_longer_than_the_visibility_timeout_run_once(fleet, stage):
    """The timeout is cut to a second, and Celery is asked to restore overdue messages as often."""
    (fleet.folder / "sitecustomize.py").write_text(
        "from kombu.transport.redis import Channel\nChannel.visibility_timeout = Channel.unacked_restore_interval = 1\n"
    )
    backends = {"held": stage.agent(held_until(stage.gate)), "flaky": stage.agent(OVERLOADED, ANSWER)}
    fleet.configure(backends=backends, lease_seconds=LEASE_SECONDS, retry={"backoff_seconds": LEASE_SECONDS})
    for _ in range(2):
        fleet.worker(env={"PYTHONPATH": str(fleet.folder)})
    held, flaky = (fleet.client.submit("task", chain=name) for name in backends)
    stage.await_run(held)

    def ended_with_nothing_to_restore():
        assert not [key for key in stored_keys(fleet.redis) if "unacked" in key]
        return fleet.client.get(flaky.id).ended

    until(ended_with_nothing_to_restore, 60)
    stage.gate.touch()
    assert categories(fleet.client.wait(held.id, 60)) == [("held", None)]
    assert (stage.runs(held), stage.runs(flaky)) == (1, 2)


def test_a_backlog_is_not_multiplied(fleet, stage):
    fleet.configure(backends={"a": stage.agent(held_until(stage.gate))}, concurrency=2, lease_seconds=LEASE_SECONDS)
    jobs = fleet.client.submit_many(["task"] * BACKLOG)
    fleet.worker()
    fleet.worker()
    until(lambda: len(fleet.client.ids(state="running")) == 4, 60)

    await_sweeps(fleet, LEASE_SECONDS)

    waiting = [message for lane, message in messages(fleet.redis) if "default" in lane]
    assert len(waiting) == BACKLOG - 4
    assert len(fleet.client.get(jobs[-1].id).history) == len(jobs[-1].history)
    assert int(fleet.redis.raw.get("shunter:position")) < BACKLOG + 10  # every message ever sent


def test_a_due_retry_does_not_wait_behind_a_full_worker_while_another_is_idle(fleet, stage):
    backends = {"flaky": stage.agent(OVERLOADED, ANSWER), "held": stage.agent(held_until(stage.gate))}
    fleet.configure(backends=backends, concurrency=1, retry={"backoff_seconds": 3})
    flaky = fleet.client.submit("task", chain="flaky")
    full = fleet.worker()
    fleet.await_job(flaky, lambda job: job.attempts and job.attempts[0].error)
    until(lambda: not messages(fleet.redis))
    held = fleet.client.submit("task", chain="held")
    stage.await_run(held)

    fleet.worker()

    flaky = fleet.client.wait(flaky.id, 60)
    assert categories(flaky) == [("flaky", "overloaded"), ("flaky", None)]
    assert fleet.client.get(held.id).state == "running"
    stage.gate.touch()
    assert full.stop() == 0
    assert stage.runs(flaky) == 2
