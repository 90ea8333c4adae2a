from datetime import UTC, datetime, timedelta

import pytest

from shunter_worker.classify import reset_time

NOW = datetime(2026, 12, 25, 6, 0, 30, tzinfo=UTC)  # a Friday


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Please try again in 11.054s.", 11.054),
        ("Please try again in 250ms.", 0.25),
        ("Try again in 4 days 20 hours 9 minutes.", 418_140),
        ("try again in 1 hour, 2 minutes and 3 seconds", 3723),
        ("try again in less than a minute", 60),
        ("Your quota will reset after 161h39m41s.", 581_981),
        ("will reset after 0s", 0),
        ('"retryDelay": "40s"', 40),
        ('"resets_in_seconds":602705', 602_705),
        ("Retry-After: 120", 120),
        ("retryDelayMs: 7000", 7),
        ("Please wait 30 seconds before retrying", 30),
        ("resets in 2h 15m", 8100),
    ],
)
def test_a_duration_counts_from_now(text, seconds):
    assert reset_time(text, NOW) == NOW + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("usage limit reached|1798183484", "2026-12-25 07:24:44"),
        ('"resetsAt":1798183484000', "2026-12-25 07:24:44"),
        ('"quotaResetTimeStamp": "2026-12-26T09:06:26Z"', "2026-12-26 09:06:26"),
        ("resets at 2026-12-26T09:00:00+02:00", "2026-12-26 07:00"),
        ("You will regain access on 2027-01-01 at 00:00 UTC.", "2027-01-01 00:00"),
        ("Retry-After: Fri, 25 Dec 2026 07:28:00 GMT", "2026-12-25 07:28"),
        ("try again at 7:21 AM.", "2026-12-25 07:21"),
        ("try again at 5:21 AM.", "2026-12-26 05:21"),
        ("try again at 12:05 PM", "2026-12-25 12:05"),
        ("try again at Dec 28th, 2026 5:21 AM.", "2026-12-28 05:21"),
        ("try again at 10 de jan. de 2027, 11:52", "2027-01-10 11:52"),
        ("resets 12am", "2026-12-26 00:00"),
        ("resets 11pm (America/Anchorage)", "2026-12-25 08:00"),
        ("will reset at 1pm (Etc/GMT+5).", "2026-12-25 18:00"),
        ("resets Jan 2 at 7pm (Europe/Madrid)", "2027-01-02 18:00"),
        ("resets Dec 30", "2026-12-30 00:00"),
        ("resets Mon 9am", "2026-12-28 09:00"),
        ("resets tomorrow at 9am", "2026-12-26 09:00"),
        ("Access resets at 3:30 PM GMT+5:30.", "2026-12-25 10:00"),
        ("Access resets at 4:00 PM PST.", "2026-12-26 00:00"),
        ("resets at midnight PT", "2026-12-25 08:00"),
    ],
)
def test_a_stated_moment_is_read_in_its_zone(text, moment):
    assert reset_time(text, NOW) == datetime.fromisoformat(moment).replace(tzinfo=UTC)


@pytest.mark.parametrize("text", ["try again at 6:00 AM", "resets 5:55am (UTC)", "resets Dec 25, 6am"])
def test_a_time_that_has_only_just_passed_is_now(text):
    assert reset_time(text, NOW) == NOW


@pytest.mark.parametrize(
    "text",
    [
        "try again later",
        "try again in 400 days",
        "try again in 999999999 weeks",
        "usage limit reached|1060004000",
        "resets Oct 24",
        "resets Feb 31, 1pm",
        "resets 27:99",
        "resets 1pm (Mars/Olympus)",
        "Retrying after 5710ms",
        "exceeded retry limit, last status: 429",
        "connection reset at 10.0.0.1:443",
    ],
)
def test_what_is_absurd_or_no_reset_is_discarded(text):
    assert reset_time(text, NOW) is None
