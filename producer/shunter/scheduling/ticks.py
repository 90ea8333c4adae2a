"""When a schedule ticks. Pure, and every moment that goes in or comes out is in UTC."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Protocol
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim

from shunter.errors import InvalidInput
from shunter.model.schedule import Timing

_HORIZON_YEARS = 50  # as far as cronsim looks for a match
_MOST_COUNTED = 1000  # counting cron's ticks means walking through them
_FOLDS = {"first": (0,), "second": (1,), "both": (0, 1)}


class Ticks(Protocol):
    """The moments at which a schedule is due."""

    def after(self, moment: datetime) -> Iterator[datetime]:
        """The ticks that are later than the moment, in order."""

    def count(self, after: datetime, until: datetime) -> int:
        """How many ticks are later than `after`, and not later than `until`."""


def ticks_of(timing: Timing, start: datetime) -> Ticks:
    """`start` is when the timing was stored, which an interval counts from."""
    if timing.every is not None:
        return _Interval(start, timedelta(seconds=timing.every))
    assert timing.cron is not None
    return _Cron(
        expression=timing.cron,
        zone=_zone(timing.timezone or "UTC"),
        runs_skipped_times=timing.skipped_hour == "run",
        folds=_FOLDS[timing.repeated_hour or "first"],
    )


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError:  # the host that saved the schedule may have newer zone data
        raise InvalidInput(f"This host does not know the time zone {name}", code="unknown_timezone") from None


def between(ticks: Ticks, after: datetime, until: datetime) -> Iterator[datetime]:
    """The ticks that are later than `after`, and not later than `until`."""
    return takewhile(lambda tick: tick <= until, ticks.after(after))


@dataclass(frozen=True)
class _Interval:
    """Whole periods from the start, so that a late firing does not shift the ticks after it."""

    start: datetime
    period: timedelta

    def after(self, moment: datetime) -> Iterator[datetime]:
        tick = self.start + self._periods_until(moment) * self.period
        while True:
            tick += self.period
            yield tick

    def count(self, after: datetime, until: datetime) -> int:
        return self._periods_until(until) - self._periods_until(after)

    def _periods_until(self, moment: datetime) -> int:
        return max(0, (moment - self.start) // self.period)


@dataclass(frozen=True)
class _Cron:
    """cronsim matches readings of a clock that has no zone. Its own rules for clock changes cannot be chosen."""

    expression: str
    zone: ZoneInfo
    runs_skipped_times: bool
    folds: tuple[int, ...]
    """The passes through a repeated hour that count, as values of `datetime.fold`."""

    def after(self, moment: datetime) -> Iterator[datetime]:
        passes = [self._moments(self._earliest_reading(moment), fold) for fold in self.folds]
        latest = moment
        for tick in heapq.merge(*passes):
            if tick > latest:  # outside a repeated hour the passes agree, and skipped times all fall on the jump
                latest = tick
                yield tick

    def count(self, after: datetime, until: datetime) -> int:
        return len(list(islice(between(self, after, until), _MOST_COUNTED)))

    def _earliest_reading(self, moment: datetime) -> datetime:
        """In a repeated hour, the clocks may yet show a time that is earlier than the one they show now."""
        local = moment.astimezone(self.zone)
        repeated = local.replace(fold=1).astimezone(UTC) - local.replace(fold=0).astimezone(UTC)
        return local.replace(tzinfo=None) - repeated

    def _moments(self, after_reading: datetime, fold: int) -> Iterator[datetime]:
        for reading in CronSim(self.expression, after_reading):
            if reading.year > after_reading.year + _HORIZON_YEARS:  # every match may be a skipped time
                return
            if self._exists(reading) or self.runs_skipped_times:
                yield self._first_that_exists(reading).replace(tzinfo=self.zone, fold=fold).astimezone(UTC)

    def _first_that_exists(self, reading: datetime) -> datetime:
        while not self._exists(reading):
            reading = reading.replace(second=0) + timedelta(minutes=1)
        return reading

    def _exists(self, reading: datetime) -> bool:
        shown = reading.replace(tzinfo=self.zone).astimezone(UTC).astimezone(self.zone)
        return shown.replace(tzinfo=None) == reading
