"""Durations and times, as they are written on the command line."""

import re
from datetime import datetime, timedelta

from shunter.errors import InvalidInput
from shunter.text import preview

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AMOUNT_AND_UNIT = r"(\d{1,9}(?:\.\d+)?|\.\d+) ?([smhdw])"
_DATE = r"\d{4}-\d\d-\d\d"
# About 300 years. Much more would overflow a `datetime` that it is added to.
_LONGEST_SECONDS = 1e10


def seconds(text: str | None) -> float | None:
    """The seconds in `90`, `90s`, `5m`, `2h`, `1d` or `1h30m`. None, for an absent flag, stays None."""
    if text is None:
        return None
    spelled = text.strip().lower()
    if spelled[-1:].isdigit():
        spelled += "s"
    if not re.fullmatch(f"(?:{_AMOUNT_AND_UNIT} ?)+", spelled):
        raise InvalidInput(f"Not a duration: '{preview(text, 40)}'", hint="Write it like 90s, 5m, 2h or 1d.")
    return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in re.findall(_AMOUNT_AND_UNIT, spelled))


def time_or_duration(text: str | None) -> datetime | timedelta | None:
    """An ISO time, local unless it has a zone, or a duration. None, for an absent flag, stays None."""
    if text and re.match(_DATE, text):
        try:
            return datetime.fromisoformat(text).astimezone()
        except (ValueError, OverflowError):
            raise InvalidInput(f"Not a time: '{preview(text, 40)}'", hint="Write it like 2030-01-31T06:00Z.") from None
    amount = seconds(text)
    if amount is None:
        return None
    return timedelta(seconds=min(amount, _LONGEST_SECONDS))
