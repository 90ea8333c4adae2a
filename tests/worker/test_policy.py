import itertools
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from shunter import Attempt, Category, Failure, Job, Settings
from shunter.model.attempt import Usage
from shunter_worker.policy import TABLE, decide
from tests.support.tools import ROOT

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def failed(category, backend="a", wait=None, usage=None, **details):
    retry_at = None if wait is None else NOW + timedelta(seconds=wait)
    error = Failure.of(Category(category), f"{backend} said {category}", retry_at=retry_at, **details)
    return Attempt(number=1, backend=backend, worker="w", started_at=NOW, error=error, usage=usage)


def verdict(*history, route="ab", chance=0.0, job=None, **settings):
    fields = {
        "id": "1",
        "prompt": "p",
        "state": "running",
        "created_at": NOW,
        "deadline_at": NOW,
        "chain": tuple(route),
    }
    return decide(Job(**fields, **job or {}), history, tuple(route), Settings(**settings), NOW, chance)


@pytest.mark.parametrize(
    ("category", "action", "route", "delay", "closed_for"),
    [
        ("rate_limit", "retry", "ab", 10, None),
        ("overloaded", "retry", "ab", 10, 30),
        ("network", "retry", "ab", 10, 30),
        ("crashed", "retry", "ab", 10, None),
        ("empty_output", "retry", "ab", 10, None),
        ("unknown", "retry", "ab", 10, None),
        ("timeout", "retry", "ab", 10, None),
        ("invalid_output", "retry", "ab", 0, None),
        ("truncated_output", "retry", "ab", 0, None),
        ("verify_failed", "retry", "ab", 0, None),
        ("quota", "resend", "ba", 0, 900),
        ("auth", "resend", "b", 0, 300),
        ("config", "resend", "b", 0, None),
        ("context_overflow", "resend", "b", 0, None),
        ("refused", "fail", "", 0, None),
        ("limit", "fail", "", 0, None),
        ("workspace", "fail", "", 0, None),
        ("worker_lost", "resend", "ab", 0, None),
        ("interrupted", "resend", "ab", 0, None),
        ("cancelled", "fail", "", 0, None),
        ("expired", "fail", "", 0, None),
    ],
)
def test_a_first_failure_follows_its_row(category, action, route, delay, closed_for):
    result = verdict(failed(category))
    assert (result.action, result.route, result.delay_seconds) == (action, tuple(route), delay)
    assert (result.closure and result.closure.seconds) == closed_for


@pytest.mark.parametrize(
    ("category", "tries", "route"),
    [("crashed", 3, "ab"), ("empty_output", 3, "ab"), ("crashed", 4, "b"), ("verify_failed", 3, "b")],
)
def test_a_spent_session_earns_one_more_try_unless_its_answer_was_rejected(category, tries, route):
    job = Job(id="1", prompt="p", state="running", created_at=NOW, deadline_at=NOW, chain=("a", "b"))
    result = decide(job, [failed(category)] * tries, job.chain, Settings(), NOW, 0, session_is_spent=True)
    assert result.route == tuple(route)


def test_every_category_has_a_row_and_a_line_in_the_docs():
    docs = (ROOT / "docs" / "failures.md").read_text()
    assert set(TABLE) == set(Category)
    assert [category for category in Category if f"| `{category}` |" not in docs] == []


def test_waits_double_and_then_the_next_backend_gets_its_own_attempts():
    history = [failed("empty_output")] * 3 + [failed("crashed", "b")] * 3
    steps = [verdict(*history[:count], route="ab" if count <= 3 else "b") for count in range(1, 7)]
    assert [(step.action, step.delay_seconds) for step in steps] == [
        *[("retry", 10), ("retry", 20), ("resend", 0)],
        *[("retry", 10), ("retry", 20), ("fail", 0)],
    ]
    assert steps[-1].error.category == "crashed"
    assert steps[-1].error.message == "a (empty_output): a said empty_output; b (crashed): b said crashed"


def test_jitter_never_makes_a_wait_shorter_than_the_one_before():
    longest_first = verdict(failed("crashed"), chance=0.999).delay_seconds
    assert 10 < longest_first < verdict(failed("crashed"), failed("crashed"), chance=0).delay_seconds
    assert verdict(failed("crashed"), chance=0.9, retry={"jitter": False}).delay_seconds == 10


def test_a_long_backoff_is_kept_in_the_store_and_is_capped():
    result = verdict(failed("crashed"), failed("crashed"), retry={"backoff_seconds": 500})
    assert (result.action, result.delay_seconds) == ("later", 600)


def test_a_search_backs_off_from_one_second_unless_settings_say_otherwise():
    search = {"kind": "search"}
    assert verdict(failed("crashed"), job=search).delay_seconds == 1
    assert verdict(failed("crashed"), job=search, retry={"backoff_seconds": 3}).delay_seconds == 3
    both = {"backoff_seconds": 3, "search": {"backoff_seconds": 7}}
    assert verdict(failed("crashed"), job=search, retry=both).delay_seconds == 7


def test_a_short_stated_wait_is_honoured_on_the_same_backend():
    result = verdict(failed("rate_limit", wait=45))
    assert (result.action, result.delay_seconds, result.closure.seconds) == ("retry", 45, 45)


def test_a_long_stated_wait_moves_on_but_the_job_may_come_back():
    result = verdict(failed("rate_limit", wait=61))
    assert (result.action, result.route, result.closure.seconds) == ("resend", ("b", "a"), 61)


def test_quota_spends_no_attempt_and_leaves_the_job_waiting_for_its_only_backend():
    quotas = [failed("quota", wait=100)] * 10
    assert (verdict(*quotas, route="a").action, verdict(*quotas, route="a").route) == ("resend", ("a",))
    assert verdict(*quotas, failed("crashed"), route="a").delay_seconds == 10


def test_a_far_reset_is_probed_within_the_hour_and_a_past_one_within_the_minute():
    far = verdict(failed("quota", wait=7 * 86400)).closure
    assert (far.seconds, far.probe_seconds) == (7 * 86400, 3600)
    assert verdict(failed("quota", wait=-5)).closure.seconds == 60


def test_overload_closes_a_backend_only_after_five_in_a_row():
    assert verdict(failed("overloaded")).closure.after == 5


def test_the_total_time_limit_is_not_repeated_but_a_transient_workspace_fault_is():
    assert verdict(failed("timeout", retryable=False)).route == ("b",)
    assert verdict(failed("workspace", retryable=True)).action == "retry"
    assert verdict(*[failed("workspace", retryable=True)] * 3).action == "fail"


def test_lost_workers_cost_no_attempts_but_the_third_fails_the_job():
    lost = failed("worker_lost")
    assert verdict(lost, lost, failed("crashed")).delay_seconds == 10
    assert verdict(lost, failed("worker_lost", "b"), lost).error.category == "worker_lost"
    assert verdict(*[failed("interrupted")] * 20, retry={"attempts": 1}).action == "resend"


def test_settings_change_a_row():
    assert verdict(failed("refused"), policy={"refused": {"then": "next"}}).route == ("b",)
    assert verdict(failed("auth"), policy={"auth": {"retry": "backoff"}}).action == "retry"
    never_closed = verdict(failed("quota", wait=50), route="a", policy={"quota": {"close_seconds": 0}})
    assert (never_closed.action, never_closed.closure) == ("fail", None)


@pytest.mark.parametrize("cap", [{"max_tokens": 200}, {"max_cost_usd": 0.2}])
def test_a_spent_budget_stops_the_job_whichever_backends_spent_it(cap):
    usage = Usage(input_tokens=90, output_tokens=10, cost_usd=0.1)
    assert verdict(failed("crashed", usage=usage), job=cap).action == "retry"
    result = verdict(failed("quota", usage=usage), failed("crashed", "b", usage=usage), job=cap)
    assert (result.action, result.error.category) == ("fail", "limit")


overrides = st.fixed_dictionaries(
    {},
    optional={
        "retry": st.sampled_from(["backoff", "again", "none"]),
        "then": st.sampled_from(["next", "stop"]),
        "close_seconds": st.sampled_from([0, 1, 900]),
        "close_after": st.integers(1, 5),
    },
)
faults = st.sampled_from([category for category in Category if category is not Category.INTERRUPTED])
failures = st.tuples(faults, st.none() | st.floats(-100, 1e6), st.booleans())


@hypothesis_settings(derandomize=True, deadline=None, max_examples=200)
@given(
    script=st.lists(failures, min_size=1, max_size=8),
    chain=st.sampled_from(["a", "ab", "abc"]),
    attempts=st.integers(1, 4),
    policy=st.dictionaries(faults, overrides, max_size=3),
)
def test_the_policy_always_ends(script, chain, attempts, policy):
    """Only a quota may recur without limit, and each time it closes the backend, so the deadline ends that."""
    history, route = [], tuple(chain)
    for category, wait, retryable in itertools.islice(itertools.cycle(script), 200):
        history.append(failed(category, route[0], wait, retryable=retryable))
        result = verdict(*history, route=route, retry={"attempts": attempts}, policy=policy)
        if result.action == "fail":
            assert result.error
            return
        route = result.route
        assert route
        assert set(route) <= set(chain)
        assert sum(attempt.error.category != "quota" for attempt in history) <= len(chain) * attempts + 3
    waits = [category for category, _, _ in script]
    assert set(waits) == {Category.QUOTA}
    assert result.closure.seconds >= 1
