"""`[notify]`, with real workers, Apprise and a receiver on loopback."""

import json
import re

import pytest

from tests.support.agents import ANSWER, LOGGED_OUT, QUOTA, REFUSED, agent
from tests.support.receiver import Receiver, silence
from tests.support.waiting import until

TOKEN = "made-up-token-0123456789"
DASHBOARD = "https://shunter.example.com"


def configure(fleet, *receivers, settle_seconds=1, **settings):
    urls = [f"json://{receiver.host}/{TOKEN}" for receiver in receivers]
    notify = {"urls": urls, "settle_seconds": settle_seconds}
    return fleet.configure(notify=notify, dashboard_url=DASHBOARD, **settings).client


def messages(receiver):
    return [json.loads(call.body) for call in receiver.calls]


def titles(receiver):
    return [message["title"].removeprefix("Shunter: ") for message in messages(receiver)]


def await_silence(fleet):
    """Returns once the fleet has looked twice more, and owes nothing."""
    raw = fleet.redis.raw
    looks = int(raw.hget("shunter:notify", "version") or 0)
    until(lambda: int(raw.hget("shunter:notify", "version") or 0) >= looks + 2, 60)
    until(lambda: not raw.keys("shunter:notify:outbox:*"), 60)


@pytest.mark.parametrize("outage", [QUOTA, LOGGED_OUT], ids=["quota", "auth"])
def test_an_outage_seen_by_three_workers_is_one_message_and_its_end_another(fleet, outage):
    mended = fleet.folder / "mended"
    everyone_has_begun = f"touch {fleet.folder}/began-$$; until [ $(ls {fleet.folder}/began-* | wc -l) -ge 3 ]"
    script = f"{everyone_has_begun}; do sleep 0.05; done; if [ -e {mended} ]; then {ANSWER}; else {outage}; fi"
    with Receiver() as receiver:
        backends = {"a": agent(script), "b": agent(ANSWER)}
        client = configure(fleet, receiver, settle_seconds=3, backends=backends, concurrency=1)
        workers = [fleet.spawn("worker") for _ in range(3)]
        for worker in workers:
            worker.await_text("worker_ready")
        jobs = [client.submit("task") for _ in range(9)]
        ended = [client.wait(job.id, 60) for job in jobs]
        assert len({one.worker for job in ended for one in job.attempts if one.backend == "a"}) == 3
        receiver.await_calls(1)
        await_silence(fleet)
        [opening] = messages(receiver)
        assert f"{DASHBOARD}/" in opening["message"]

        mended.touch()
        client.resume("a")
        receiver.await_calls(2)
        await_silence(fleet)
        assert titles(receiver)[1:] == [f"Cleared: {titles(receiver)[0]}"]


def test_failures_are_told_by_cause_and_a_batch_once_but_not_a_schedules_run(fleet):
    with Receiver() as receiver:
        backends = {"a": agent(f"if grep -q bad; then {REFUSED}; else {ANSWER}; fi")}
        client = configure(fleet, receiver, backends=backends)
        jobs = client.submit_many(["good", *["bad"] * 30], batch_name="night")
        fleet.worker()
        client.schedule("hourly", "good", every=3600)
        client.wait(client.run_schedule("hourly").id, 60)
        client.wait_batch(jobs[0].batch, 60)
        until(lambda: all(words in str(messages(receiver)) for words in ("#finding-failed-refused", "/batches/")))
        await_silence(fleet)
        text = "\n".join(f"{message['title']}\n{message['message']}" for message in messages(receiver))
        assert (text.count(f"{DASHBOARD}/#finding-failed-refused"), text.count(f"{DASHBOARD}/batches/")) == (1, 1)
        assert "The batch night has ended: 1 succeeded, 30 failed" in text
        assert f"{DASHBOARD}/batches/{jobs[0].batch}" in text

        client.acknowledge_many(failed_as="refused")
        told = re.search(r"\d+ jobs? failed as refused", text)[0]
        until(lambda: titles(receiver)[-1] == f"Cleared: {told}", 60)


def test_a_receiver_that_is_down_loses_nothing_and_holds_up_nobody(fleet):
    with Receiver(503) as down, Receiver(silence) as hung, Receiver() as up:
        client = configure(fleet, down, hung, up, backends={"a": agent(ANSWER), "b": agent(ANSWER)}, settle_seconds=0)
        first = fleet.worker()
        client.pause("b")
        up.await_calls(1)
        assert fleet.run().state == "succeeded"
        client.resume("b")
        up.await_calls(2)
        first.await_text("notification_retrying")
        doctor = fleet.cli("doctor", "--json").stdout
        assert "It is owed 2 messages" in doctor
        assert "503" in doctor

        down.answers[:] = [204]
        until(lambda: titles(down)[-1].startswith("Cleared"), 180)
        assert titles(down)[-2:] == titles(up) == ["b is paused", "Cleared: b is paused"]
        stored = [fleet.redis.raw.hgetall(key) for key in fleet.redis.raw.keys("shunter:notify:receiver:*")]
        assert TOKEN not in f"{first.text} {doctor} {stored}"


def test_a_full_redis_is_told(fleet):
    with Receiver() as receiver:
        configure(fleet, receiver, backends={"a": agent(ANSWER)})
        fleet.redis.raw.config_set("maxmemory", fleet.redis.raw.info()["used_memory"] // 2)
        fleet.worker()
        receiver.await_calls(1)
        fleet.redis.raw.config_set("maxmemory", 0)
        receiver.await_calls(2)
        full = "Redis is full, so new jobs are refused"
        assert titles(receiver) == [full, f"Cleared: {full}"]


def test_a_bad_url_is_refused_by_its_place_and_never_shown(fleet):
    env = {"SHUNTER_NOTIFY__URLS": f"json://127.0.0.1/{TOKEN} nonsense://{TOKEN}"}
    worker, doctor = fleet.cli("worker", env=env), fleet.cli("doctor", "--json", env=env)
    assert worker.returncode == 2
    assert "URL 2 of notify.urls" in worker.stderr
    statuses = {check["name"]: check["status"] for check in json.loads(doctor.stdout)["checks"]}
    assert [statuses[f"notify {name}"] for name in (1, 2, "links")] == ["ok", "error", "warning"]
    mistyped = fleet.cli("list", env={"SHUNTER_NOTIFY__URLS": json.dumps([[f"json://{TOKEN}"]])})
    assert "notify.urls" in mistyped.stderr
    assert TOKEN not in worker.stderr + doctor.stdout + doctor.stderr + mistyped.stderr
