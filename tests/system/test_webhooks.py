from datetime import UTC, datetime, timedelta

import pytest

from shunter import InvalidInput, Settings
from shunter.errors import InvalidSettings
from shunter.settings.messages import WebhookSettings
from shunter.store import Store
from shunter.store.worker_side.outbox import Outbox
from shunter_worker.background.webhooks import Fault, next_try_seconds, signing_key
from tests.support.agents import ECHO, REFUSED, agent
from tests.support.fleet import Fleet
from tests.support.lost_workers import make_due
from tests.support.receiver import SECRET, Receiver, dripping, silence, status
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

BACKENDS = {"echo": agent(ECHO), "second-time": agent(REFUSED, ECHO)}


def webhooks(**settings):
    return {"allowed_hosts": ["127.0.0.1"], "secret": SECRET, "backoff_seconds": 0.05, **settings}


def settled(fleet, job):
    return fleet.await_job(job, lambda job: job.webhook.state != "pending").webhook


def ended_unrun(fleet, url):
    """A job that owes a webhook, without the cost of running it."""
    return fleet.client.cancel(fleet.client.submit("task", webhook=url, delay=600).id)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with RedisServer() as redis, Fleet(tmp_path_factory.mktemp("webhooks"), redis) as fleet:
        fleet.start(backends=BACKENDS, chain=["echo"], webhooks=webhooks(attempts=3, timeout_seconds=120))
        yield fleet


def test_an_ended_job_is_sent_with_a_signature_that_the_standard_library_verifies(running):
    with Receiver() as receiver:
        job = running.run("naïve 🚂\u2028text", webhook=receiver.url + "?key=in-the-url")
        delivery = settled(running, job)
    [call] = receiver.calls
    message, expected = call.verified(), job.model_dump(mode="json")
    assert (message["type"], message["timestamp"]) == ("job.succeeded", expected["ended_at"])
    assert message["data"] | {"webhook": None} == expected | {"webhook": None}
    assert call.path == "/hook?key=in-the-url"
    assert (delivery.state, delivery.attempts, delivery.last_error) == ("delivered", 1, None)
    assert "in-the-url" not in running.processes[0].await_text("webhook_delivered").text


def test_every_try_has_the_same_id_and_each_ending_a_new_one(running):
    with Receiver(500, 404, 200) as receiver:
        job = running.run(chain="second-time", webhook=receiver.url)
        assert settled(running, job).attempts == 3
        running.client.retry(job.id)
        calls = receiver.await_calls(4)
        assert settled(running, job).attempts == 1
    assert [call.verified()["type"] for call in calls] == ["job.failed"] * 3 + ["job.succeeded"]
    ids = [call.headers["webhook-id"] for call in calls]
    assert ids[0] == ids[1] == ids[2] != ids[3]


def test_a_redirect_is_not_followed_and_the_final_failure_is_on_the_job_and_in_the_log(running):
    with Receiver() as elsewhere, Receiver(status(307, {"Location": elsewhere.url})) as receiver:
        job = running.run(webhook=receiver.url)
        delivery = settled(running, job)
    assert (delivery.state, delivery.attempts, delivery.next_attempt_at) == ("failed", 3, None)
    assert delivery.last_error == "HTTP 307 (redirects are not followed)"
    assert not elsewhere.calls
    assert running.client.get(job.id).state == "succeeded"
    worker = running.processes[0]
    until(lambda: [e for e in worker.events if e["event"] == "webhook_failed" and e["job_id"] == job.id])


def test_a_webhook_that_was_given_up_on_is_listed_and_counted_until_its_job_ends_anew(running):
    client, before = running.client, running.client.overview().failed_webhooks
    with Receiver(410, 200) as receiver:
        job = running.run(chain="second-time", webhook=receiver.url)
        assert settled(running, job).state == "failed"
        assert job.id in running.cli("list", "--webhook", "failed", "--json").stdout
        assert client.overview().failed_webhooks == before + 1
        client.retry(job.id)
        assert job.id not in client.ids(webhook="failed")
        assert settled(running, job).state == "delivered"
    assert client.overview().failed_webhooks == before


def test_a_retry_withdraws_the_undelivered_news_of_the_earlier_ending(running):
    with Receiver(status(503, {"Retry-After": "600"}), 200) as receiver:
        job = running.run(chain="second-time", webhook=receiver.url)
        delivery = running.await_job(job, lambda job: job.webhook.last_error).webhook
        assert delivery.state == "pending"
        assert delivery.next_attempt_at > datetime.now(UTC) + timedelta(seconds=500)
        assert running.client.retry(job.id).webhook.attempts == 0
        assert settled(running, job).state == "delivered"
    assert [call.verified()["type"] for call in receiver.calls] == ["job.failed", "job.succeeded"]


def test_an_endless_response_body_is_not_read(running):
    with Receiver(dripping(b"HTTP/1.1 200 OK\r\n\r\n")) as receiver:
        assert settled(running, running.run(webhook=receiver.url)).state == "delivered"


def test_a_slow_receiver_with_a_backlog_holds_up_neither_other_receivers_nor_jobs(running):
    with Receiver(silence) as slow, Receiver() as quick:
        stuck = [ended_unrun(running, slow.url) for _ in range(40)]
        slow.await_calls(16)
        assert settled(running, running.run(webhook=quick.url)).state == "delivered"
        assert len(slow.calls) == 16
        assert running.client.overview().undelivered_webhooks >= 40
        slow.answers = [200]
        slow.closed.set()
        assert {settled(running, job).state for job in stuck} == {"delivered"}


def test_another_worker_takes_over_when_one_dies_and_gives_up_on_an_answer_that_never_ends(fleet):
    first = fleet.start(webhooks=webhooks(timeout_seconds=120))
    with Receiver(silence, dripping(b"HTTP/1.1 200 OK\r\nX-Slow: ")) as receiver:
        job = ended_unrun(fleet, receiver.url)
        receiver.await_calls(1)
        first.kill()
        fleet.start(webhooks=webhooks(timeout_seconds=3, attempts=2))
        with Receiver() as other:  # a worker's first call loads libraries, which would use up the time
            settled(fleet, ended_unrun(fleet, other.url))
        make_due(fleet.redis.raw, f"webhooks:http://{receiver.host}", job.id)
        delivery = settled(fleet, job)
    assert (delivery.state, delivery.attempts, delivery.last_error) == ("failed", 2, "No answer within 3 s")
    assert [call.verified()["type"] for call in receiver.calls] == ["job.cancelled"] * 2
    assert len({call.headers["webhook-id"] for call in receiver.calls}) == 1


def test_the_worker_checks_the_host_again(fleet):
    with Receiver() as receiver:
        fleet.start(webhooks=webhooks(allowed_hosts=["localhost"], attempts=1))
        with pytest.raises(InvalidInput, match="not allowed"):
            fleet.client.submit("task", webhook=receiver.url)
        lax = fleet.new_client(webhooks=webhooks())
        delivery = settled(fleet, lax.cancel(lax.submit("task", webhook=receiver.url, delay=600).id))
    assert delivery.state == "failed"
    assert "is not allowed" in delivery.last_error
    assert not receiver.calls


def test_a_late_outcome_cannot_touch_a_later_try_or_a_later_ending(fleet):
    fleet.configure(webhooks=webhooks())
    store = Store(fleet.client.settings)
    outbox, job = Outbox(store.database), ended_unrun(fleet, "http://127.0.0.1/never-called")
    [origin] = outbox.due_origins()
    lapsed, current = outbox.claim(origin, 0), outbox.claim(origin, 60)
    assert outbox.claim(origin, 60) is None
    assert not outbox.settle(lapsed, "HTTP 500", None)
    fleet.client.cancel(fleet.client.retry(job.id).id)
    assert not outbox.settle(current, None, None)
    assert outbox.settle(outbox.claim(origin, 60), None, None)
    assert outbox.due_origins() == []
    assert not fleet.redis.raw.keys("shunter:webhooks*") + fleet.redis.raw.keys("shunter:receivers")
    store.close()


def test_a_worker_with_allowed_hosts_and_no_secret_refuses_to_start(fleet):
    done = fleet.configure(webhooks={"allowed_hosts": ["127.0.0.1"]}).cli("worker")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "webhooks.secret" in done.stderr


@pytest.mark.parametrize("secret", ["whsec_", "whsec_c2hvcnQ=", "not base64, though long enough", "whsec_" + "é" * 44])
def test_a_secret_that_receivers_could_not_use_is_refused(secret):
    with pytest.raises(InvalidSettings, match=r"webhooks\.secret"):
        signing_key(Settings(webhooks=webhooks(secret=secret)).webhooks)


@pytest.mark.parametrize(
    ("fault", "tries", "chance", "seconds"),
    [
        (Fault("", 500), 1, 0, 5),
        (Fault("", 500), 3, 1, 24),
        (Fault("", 429, 90), 1, 0, 90),
        (Fault("", 429, float("inf")), 1, 0, 3600),
        (Fault("", 410), 1, 0, None),
        (Fault(""), 10, 0, None),
    ],
)
def test_backoff_doubles_heeds_the_receiver_and_ends(fault, tries, chance, seconds):
    assert next_try_seconds(fault, tries, WebhookSettings(), chance) == seconds
