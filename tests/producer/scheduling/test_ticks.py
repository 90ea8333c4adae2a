"""When a schedule ticks, through clock changes and outages."""

import zoneinfo
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from shunter.scheduling.plan import MOST_CAUGHT_UP, plan
from shunter.scheduling.request import parse_schedule
from shunter.scheduling.ticks import between, ticks_of

START = datetime(2030, 1, 1, tzinfo=UTC)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def request(**options):
    return parse_schedule({"prompt": "p", **options})[0]


def first_ticks(count, after, **options):
    ticks = ticks_of(request(**options).timing, START)
    return [f"{tick:%d %H:%M}" for tick in islice(ticks.after(utc(after)), count)]


# New York's clocks jump from 02:00 to 03:00 at 07:00 UTC on 10 March 2030, and go back from 02:00 to 01:00 at 06:00 UTC
# on 3 November.
@pytest.mark.parametrize(
    ("cron", "after", "options", "expected"),
    [
        ("30 2 * * *", "2030-03-09", {}, ["09 07:30", "10 07:00", "11 06:30"]),
        ("30 2 * * *", "2030-03-09", {"skipped_hour": "skip"}, ["09 07:30", "11 06:30"]),
        ("0,30 2,3 * * *", "2030-03-10", {}, ["10 07:00", "10 07:30", "11 06:00"]),
        ("30 * * * *", "2030-03-10T06:00", {}, ["10 06:30", "10 07:30"]),
        ("30 * * * *", "2030-03-10T06:00", {"skipped_hour": "run"}, ["10 06:30", "10 07:00", "10 07:30"]),
        ("30 1 * * *", "2030-11-03", {}, ["03 05:30", "04 06:30"]),
        ("30 1 * * *", "2030-11-03T06:10", {}, ["04 06:30"]),
        ("30 1 * * *", "2030-11-03", {"repeated_hour": "second"}, ["03 06:30", "04 06:30"]),
        ("30 1 * * *", "2030-11-03T05:45", {"repeated_hour": "second"}, ["03 06:30", "04 06:30"]),
        ("15,45 1 * * *", "2030-11-03", {"repeated_hour": "both"}, ["03 05:15", "03 05:45", "03 06:15", "03 06:45"]),
        ("*/30 * * * *", "2030-11-03T05:10", {}, ["03 05:30", "03 06:00", "03 06:30", "03 07:00"]),
        ("*/30 * * * *", "2030-11-03T05:10", {"repeated_hour": "first"}, ["03 05:30", "03 07:00"]),
    ],
)
def test_a_clock_change_follows_the_schedule_s_rule(cron, after, options, expected):
    assert first_ticks(len(expected), after, cron=cron, timezone="America/New_York", **options) == expected


# Among them: winter time as the exception, a change of half an hour, one at midnight, and one of two hours.
@pytest.mark.parametrize("zone", ["Europe/Dublin", "Australia/Lord_Howe", "America/Santiago", "Antarctica/Troll"])
@pytest.mark.parametrize("cron", ["15 0 * * *", "30 1 * * *", "15 2 * * *", "30 23 * * *"])
def test_a_time_of_day_runs_once_on_every_day_of_a_year(zone, cron):
    ticks = ticks_of(request(cron=cron, timezone=zone).timing, START)
    tick = START
    days = []
    for _ in range(365):
        tick = next(ticks.after(tick))  # anew each time, as a worker does
        days.append(tick.astimezone(zoneinfo.ZoneInfo(zone)).date())
    assert days == [days[0] + timedelta(days=number) for number in range(365)]


def test_a_starred_expression_keeps_to_real_time_through_both_changes():
    ticks = ticks_of(request(cron="*/15 * * * *", timezone="Europe/Dublin").timing, START)
    for day in (utc("2030-03-31"), utc("2030-10-27")):
        found = list(between(ticks, day, day + timedelta(hours=4)))
        assert found == [day + timedelta(minutes=15 * number) for number in range(1, 17)]


def test_nicknames_and_seconds_are_read():
    assert first_ticks(2, "2030-01-01", cron="@Daily") == ["02 00:00", "03 00:00"]
    ticks = ticks_of(request(cron="*/20 * * * * *").timing, START)
    assert [tick.second for tick in islice(ticks.after(START), 3)] == [20, 40, 0]


def test_an_interval_counts_from_its_start_however_late_it_is_asked():
    ticks = ticks_of(request(every=1.5).timing, START)
    assert next(ticks.after(START + timedelta(days=3000, seconds=0.2))) == START + timedelta(days=3000, seconds=1.5)


@pytest.mark.parametrize("timing", [{"every": 60}, {"cron": "* * * * *"}])
@pytest.mark.parametrize(
    ("rules", "now", "dropped", "due", "following"),
    [
        ({}, 59, 0, None, 60),
        ({}, 60, 0, 60, 120),
        ({}, 100, 0, 60, 120),
        ({}, 630, 9, 600, 660),
        ({"missed": "skip"}, 62, 0, 60, 120),
        ({"missed": "skip"}, 100, 1, None, 120),
        ({"missed": "skip", "grace": 45}, 100, 0, 60, 120),
        ({"missed": "skip"}, 630, 10, None, 660),
        ({"missed": "skip"}, 601, 9, 600, 660),
        ({"missed": "all"}, 630, 0, 60, 120),
        ({"missed": "all"}, 60 * (MOST_CAUGHT_UP + 7), 7, 480, 540),
        ({"grace": 600}, 630, 0, 60, 120),
    ],
)
def test_late_ticks_follow_the_rule_for_missed_ones(timing, rules, now, dropped, due, following):
    def at(seconds):
        return seconds and START + timedelta(seconds=seconds)

    asked = request(**timing, **rules)
    planned = plan(ticks_of(asked.timing, START), asked.rules, START, at(now))
    assert (planned.dropped, planned.due_tick, planned.next_tick) == (dropped, at(due), at(following))
    assert planned.settled == START + timedelta(minutes=dropped)


@pytest.mark.parametrize(("timing", "counted"), [({"every": 1}, 3650 * 86400 - 1), ({"cron": "* * * * * *"}, 1000)])
def test_an_outage_of_years_is_not_walked_through(timing, counted):
    asked = request(**timing)
    now = START + timedelta(days=3650)
    planned = plan(ticks_of(asked.timing, START), asked.rules, START, now)
    assert (planned.due_tick, planned.dropped) == (now, counted)
