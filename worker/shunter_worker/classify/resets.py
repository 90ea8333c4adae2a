"""When a provider says that a limit ends: a duration, an epoch, a timestamp, or a clock time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

LONGEST_WAIT = timedelta(days=35)
"""A monthly allowance is the longest there is. Anything further off was misread."""
JUST_PASSED = timedelta(minutes=10)
"""Clock times are rounded down and clocks differ, so a time this recent means now, not tomorrow."""

# Words that introduce a reset. `field` is the rest of a name such as `retry-after`; `rest` may state the time.
_CUE = re.compile(
    r"(?:try again|retry|reset|renew|refresh(?:es)|available again|regain access|wait|until|limit reached(?=\|))"
    r"(?!ing)(?P<field>[a-z_-]{0,20})(?=(?P<rest>[^\n]{0,100}))",
    re.IGNORECASE,
)
_FILLER = re.compile(r"(?:[\s\\\"':=|~]|\b(?:in|after|at|on|for|about|approximately|another)\b){0,16}", re.IGNORECASE)
_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
# One part of a duration, such as "2h", "and 30 minutes" or "an hour".
_SPAN = re.compile(
    r"(?:[ ,]|and){0,4}(\d{1,9}(?:\.\d{1,12})?|(?:less than )?(?:an?|one)(?= )) ?"
    r"(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z])",
    re.IGNORECASE,
)
_EPOCH_IN_SECONDS = 1e9  # a number above this is a moment, not a wait
_EPOCH_IN_MILLISECONDS = 1e12
_NUMBER = re.compile(r"\d{1,13}(?:\.\d{1,9})?(?![\d:/-])")
_STAMP = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)"
    r"(?:(?:T| at | )(?P<time>\d\d:\d\d(?::\d\d)?)(?:\.\d{1,9})?(?P<offset>Z|[+-]\d\d:?\d\d)?)?"
)
_CLOCK = re.compile(
    r"\b(?P<hour>\d{1,2})(?::(?P<minute>\d\d)(?::\d\d)?\s?(?:(?P<half>[ap])\.?m\b)?|\s?(?P<bare_half>[ap])\.?m\b)",
    re.IGNORECASE,
)
# How each month's name starts in English, Spanish, French, German and Portuguese.
_MONTH_NAMES = (
    *("jan|ene", "feb|fev|fév", "mar|mär", "apr|abr|avr", "may|mai", "jun|juin"),
    *("jul|juil", "aug|ago|aoû", "sep|set", "oct|out|okt", "nov", "dec|dez|dic|déc"),
)
_MONTH = rf"(?P<month>{'|'.join(_MONTH_NAMES)})[a-zé]{{0,6}}\.?"
_YEAR = r"(?:,? (?:de )?(?P<year>\d{4}))?"
_DATES = (
    re.compile(rf"\b(?P<day>\d{{1,2}})(?:st|nd|rd|th|\.)? (?:de |of )?{_MONTH}{_YEAR}", re.IGNORECASE),
    re.compile(rf"\b{_MONTH} (?P<day>\d{{1,2}})(?!\d)(?:st|nd|rd|th)?{_YEAR}", re.IGNORECASE),
)
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY = re.compile(rf"(tomorrow|today|{'|'.join(_WEEKDAYS)})[a-z]{{0,6}}\b", re.IGNORECASE)
_ZONE = re.compile(
    r"\((?P<name>[A-Za-z]{2,20}(?:/[\w+-]{1,30}){1,2})\)"
    r"|\b(?:UTC|GMT)(?P<hours>[+-]\d{1,2})(?::?(?P<minutes>\d\d))?"
    r"|\b(?P<abbreviation>[A-Z]{2,4})\b"
)
_ZONE_BY_ABBREVIATION = {
    **dict.fromkeys(("PT", "PST", "PDT"), "America/Los_Angeles"),
    **dict.fromkeys(("MT", "MST", "MDT"), "America/Denver"),
    **dict.fromkeys(("CT", "CST", "CDT"), "America/Chicago"),
    **dict.fromkeys(("ET", "EST", "EDT"), "America/New_York"),
    **dict.fromkeys(("CET", "CEST"), "Europe/Paris"),
    "BST": "Europe/London",
    "JST": "Asia/Tokyo",
}


def reset_time(text: str, now: datetime) -> datetime | None:
    """The first believable reset that the text states. A time without a zone is UTC, in which the CLIs are run."""
    for moment in _stated(text, now):
        reset = plausible(moment, now)
        if reset:
            return reset
    return None


def plausible(moment: datetime, now: datetime) -> datetime | None:
    """The moment in UTC, and no earlier than now; None if no limit would end then."""
    if -JUST_PASSED <= moment - now <= LONGEST_WAIT:
        return max(moment, now).astimezone(UTC)
    return None


def _stated(text: str, now: datetime) -> Iterator[datetime]:
    for cue in _CUE.finditer(text):
        rest = _FILLER.sub("", cue["rest"], count=1)
        # An impossible date or an unknown zone states nothing.
        with suppress(ValueError, OverflowError, LookupError, OSError):
            moment = _duration(rest, now) or _timestamp(rest) or _calendar(rest, now) or _number(cue, rest, now)
            if moment:
                yield moment


def _duration(text: str, now: datetime) -> datetime | None:
    """Such as `1h 30m` or `less than a minute`."""
    seconds = 0.0
    position = 0
    while span := _SPAN.match(text, position):
        amount, unit = span[1], span[2].lower()
        unit_seconds = _UNIT_SECONDS.get(unit[:3], _UNIT_SECONDS[unit[0]])
        count = float(amount) if amount[0].isdigit() else 1
        seconds += count * unit_seconds
        position = span.end()
    if position == 0:
        return None
    return now + timedelta(seconds=seconds)


def _number(cue: re.Match[str], text: str, now: datetime) -> datetime | None:
    """An epoch, or the value of a field such as `Retry-After` or `resets_in_seconds`."""
    number = _NUMBER.match(text)
    if not number:
        return None
    value = float(number[0])
    if value > _EPOCH_IN_MILLISECONDS:
        return datetime.fromtimestamp(value / 1000, UTC)
    if value > _EPOCH_IN_SECONDS:
        return datetime.fromtimestamp(value, UTC)
    field = cue["field"].lower()
    if field.endswith("ms"):
        return now + timedelta(milliseconds=value)
    if field.endswith(("after", "seconds", "delay")):
        return now + timedelta(seconds=value)
    return None


def _timestamp(text: str) -> datetime | None:
    """An ISO date, with or without a time."""
    stamp = _STAMP.match(text)
    if not stamp:
        return None
    moment = datetime.fromisoformat(f"{stamp['date']}T{stamp['time'] or '00:00'}{stamp['offset'] or ''}")
    if moment.tzinfo:
        return moment
    return moment.replace(tzinfo=_zone(text))


def _calendar(text: str, now: datetime) -> datetime | None:
    """Such as `3pm`, `Monday at 9:00` or `Oct 5th, 2025 (Europe/Paris)`."""
    text = re.sub(r"(?i)^noon", "12pm", text)
    text = re.sub(r"(?i)^midnight", "12am", text)
    date = _find_date(text[:40])
    clock = _CLOCK.search(text[:50])
    day = _DAY.match(text)
    parts = [part for part in (date, clock) if part]
    if not parts:
        return None
    if not day and all(part.start() > 0 for part in parts):
        return None  # a time that does not follow the cue at once is about something else

    hour, minute = _hour_and_minute(clock)
    today = now.astimezone(_zone(text)).replace(hour=hour, minute=minute, second=0, microsecond=0)
    if date:
        return _on_date(date, today, now)
    day_name = day[1].lower() if day else ""
    return _on_next_day(day_name, today, now)


def _find_date(text: str) -> re.Match[str] | None:
    for pattern in _DATES:
        date = pattern.search(text)
        if date:
            return date
    return None


def _on_date(date: re.Match[str], today: datetime, now: datetime) -> datetime:
    """The time of `today` on that date. Without a year, it is the next such date."""
    month = _month_number(date["month"])
    moment = today.replace(year=int(date["year"] or today.year), month=month, day=int(date["day"]))
    if not date["year"] and moment < now - JUST_PASSED:
        return moment.replace(year=today.year + 1)
    return moment


def _month_number(name: str) -> int:
    for number, names in enumerate(_MONTH_NAMES, start=1):
        if name.lower() in names.split("|"):
            return number
    raise LookupError(name)


def _on_next_day(day_name: str, today: datetime, now: datetime) -> datetime | None:
    """The time of `today` on the first day that fits the name, if there is one, and has not passed."""
    first = 1 if day_name == "tomorrow" else -1  # just after midnight, 11:59pm means yesterday's
    for days_ahead in range(first, 8):
        moment = today + timedelta(days=days_ahead)
        is_that_day = day_name not in _WEEKDAYS or day_name == _WEEKDAYS[moment.weekday()]
        if is_that_day and moment >= now - JUST_PASSED:
            return moment
    return None


def _hour_and_minute(clock: re.Match[str] | None) -> tuple[int, int]:
    if clock is None:
        return 0, 0
    hour = int(clock["hour"])
    half = (clock["half"] or clock["bare_half"] or "").lower()
    if half:
        hour %= 12
    if half == "p":
        hour += 12
    return hour, int(clock["minute"] or 0)


def _zone(text: str) -> tzinfo:
    for zone in _ZONE.finditer(text[:70]):
        if zone["name"]:
            return ZoneInfo(zone["name"])
        if zone["abbreviation"] in _ZONE_BY_ABBREVIATION:
            return ZoneInfo(_ZONE_BY_ABBREVIATION[zone["abbreviation"]])
        if zone["hours"]:
            offset = timedelta(hours=abs(int(zone["hours"])), minutes=int(zone["minutes"] or 0))
            if zone["hours"].startswith("-"):
                offset = -offset
            return timezone(offset)
    return UTC
