from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from shunter import Settings
from shunter.client.findings import findings
from shunter.http.auth import Tokens
from shunter.http.dashboard import formats, sessions
from shunter.http.dashboard.drawing import chart
from shunter.model.failures import Category
from shunter.model.fleet import BackendStatus, ErrorGroup, Overview
from shunter.model.job import State

NOW = datetime(2030, 1, 31, 3, 20, tzinfo=UTC)
HOUR = NOW.replace(minute=0)


def tokens(secret="a-secret", role="operator"):
    return Tokens(Settings.model_validate({"tokens": {"ops": {"token": secret, "role": role}}}))


def test_a_session_is_good_on_any_replica_until_it_expires():
    session = sessions.new_session("ops", "a-secret", 1000)
    assert "a-secret" not in session
    assert sessions.read_session(session, tokens(), 999 + sessions.SESSION_SECONDS).operator == "ops"
    assert sessions.read_session(session, tokens(), 1000 + sessions.SESSION_SECONDS) is None


def test_a_session_ends_when_its_token_is_changed_demoted_or_removed():
    session = sessions.new_session("ops", "a-secret", 1000)
    for later in (tokens(secret="new"), tokens(role="producer"), Tokens(Settings(api_token="a-secret"))):
        assert sessions.read_session(session, later, 1000) is None


def test_an_altered_session_is_refused():
    name, expires, id, signature = sessions.new_session("ops", "a-secret", 1000).split(":")
    extended, renamed = f"{name}:{int(expires) + 1}:{id}:{signature}", f"{name}:{expires}:{'0' * 32}:{signature}"
    for session in ("", "ops", extended, renamed, f"{name}:{expires}:{id}:{'é' * 64}"):
        assert sessions.read_session(session, tokens(), 1000) is None


@pytest.mark.parametrize("target", ["", "//a.test", "/\\a.test", "/\t/a.test", "https://a.test", "a.test", "/a\n"])
def test_only_a_path_on_this_site_is_redirected_to(target):
    assert sessions.local_path(target) == "/"


def found(*, queues=None, workers=(), backends=(), oldest_seconds=0, failed=0, failed_webhooks=0):
    queues = queues or {}
    jobs = {State.QUEUED: sum(queues.values()), State.SUCCEEDED: 7}
    overview = Overview.model_construct(jobs=jobs, queues=queues, oldest_queued_seconds=oldest_seconds)
    failures = [SimpleNamespace(failed_as=Category.REFUSED, count=failed, example=None, hint="")] if failed else []
    return [(each.tone, each.key) for each in findings(overview, workers, backends, failures, failed_webhooks)]


def worker(*queues, draining=False):
    return SimpleNamespace(queues=queues, sick=False, draining=draining)


def closed(name, reason):
    return BackendStatus(name=name, state="closed", reason=reason)


@pytest.mark.parametrize(
    ("fleet", "expected"),
    [
        ({"workers": [worker("default")], "queues": {"default": 9}, "backends": [BackendStatus(name="a")]}, []),
        ({}, [("warn", "workers")]),
        ({"failed_webhooks": 1}, [("bad", "webhooks"), ("warn", "workers")]),
        ({"queues": {"default": 1}}, [("bad", "workers")]),
        ({"workers": [worker("default")], "queues": {"gpu": 1}, "oldest_seconds": 9999}, [("bad", "queue-gpu")]),
        ({"workers": [worker("default", draining=True)], "queues": {"default": 1}}, [("bad", "queue-default")]),
        ({"workers": [worker("default")], "queues": {"default": 1}, "oldest_seconds": 9999}, [("warn", "backlog")]),
        (
            {"workers": [worker("default")], "backends": [closed("a", "daily_cap"), closed("b", "auth")], "failed": 2},
            [("bad", "backend-b"), ("bad", "failed-refused"), ("warn", "backend-a")],
        ),
    ],
)
def test_what_needs_a_person_comes_before_what_passes_by_itself(fleet, expected):
    assert found(**fleet) == expected


def group(category, counts_by_hours_ago):
    hourly = {HOUR - timedelta(hours=ago): count for ago, count in counts_by_hours_ago.items()}
    words = {"example": "", "example_job": "", "hint": ""}
    return ErrorGroup(category=category, backend="a", count=sum(hourly.values()), hourly=hourly, **words)


def test_the_chart_stacks_categories_in_their_hours():
    drawn = chart.draw([group("network", {0: 2}), group("quota", {0: 5, 23: 1})], chart.WINDOWS["1d"], NOW)
    assert (drawn.top, drawn.totals) == (8, {"quota": 6, "network": 2})
    assert [(int(block.x * 24 / 100), block.y, block.height, block.title) for block in drawn.blocks] == [
        (0, 87.5, 12.5, "quota: 1 from Wed 04:00 UTC"),
        (23, 37.5, 62.5, "quota: 5 from Thu 03:00 UTC"),
        (23, 12.5, 25, "network: 2 from Thu 03:00 UTC"),
    ]


@pytest.mark.parametrize("window", chart.WINDOWS.values())
def test_the_chart_loses_no_error_to_a_rare_category_or_a_fast_clock(window):
    names = ("network", "quota", "auth", "config", "crashed", "timeout", "refused", "limit")
    drawn = chart.draw([group(name, {-7: 1, 5: 9 - place}) for place, name in enumerate(names)], window, NOW)
    assert (sum(drawn.totals.values()), drawn.totals["limit"]) == (52, 3)
    assert all(block.y >= 0 and block.x + block.width <= 100 for block in drawn.blocks)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "now"), (-59, "59s ago"), (-7300, "2h ago"), (10740, "in 2h 59m"), (86400, "in 1d")]
)
def test_times_read_as_a_distance_from_now(seconds, text):
    assert formats.relative(NOW + timedelta(seconds=seconds), NOW) == text
