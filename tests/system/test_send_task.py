"""The sender here is a plain Celery app, with Celery's own transport and result backend."""

import base64
import json
import re
import subprocess
import sys

import pytest
from celery import Celery

from shunter.store import Store
from shunter.store.worker_side.leases import Leases
from tests.support.agents import ECHO, agent
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer, free_port
from tests.support.waiting import until

PROMPT = "the merger closes on Tuesday"


def plain_app(redis):
    """It has no result backend, whose subscriptions would outlive the test's Redis."""
    return Celery("billing", broker=f"redis://127.0.0.1:{redis.port}", set_as_current=False)


def answer(fleet, sent):
    return json.loads(until(lambda: fleet.redis.raw.get(f"celery-task-meta-{sent.id}")))["result"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with RedisServer(port=free_port()) as redis, Fleet(tmp_path_factory.mktemp("celery"), redis) as fleet:
        fleet.start(backends={"echo": agent(ECHO)}, queues=["default", "night"], log_level="debug")
        yield fleet


@pytest.fixture
def app(running):
    with plain_app(running.redis) as app:
        yield app


def send(app, *args, options=None, **kwargs):
    return app.send_task("shunter.submit", args, kwargs, **{"queue": "shunter.default", **(options or {})})


def test_a_program_that_never_imports_shunter_gets_the_id_of_its_job_or_the_refusal(running):
    program = f"""
import sys
from celery import Celery
url = "redis://127.0.0.1:{running.redis.port}"
app = Celery(broker=url, backend=url)
sent = app.send_task("shunter.submit", kwargs={{"prompt": "hello", "tags": ["billing"]}}, queue="shunter.default")
print(sent.id, sent.get(timeout=60))
try:
    app.send_task("shunter.submit", kwargs={{"prompt": " "}}, queue="shunter.default").get(timeout=60)
except ValueError as error:
    print(error)
assert "shunter" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], env={}, capture_output=True, text=True, check=True)
    task_id, job_id, refusal = done.stdout.split(maxsplit=2)
    assert refusal == "invalid_input: The prompt is empty\n"
    job = running.client.wait(job_id, 60)
    assert (job.result.text, job.tags, job.idempotency_key) == ("hello", ("billing",), task_id)
    assert running.client.submit("hello", tags=["billing"], idempotency_key=task_id).id == job_id


def test_the_same_task_id_or_the_same_key_makes_one_job(running, app):
    again = {"options": {"task_id": "sent-twice"}, "prompt": "once", "tags": "once"}
    send(app, **again), send(app, **again)
    worker = running.processes[0]
    until(lambda: sum(event.get("task_id") == "sent-twice" for event in worker.events) == 2)
    assert len(running.client.list(tag="once")) == 1
    assert len({answer(running, send(app, prompt="keyed", idempotency_key="pr-812")) for _ in range(2)}) == 1


def test_the_job_goes_to_the_queue_that_the_task_was_sent_to(running, app):
    job = running.client.wait(answer(running, send(app, "in args", options={"queue": "shunter.night"})), 60)
    assert (job.queue, job.result.text) == ("night", "in args")


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"chain": ["ecko"]}, "unknown_backend.*Did you mean 'echo'"),
        ({"task": "x"}, "task: unknown field"),
        ({"options": {"countdown": 600}}, "Pass delay"),
        ({"options": {"expires": 600}}, "Pass delay or deadline"),
    ],
)
def test_a_refusal_reaches_the_caller_and_the_log(running, app, request_, cause):
    sent = send(app, prompt=PROMPT, tags="refused", **request_)
    assert re.search(cause, answer(running, sent)["exc_message"][0])
    [logged] = [event for event in running.processes[0].events if event.get("task_id") == sent.id]
    assert (logged["event"], logged["level"]) == ("submit_refused", "error")
    assert not running.client.list(tag="refused")


def test_the_prompt_is_in_no_event_and_no_log_line_even_if_the_message_is_wrong(running, app):
    events, worker = [], running.processes[0]
    with running.redis.raw.pubsub() as subscription:
        subscription.psubscribe("*shunter.events*")
        until(subscription.get_message)  # the confirmation

        def heard():
            while message := subscription.get_message():
                body = json.loads(base64.b64decode(json.loads(message["data"])["body"]))
                events.extend(body if isinstance(body, list) else [body])
            return {(event["type"], event.get("uuid")) for event in events}

        stored, refused = send(app, prompt=PROMPT), send(app, PROMPT, "more")
        app.send_task("shunter.sumbit", kwargs={"prompt": PROMPT}, queue="shunter.default")
        send(app, prompt=PROMPT, options={"serializer": "pickle"})
        told = {("task-received", stored.id), ("task-succeeded", stored.id), ("task-failed", refused.id)}
        until(lambda: told <= heard())
    worker.await_text("unknown task, 'shunter.sumbit'").await_text("Dropped an invalid task message")
    assert PROMPT not in json.dumps(events) + worker.text


def test_a_request_waits_in_redis_and_is_not_swept_away_with_stale_messages(tmp_path):
    with RedisServer(port=free_port()) as redis, Fleet(tmp_path, redis) as fleet, plain_app(redis) as app:
        fleet.configure(backends={"echo": agent(ECHO)})
        fleet.client.cancel(fleet.client.submit("stale", priority=9).id)
        send(app, prompt="kept")
        store = Store(fleet.client.settings)
        Leases(store.database, lease_seconds=10, log_bytes=1000).sweep()
        store.close()
        [message] = redis.lanes()["shunter.default"]
        assert "shunter.submit" in message
        fleet.worker()
        assert until(lambda: fleet.client.list(state="succeeded"))[0].result.text == "kept"
