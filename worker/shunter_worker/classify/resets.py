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

_CUE = re.compile(
    r"(?:try again|retry|reset|renew|refresh(?:es)|available again|regain access|wait|until|limit reached(?=\|))"
    r"(?!ing)(?P<field>[a-z_-]{0,20})(?=(?P<rest>[^\n]{0,100}))",
    re.IGNORECASE,
)
_FILLER = re.compile(r"(?:[\s\\\"':=|~]|\b(?:in|after|at|on|for|about|approximately|another)\b){0,16}", re.IGNORECASE)
_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(
    r"(?:[ ,]|and){0,4}(\d{1,9}(?:\.\d{1,12})?|(?:less than )?(?:an?|one)(?= )) ?"
    r"(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z])",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d{1,13}(?:\.\d{1,9})?(?![\d:/-])")
_STAMP = re.compile(r"(\d{4}-\d\d-\d\d)(?:(?:T| at | )(\d\d:\d\d(?::\d\d)?)(?:\.\d{1,9})?(Z|[+-]\d\d:?\d\d)?)?")
_CLOCK = re.compile(r"\b(\d{1,2})(?::(\d\d)(?::\d\d)?\s?(?:([ap])\.?m\b)?|\s?([ap])\.?m\b)", re.IGNORECASE)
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
    r"\(([A-Za-z]{2,20}(?:/[\w+-]{1,30}){1,2})\)|\b(?:UTC|GMT)([+-]\d{1,2})(?::?(\d\d))?|\b([A-Z]{2,4})\b"
)
_ABBREVIATIONS = {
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
    return next(filter(None, (plausible(moment, now) for moment in _stated(text, now))), None)


def plausible(moment: datetime, now: datetime) -> datetime | None:
    return max(moment, now).astimezone(UTC) if -JUST_PASSED <= moment - now <= LONGEST_WAIT else None


def _stated(text: str, now: datetime) -> Iterator[datetime]:
    for cue in _CUE.finditer(text):
        rest = _FILLER.sub("", cue["rest"], count=1)
        # An impossible date or an unknown zone states nothing.
        with suppress(ValueError, OverflowError, LookupError, OSError):
            moment = _duration(rest, now) or _timestamp(rest) or _calendar(rest, now) or _number(cue, rest, now)
            if moment:
                yield moment


def _duration(text: str, now: datetime) -> datetime | None:
    seconds, position = 0.0, 0
    while span := _SPAN.match(text, position):
        amount, unit = span[1], span[2].lower()
        scale = _UNIT_SECONDS.get(unit[:3]) or _UNIT_SECONDS[unit[0]]
        seconds += scale * (float(amount) if amount[0].isdigit() else 1)
        position = span.end()
    return now + timedelta(seconds=seconds) if position else None


def _number(cue: re.Match[str], text: str, now: datetime) -> datetime | None:
    """An epoch, or the value of a field such as `Retry-After` or `resets_in_seconds`."""
    if not (number := _NUMBER.match(text)):
        return None
    value, field = float(number[0]), cue["field"].lower()
    if value > 1e9:
        return datetime.fromtimestamp(value / 1000 if value > 1e12 else value, UTC)
    if field.endswith("ms"):
        return now + timedelta(milliseconds=value)
    return now + timedelta(seconds=value) if field.endswith(("after", "seconds", "delay")) else None


def _timestamp(text: str) -> datetime | None:
    if not (stamp := _STAMP.match(text)):
        return None
    moment = datetime.fromisoformat(f"{stamp[1]}T{stamp[2] or '00:00'}{stamp[3] or ''}")
    return moment if moment.tzinfo else moment.replace(tzinfo=_zone(text))


def _calendar(text: str, now: datetime) -> datetime | None:
    text = re.sub(r"(?i)^midnight", "12am", re.sub(r"(?i)^noon", "12pm", text))
    date = next(filter(None, (pattern.search(text[:40]) for pattern in _DATES)), None)
    clock, day = _CLOCK.search(text[:50]), _DAY.match(text)
    if not (day and (date or clock)) and not any(part and part.start() == 0 for part in (date, clock)):
        return None
    hour, minute = _hour_and_minute(clock) if clock else (0, 0)
    today = now.astimezone(_zone(text)).replace(hour=hour, minute=minute, second=0, microsecond=0)
    if date:
        month = next(n for n, names in enumerate(_MONTH_NAMES, 1) if date["month"].lower() in names.split("|"))
        moment = today.replace(year=int(date["year"] or today.year), month=month, day=int(date["day"]))
        return moment if date["year"] or moment >= now - JUST_PASSED else moment.replace(year=today.year + 1)
    name = day[1].lower() if day else ""
    days = (today + timedelta(days=ahead) for ahead in range(1 if name == "tomorrow" else -1, 8))
    wanted = (moment for moment in days if name not in _WEEKDAYS or _WEEKDAYS[moment.weekday()] == name)
    return next(moment for moment in wanted if moment >= now - JUST_PASSED)


def _hour_and_minute(clock: re.Match[str]) -> tuple[int, int]:
    hour, half = int(clock[1]), (clock[3] or clock[4] or "").lower()
    return (hour % 12 + 12 * (half == "p") if half else hour), int(clock[2] or 0)


def _zone(text: str) -> tzinfo:
    for zone in _ZONE.finditer(text[:70]):
        if name := zone[1] or _ABBREVIATIONS.get(zone[4]):
            return ZoneInfo(name)
        if zone[2]:
            offset = timedelta(hours=abs(int(zone[2])), minutes=int(zone[3] or 0))
            return timezone(-offset if zone[2][0] == "-" else offset)
    return UTC
