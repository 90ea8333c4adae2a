"""What a caller may ask of a schedule. The options of its jobs are `JobRequest`'s, and are not declared again."""

import functools
import zoneinfo
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from shunter.errors import InvalidInput, describe, did_you_mean
from shunter.model.bounds import BoundedRequest, ShortText
from shunter.model.schedule import Missed, Overlap, RepeatedHour, SkippedHour, TickRules, Timing
from shunter.scheduling.ticks import ticks_of
from shunter.settings.values import Name
from shunter.submission.request import OPTIONS, Duration, JobOptions, JobRequest
from shunter.text import preview

REFUSED_OPTIONS = {
    "idempotency_key": "every run would be the same job, and its name already makes saving it safe to repeat",
    "after": "a job ends only once, so later runs would have nothing to wait for",
}
"""The job options that mean nothing for a job that is made again and again, each with the reason."""

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CRON_FORM = "minute, hour, day of month, month and day of week, as in '0 2 * * mon-fri'"


def _check_cron(text: str) -> str:
    """The expression on one line, with a nickname written out."""
    expression = " ".join(text.split())
    expression = _NICKNAMES.get(expression.lower(), expression)
    try:
        CronSim(expression, datetime.now(UTC))
    except (CronSimError, ValueError, TypeError) as error:
        cause = str(error) if isinstance(error, CronSimError) else "Bad field"
        raise ValueError(f"{cause} in {preview(text, 60)!r}. It takes {_CRON_FORM}") from None
    return expression


@functools.cache
def _zones() -> set[str]:
    return zoneinfo.available_timezones() - {"localtime"}  # that one would differ from worker to worker


def _check_zone(name: str) -> str:
    if name not in _zones():
        hint = did_you_mean(name, _zones()) or "Use an IANA name, such as 'Europe/Dublin'."
        raise ValueError(f"unknown time zone {preview(name, 60)!r}. {hint}")
    return name


def _check_period(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("must be at least 1 second")
    return seconds


class ScheduleRequest(BoundedRequest):
    """A job to submit again and again: a prompt, either `cron` or `every`, and job options."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    prompt: str = Field(description="What the agent is asked to do in each run.")
    cron: Annotated[ShortText, AfterValidator(_check_cron)] | None = Field(
        default=None, description="A cron expression, such as '0 2 * * *'. A sixth field, in front, is the second."
    )
    timezone: Annotated[ShortText, AfterValidator(_check_zone)] | None = Field(
        default=None, description="The IANA zone that cron is read in; UTC by default."
    )
    every: Annotated[Duration, AfterValidator(_check_period)] | None = Field(
        default=None, description="The time between runs, in place of cron: a second or more."
    )
    skipped_hour: SkippedHour | None = Field(
        default=None, description="When the clocks jump over a time: run (at the jump) or skip."
    )
    repeated_hour: RepeatedHour | None = Field(
        default=None, description="When the clocks show a time twice: first, second or both."
    )
    overlap: Overlap | None = Field(
        default=None, description="While an earlier run is unfinished: skip (the default), wait or allow."
    )
    missed: Missed = Field(default="once", description="After ticks were missed, run: once (the default), skip or all.")
    grace: Annotated[Duration, AfterValidator(_check_period)] = Field(
        default=3.0, description="How late a tick may be without counting as missed; 3 seconds by default."
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise ValueError("give either cron or every")
        if self.every is not None and (self.timezone or self.skipped_hour or self.repeated_hour):
            raise ValueError("timezone, skipped_hour and repeated_hour go with cron; every counts real seconds")
        if self.missed == "all" and self.overlap == "skip":
            raise ValueError("missed 'all' needs overlap 'wait' or 'allow', or its first run would skip the others")
        now = datetime.now(UTC)
        if next(ticks_of(self.timing, now).after(now), None) is None:
            raise ValueError(f"cron {self.cron!r} never matches")
        return self

    @property
    def timing(self) -> Timing:
        """When it ticks, with the defaults filled in."""
        if self.cron is None:
            return Timing(every=self.every)
        # As in Debian's cron, a time of day runs once on every day, and a `*` keeps to real minutes and hours.
        minute, hour = self.cron.split()[-5:-3]
        is_time_of_day = not minute.startswith("*") and not hour.startswith("*")
        return Timing(
            cron=self.cron,
            timezone=self.timezone or "UTC",
            skipped_hour=self.skipped_hour or ("run" if is_time_of_day else "skip"),
            repeated_hour=self.repeated_hour or ("first" if is_time_of_day else "both"),
        )

    @property
    def rules(self) -> TickRules:
        """What becomes of its ticks, with the defaults filled in."""
        usual_overlap = "wait" if self.missed == "all" else "skip"
        return TickRules(overlap=self.overlap or usual_overlap, missed=self.missed, grace=self.grace)


class ScheduleOptions(JobOptions, total=False):
    """The keyword arguments of `Client.schedule`, for type checkers. `ScheduleRequest` says what each one means."""

    cron: str | None
    timezone: str | None
    every: float | timedelta | None
    skipped_hour: SkippedHour | None
    repeated_hour: RepeatedHour | None
    overlap: Overlap | None
    missed: Missed | None
    grace: float | timedelta | None


def parse_schedule(values: Mapping[str, Any]) -> tuple[ScheduleRequest, JobRequest]:
    """The schedule, and the job that it makes. A null means the default. Raises `InvalidInput`."""
    given = {name: value for name, value in values.items() if value is not None}
    try:
        schedule = ScheduleRequest.model_validate({name: given[name] for name in given if name not in OPTIONS})
    except ValidationError as error:
        raise InvalidInput(f"Invalid schedule: {describe(error)}", hint=_spelling_hint(given)) from None

    job = JobRequest.parse({name: given[name] for name in given if name in OPTIONS} | {"prompt": schedule.prompt})
    for name, reason in REFUSED_OPTIONS.items():
        if getattr(job, name):
            raise InvalidInput(f"A schedule takes no {name}: {reason}")
    if isinstance(job.deadline, datetime):
        raise InvalidInput("A schedule's deadline is a duration, which counts from each run, and not a time")
    return schedule, job


def _spelling_hint(given: Mapping[str, Any]) -> str | None:
    valid = [*ScheduleRequest.model_fields, *OPTIONS]
    for name in given:
        if name not in valid:
            return did_you_mean(name, valid)
    return None


def checked_name(name: str) -> str:
    """A schedule's name: NAME, or TENANT:NAME. Every name from a caller passes through here."""
    parts = name.split(":", 1) if isinstance(name, str) else [name]
    try:
        TypeAdapter(list[Name]).validate_python(parts)
    except ValidationError:
        raise InvalidInput(
            f"Not a schedule's name: {preview(str(name), 70)!r}",
            hint="Use up to 64 letters, digits, '.', '_' and '-', and start with a letter or a digit.",
        ) from None
    return name
