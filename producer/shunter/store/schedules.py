"""Schedules in Redis. `lua/lib/schedules.lua` describes a schedule's hash."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from shunter.errors import Conflict, InvalidInput, JobNotFound, did_you_mean
from shunter.model.job import Job
from shunter.model.schedule import FiringError, LastRun, Schedule, SkippedTicks, TickRules, Timing
from shunter.store.database import Database
from shunter.store.jobs import Jobs
from shunter.store.new_jobs import NewJob
from shunter.store.records import PREVIEW_CHARS, Fields, to_fields
from shunter.text import preview

MOST_SCHEDULES = 10_000
"""A list gives them all at once."""
_READ_PER_CALL = 100


def own_name(name: str) -> str:
    """A schedule's name without the tenant that saved it, if one did."""
    return name.rpartition(":")[2]


@dataclass(frozen=True)
class JobTemplate:
    """What a schedule keeps of the job that it makes."""

    request: Mapping[str, Any]
    """The prompt and the options, as JSON, without defaults."""
    schema_fields: Mapping[str, Any]
    """The fields of `Job` that were made from its schema."""


@dataclass(frozen=True)
class Plan:
    """What a worker makes of a schedule whose moment has come."""

    settled: datetime
    """Every tick up to here has been fired or given up, those in `dropped` included."""
    dropped: int
    """How many ticks are given up now, for being too late."""
    due_tick: datetime | None
    """The tick to fire now, if there is one."""
    next_tick: datetime | None
    """The tick after that, if there is one."""


@dataclass(frozen=True)
class StoredSchedule:
    """A schedule's hash. Each part is read on use, so that a fault in one can be recorded on that schedule."""

    fields: Fields

    @property
    def name(self) -> str:
        """Its name. Only a tenant knows it by another than the store does."""
        return self.fields["name"]

    @property
    def timing(self) -> Timing:
        """When it ticks."""
        return Timing.model_validate_json(self.fields["timing"])

    @property
    def rules(self) -> TickRules:
        """What becomes of its ticks."""
        return TickRules.model_validate_json(self.fields["rules"])

    @property
    def template(self) -> JobTemplate:
        """Its job. A schedule that was read for a list has none."""
        stored = json.loads(self.fields["template"])
        return JobTemplate(stored["request"], stored["schema_fields"])

    @property
    def start(self) -> datetime:
        """When its timing was stored."""
        return to_moment(self.fields["start"])

    @property
    def settled(self) -> datetime:
        """The moment up to which every tick has been fired or given up."""
        return to_moment(self.fields["settled"])

    @property
    def paused(self) -> bool:
        """Whether it makes no jobs for now."""
        return "paused" in self.fields

    @property
    def error(self) -> FiringError | None:
        """Why its latest firing failed, if it did."""
        if "error" not in self.fields:
            return None
        return FiringError.model_validate_json(self.fields["error"])

    def shown(self, next_run_at: datetime | None, warnings: tuple[str, ...]) -> Schedule:
        """The schedule as callers see it."""
        fields = self.fields
        skipped = {name: fields.get(f"skipped:{name}") for name in SkippedTicks.model_fields}
        shown = {
            **self.timing.model_dump(),
            **self.rules.model_dump(),
            "name": self.name,
            "tenant": fields.get("tenant"),
            "prompt_preview": fields["preview"],
            "paused": self.paused,
            "paused_by": fields.get("paused"),
            "next_run_at": next_run_at,
            "runs": fields.get("runs", 0),
            "skipped": {name: value for name, value in skipped.items() if value},
            "error": self.error,
            "warnings": warnings,
            "created_at": fields["created"],
        }
        if "template" in fields:
            shown["request"] = self.template.request
        if "last_run" in fields:
            last_run = {"tick": None, "state": fields.get("last_state"), **json.loads(fields["last_run"])}
            shown["last_run"] = LastRun.model_validate(last_run)
        return Schedule.model_validate(shown)


class Schedules:
    """What callers do to schedules. Workers fire them through `worker_side/firing.py`."""

    _names_key = "schedules"

    def __init__(self, database: Database, jobs: Jobs) -> None:
        self._database = database
        self._jobs = jobs

    def save(self, name: str, timing: Timing, rules: TickRules, template: JobTemplate) -> StoredSchedule:
        """Stores a schedule, or changes the one of that name. Saving what is already stored writes nothing.

        Raises `Conflict` if the name is that of another tenant's schedule.
        """
        tenant = template.request.get("tenant", "")
        record = self._database.run(
            "schedule_save",
            self._name_in_use(name, tenant) or self._stored_name(name),
            timing.model_dump_json(exclude_none=True),
            rules.model_dump_json(),
            json.dumps(asdict(template)),
            preview(template.request["prompt"], PREVIEW_CHARS),
            MOST_SCHEDULES,
            tenant,
        )
        if not record:
            raise InvalidInput(f"The store holds {MOST_SCHEDULES:,} schedules, which is the limit", code="too_large")
        saved = self._found(name, record)
        owner = saved.fields.get("tenant", "")
        if owner != tenant:
            other_name = f"the name '{tenant}:{name}'" if tenant else "another name"
            hint = f"Give tenant '{owner}' to replace it, or use {other_name}."
            raise Conflict(f"The schedule '{name}' belongs to the tenant {owner}", hint=hint)
        return saved

    def _name_in_use(self, name: str, tenant: str) -> str | None:
        """Where the tenant's schedule of that name is stored. It knows NAME and TENANT:NAME as one."""
        if not tenant:
            return None
        for record in self._database.run("schedule_read", "brief", own_name(name), f"{tenant}:{own_name(name)}"):
            fields = to_fields(record)
            if fields.get("tenant") == tenant:
                return fields["name"]
        return None

    def get(self, name: str) -> StoredSchedule:
        """One schedule, with its job."""
        [record] = self._database.run("schedule_read", "whole", self._stored_name(name))
        return self._found(name, record)

    def all(self) -> Iterator[StoredSchedule]:
        """Every schedule, by name, without its job."""
        return self._listed(self._names())

    def page(self, start: int, limit: int) -> tuple[list[StoredSchedule], int]:
        """Up to `limit` of those after the first `start`, and how many there are in all."""
        key = self._names_key
        names, total = self._database.pipeline(("ZRANGE", key, start, start + limit - 1), ("ZCARD", key))
        return list(self._listed(names)), total

    def first_errors(self, count: int) -> dict[str, FiringError]:
        """By name, the errors of the first few schedules whose latest firing failed."""
        [failing] = self._database.pipeline(("SMEMBERS", "schedules:failing"))
        if not failing:
            return {}
        names = sorted(set(failing).intersection(self._names()))
        return {stored.name: stored.error for stored in self._listed(names[:count]) if stored.error}

    def pause(self, name: str, by: str) -> StoredSchedule:
        """Stops its ticks. Pausing it again changes nothing."""
        return self._found(name, self._database.run("schedule_pause", self._stored_name(name), by))

    def resume(self, name: str) -> StoredSchedule:
        """Goes on from the next tick. One that is not paused stays as it is."""
        return self._found(name, self._database.run("schedule_pause", self._stored_name(name), ""))

    def remove(self, name: str) -> StoredSchedule:
        """Removes it, and returns what it was. Its jobs stay."""
        return self._found(name, self._database.run("schedule_remove", self._stored_name(name)))

    def run_now(self, name: str, job: NewJob) -> Job:
        """Stores a job as the schedule's latest run, and leaves its ticks alone."""
        record = self._database.run("schedule_run", self._stored_name(name), *job.arguments())
        if not record:
            raise self._not_found(name)
        return self._jobs.whole(to_fields(record))

    # A tenant knows its schedules by other names than the store does, so `TenantSchedules` replaces these three.

    def _stored_name(self, name: str) -> str:
        return name

    def _as_seen(self, stored: StoredSchedule) -> StoredSchedule:
        return stored

    def _seen_names(self) -> list[str]:
        return self._names()

    def _names(self) -> list[str]:
        names: list[str] = self._database.pipeline(("ZRANGE", self._names_key, 0, -1))[0]
        return names

    def _listed(self, names: list[str]) -> Iterator[StoredSchedule]:
        for start in range(0, len(names), _READ_PER_CALL):
            records = self._database.run("schedule_read", "brief", *names[start : start + _READ_PER_CALL])
            yield from (self._as_seen(StoredSchedule(to_fields(record))) for record in records if record)

    def _found(self, name: str, record: list[str] | None) -> StoredSchedule:
        if not record:
            raise self._not_found(name)
        return self._as_seen(StoredSchedule(to_fields(record)))

    def _not_found(self, name: str) -> JobNotFound:
        hint = did_you_mean(name, self._seen_names()) or "`shunter schedule list` shows them."
        return JobNotFound(f"No schedule named '{name}'", hint=hint, code="schedule_not_found")


def to_moment(stamp: str) -> datetime:
    """A time as the scripts store it."""
    return datetime.fromtimestamp(float(stamp), UTC)
