"""A CLI's notice that comes with exit code 0, where an answer belongs."""

import pytest

from tests.worker.backends.replay import answering, category, lines, read

WEEKLY = "You've hit your weekly limit · resets 11pm (UTC)"
LIMITS = [
    WEEKLY,
    "You've hit your session limit · resets 4:20am (Europe/Warsaw)",
    "You're out of extra usage · resets 3pm (America/New_York)",
    "5-hour limit reached ∙ resets 2am\n/upgrade to increase your usage limit.",
    "Claude usage limit reached. Your limit will reset at 7pm (Asia/Tokyo).",
    "You\u2019ve hit your usage limit. Upgrade to Pro (https://example.com/pro) or try again in 2 hours 5 minutes.",
    "You have exhausted your capacity on this model. Your quota will reset after 3h20m.",
]


@pytest.mark.parametrize("type", ["claude", "codex", "gemini", "command"])
@pytest.mark.parametrize("notice", LIMITS)
def test_a_limit_printed_as_plain_text_is_a_quota_with_its_reset(type, notice):
    failure = read(type, notice + "\n").failure
    assert (failure.category, bool(failure.retry_at)) == ("quota", True)


def test_a_notice_is_found_after_events_and_in_a_result_that_no_model_wrote():
    assert category(read("claude", lines({"type": "system", "subtype": "init"}) + WEEKLY)) == "quota"
    assert category(read("claude", lines({"type": "result", "is_error": False, "result": WEEKLY}))) == "quota"


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("Not logged in · Please run /login", "auth"),
        ("API Error: 529 Overloaded", "overloaded"),
        ("The tests mock an invalid API key and a rate limit.", "invalid_output"),
    ],
)
def test_other_plain_text_is_classified_only_if_it_has_the_form_of_an_error(printed, expected):
    assert category(read("claude", printed)) == expected


@pytest.mark.parametrize(
    "answer",
    [
        f'The banner says "{WEEKLY}".',
        f'"{WEEKLY}"',
        f"{WEEKLY}\n\nThat is what users see once the plan is spent.",
        "You've hit your weekly limit because the cron job retries without a pause.",
        "You have reached your limit. The loop in calc.py never stops.",
        "Limit reached",
        "The weekly limit resets at 11pm (UTC).",
    ],
)
def test_an_answer_that_discusses_limits_is_an_answer(answer):
    assert read("command", answer).text == answer


def test_a_notice_that_a_model_wrote_or_was_asked_for_is_an_answer():
    assert read("claude", answering("claude", WEEKLY)).text == WEEKLY
    assert read("command", WEEKLY, prompt=f"Repeat this: {WEEKLY}").text == WEEKLY
