"""A schedule is checked when it is stored."""

from datetime import UTC, datetime, timedelta

import pytest

from shunter import InvalidInput
from shunter.scheduling.request import ScheduleOptions, ScheduleRequest, checked_name, parse_schedule
from shunter.submission.request import OPTIONS


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either cron or every"),
        ({"cron": "* * * * *", "every": 5}, "either cron or every"),
        ({"cron": "0 2 * *"}, "Wrong number of fields"),
        ({"cron": ""}, "Wrong number of fields"),
        ({"cron": "@reboot"}, "Wrong number of fields"),
        ({"cron": "0 24 * * *"}, "Bad hour"),
        ({"cron": "*/0 * * * *"}, "Bad minute"),
        ({"cron": "0 0 30 2 *"}, "Bad day-of-month"),
        ({"cron": "0 0 */31 2 mon#5"}, "never matches"),
        ({"cron": "30 2 */1 3 sun#2", "timezone": "America/New_York", "skipped_hour": "skip"}, "never matches"),
        ({"cron": "1," * 200 + "1 * * * *"}, "at most 256"),
        ({"cron": "@daily", "timezone": "Europe/Dubin"}, "Did you mean 'Europe/Dublin'"),
        ({"cron": "@daily", "timezone": "../UTC"}, "unknown time zone"),
        ({"cron": "@daily", "timezone": "localtime"}, "unknown time zone"),
        ({"every": 0.5}, "at least 1 second"),
        ({"every": -1}, "greater than 0"),
        ({"every": float("nan")}, "finite"),
        ({"every": timedelta(days=400)}, "less than or equal"),
        ({"every": 5, "timezone": "UTC"}, "go with cron"),
        ({"every": 5, "overlap": "never"}, "'skip', 'wait' or 'allow'"),
        ({"every": 5, "missed": "all", "overlap": "skip"}, "needs overlap"),
        ({"every": 5, "timzone": "UTC"}, "Did you mean 'timezone'"),
        ({"every": 5, "priority": 12}, "priority"),
        ({"every": 5, "idempotency_key": "k"}, "no idempotency_key"),
        ({"every": 5, "after": ["abc"]}, "no after"),
        ({"every": 5, "deadline": datetime(2100, 1, 1, tzinfo=UTC)}, "is a duration"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(options, cause):
    with pytest.raises(InvalidInput) as raised:
        parse_schedule({"prompt": "p", **options})
    assert cause in f"{raised.value.message} {raised.value.hint}"


@pytest.mark.parametrize("name", ["", "a b", "a:b:c", ":b", "a/b", "-a", "a\n", "x" * 65, None, 7])
def test_a_name_that_is_unsafe_in_a_key_or_a_path_is_refused(name):
    with pytest.raises(InvalidInput, match="Not a schedule's name"):
        checked_name(name)


def test_a_schedule_s_own_options_are_typed_and_hide_no_job_option():
    own = ScheduleRequest.model_fields.keys() - {"prompt"}
    assert ScheduleOptions.__annotations__.keys() - OPTIONS.keys() == own
    assert "name" not in OPTIONS
