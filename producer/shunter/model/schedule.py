"""A schedule as callers see it. Its JSON is what `--json` and the HTTP API give."""

from datetime import datetime
from typing import Annotated, Any, Literal

from shunter.model.job import State
from shunter.model.record import Record, StoredRecord
from shunter.model.tolerance import OrUnknown

SkippedHour = Literal["run", "skip"]
"""For a time that the clocks jump over: run it at the jump, or leave it out."""
RepeatedHour = Literal["first", "second", "both"]
"""For a time that the clocks show twice: on which pass it runs."""
Overlap = Literal["skip", "wait", "allow"]
"""For a tick that comes while an earlier run is unfinished: drop it, hold it until that run ends, or run it anyway."""
Missed = Literal["once", "skip", "all"]
"""For ticks that could not be fired in time: run the latest, none, or each of them."""


class Timing(StoredRecord):
    """When a schedule ticks. It has either `every`, or all the other fields."""

    cron: str | None = None
    """A cron expression."""
    timezone: str | None = None
    """The IANA zone whose clocks `cron` is read on."""
    skipped_hour: Annotated[SkippedHour, OrUnknown] | None = None
    """What becomes of a time that the clocks jump over."""
    repeated_hour: Annotated[RepeatedHour, OrUnknown] | None = None
    """What becomes of a time that the clocks show twice."""
    every: float | None = None
    """The seconds between ticks."""


class TickRules(StoredRecord):
    """What becomes of a tick that cannot simply be fired."""

    overlap: Annotated[Overlap, OrUnknown]
    """What becomes of a tick while an earlier run is unfinished."""
    missed: Annotated[Missed, OrUnknown]
    """What becomes of ticks that are later than `grace`."""
    grace: float
    """How many seconds late a tick may be without counting as missed."""


class LastRun(Record):
    """The latest job that a schedule made."""

    at: datetime
    """When the job was stored."""
    tick: datetime | None
    """The tick that it stands for; null if someone asked for the run."""
    job_id: str
    """The job's id."""
    state: Annotated[State, OrUnknown] | None
    """The job's state now; null once the job has been removed."""


class SkippedTicks(Record):
    """How many ticks made no job, by cause, since the schedule was first stored."""

    overlap: int = 0
    """An earlier run was unfinished."""
    missed: int = 0
    """No worker was there to fire them."""
    failed: int = 0
    """Their job could not be stored."""
    latest: datetime | None = None
    """The latest of those ticks."""


class FiringError(StoredRecord):
    """Why a schedule's job could not be stored."""

    code: str
    """For programs, such as `store_full` or `unknown_backend`."""
    message: str
    """One line that names the cause."""
    since: datetime
    """When the first of the failures in a row was."""


class Schedule(TickRules, Timing):
    """A schedule as it was when it was read."""

    name: str
    """Saving a schedule under this name again replaces it. To others, one that a tenant saved is `TENANT:NAME`."""
    tenant: str | None = None
    """The tenant of its jobs."""
    prompt_preview: str
    """The start of its prompt, on one line."""
    request: dict[str, Any] | None = None
    """The prompt and the options of its jobs, as `POST /v1/jobs` takes them. Null in a list, as it may be large."""
    paused: bool = False
    """It makes no jobs until it is resumed."""
    paused_by: str | None = None
    """Who paused it."""
    next_run_at: datetime | None = None
    """Its next tick, which is in the past while that has yet to be fired. Null while it is paused."""
    last_run: LastRun | None = None
    """Null until it has made a job."""
    runs: int = 0
    """How many jobs it has made."""
    skipped: SkippedTicks = SkippedTicks()
    """The ticks that made no job."""
    error: FiringError | None = None
    """Why its latest firing failed; null again once one succeeds."""
    warnings: tuple[str, ...] = ()
    """What is doubtful about it, such as that no worker fires schedules."""
    created_at: datetime
    """When it was first stored."""
