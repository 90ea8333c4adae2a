import pytest

from shunter import Client, Settings
from shunter.store.database import Database
from shunter.store.notifications import Notifications


@pytest.fixture
def notifications(redis_server):
    database = Database(redis_server.url)
    yield Notifications(database)
    database.close()


def owe(notifications, message, receivers=("r",)):
    assert notifications.record(notifications.start_look(receivers, 0), "{}", message)


def test_of_two_looks_from_one_version_only_one_is_recorded(notifications):
    slow, quick = notifications.start_look(["r"], 0), notifications.start_look(["r"], 60)
    assert notifications.start_look(["r"], 60) is None
    assert [notifications.record(look, "{}", "news") for look in (quick, slow, quick)] == [True, False, False]
    notifications.settle(notifications.claim("r", 60), None, 0)
    assert notifications.claim("r", 60) is None


def test_a_message_whose_sender_died_is_taken_again_and_a_late_failure_does_not_touch_the_next(notifications):
    owe(notifications, "same")
    owe(notifications, "same")
    lost = notifications.claim("r", 0)
    again = notifications.claim("r", 60)
    assert (again.number, again.tries, notifications.claim("r", 60)) == (lost.number, 2, None)
    notifications.settle(again, None, 0)
    notifications.settle(lost, "late", 60)
    assert (notifications.claim("r", 60).json, notifications.failing()) == ("same", [])


def test_a_receiver_that_only_another_worker_has_is_owed_too_until_it_is_forgotten(notifications, redis_server):
    notifications.start_look(["other", "old"], 0)
    owe(notifications, "news")
    redis_server.raw.zadd("shunter:notify:receivers", {"old": 1})
    owe(notifications, None)
    assert (notifications.claim("other", 60).json, notifications.claim("old", 60)) == ("news", None)


def test_a_receiver_that_has_long_failed_is_a_finding(notifications, redis_server):
    owe(notifications, "news")
    notifications.settle(notifications.claim("r", 60), "HTTP 503", 0)
    with Client(settings=Settings(redis_url=redis_server.url)) as client:
        assert "notify-r" not in [finding.key for finding in client.findings()]
        redis_server.raw.hset("shunter:notify:receiver:r", "failing_since", 1)
        [finding] = [finding for finding in client.findings() if finding.key == "notify-r"]
    assert finding.advice == "It is owed 1 message, which will be sent once it answers. HTTP 503"
