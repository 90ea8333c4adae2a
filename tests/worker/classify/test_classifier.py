from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter.model.failures import Category
from shunter.settings.backends import Rule
from shunter_worker.classify import classify
from tests.worker.backends.replay import category, failing, read

NOW = datetime(2026, 12, 25, 6, tzinfo=UTC)
LINES = Path(__file__).with_name("messages.txt").read_text(encoding="utf-8").splitlines()
SAMPLES = [line.replace("\\n", "\n").split(" ", 1) for line in LINES if not line.startswith("#")]


@pytest.mark.parametrize("type", ["command", "codex", "claude", "gemini"])
def test_a_message_gets_its_category_on_stderr_and_in_an_error_event(type):
    wrong = []
    for fair, message in SAMPLES:
        readings = [read(type, "", message, 1)] + ([] if type == "command" else [read(type, failing(type, message))])
        wrong += [(message, category(reading)) for reading in readings if category(reading) not in fair.split("|")]
    assert wrong == []


@pytest.mark.parametrize(
    "text",
    [
        "1054016 tokens used",
        "error: 500 tokens were dropped",
        "request id req_429401, took 503 ms",
        "see https://example.com/docs/rate-limits",
        "oops\n    at checkRateLimit (/app/cli.js:429:401)",
        "normal usage resumed",
    ],
)
def test_numbers_links_and_stack_frames_name_no_cause(text):
    assert classify(text, now=NOW) is None


@pytest.mark.parametrize(
    ("text", "expected", "wait_seconds"),
    [
        ("You exceeded your current quota. Please retry in 7s.", "rate_limit", 7),
        ("You exceeded your current quota. Please retry in 7h.", "quota", 25200),
        ("RESOURCE_EXHAUSTED, retry after 3 hours", "quota", 10800),
        ("Quota exceeded: requests per day. Please retry in 34s.", "quota", None),
        ("You've hit your usage limit. Try again in 1 minute.", "quota", 60),
        ("Invalid API key. Try again in 5 minutes.", "auth", None),
    ],
)
def test_the_stated_wait_tells_a_rate_limit_from_a_quota(text, expected, wait_seconds):
    failure = classify(text, now=NOW)
    assert (failure.category, failure.retry_at) == (expected, wait_seconds and NOW + timedelta(seconds=wait_seconds))


def test_settings_rules_come_before_structured_fields_which_come_before_words():
    text, rule = "Rate limit, try again in 2h", Rule(pattern="rate LIMIT", category="quota", hint="Ask finance.")
    assert classify(text, now=NOW, category=Category.NETWORK).category == "network"
    failure = classify(text, now=NOW, category=Category.NETWORK, rules=[rule])
    assert (failure.category, failure.hint, failure.retry_at) == ("quota", "Ask finance.", NOW + timedelta(hours=2))


def test_the_message_is_the_line_that_named_the_cause():
    text = "someDebugLine\n" * 5000 + "\x1b[31mError: connect ECONNREFUSED\x1b[0m"
    assert classify(text, now=NOW).message == "Error: connect ECONNREFUSED"


WORDS = [
    "resets ",
    "try again in ",
    "at ",
    "Dec ",
    "31",
    "9",
    ":",
    "pm",
    " (",
    "UTC",
    "+",
    "/",
    ")",
    "h",
    "quota exceeded",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=30).map("".join))
def test_any_text_gives_a_short_message_and_a_believable_reset(text):
    failure = classify(text, now=NOW, category=Category.QUOTA)
    assert len(failure.message) <= 200
    assert failure.retry_at is None or NOW <= failure.retry_at <= NOW + timedelta(days=35)
