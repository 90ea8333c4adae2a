"""Firing schedules. A tick's job is stored in the same step that moves its schedule past that tick."""

import json
from dataclasses import dataclass
from datetime import datetime

from shunter.errors import ShunterError
from shunter.store.database import Database
from shunter.store.new_jobs import NewJob
from shunter.store.records import to_fields
from shunter.store.schedules import Plan, StoredSchedule, to_moment


@dataclass(frozen=True)
class Claim:
    """Schedules whose moment has come."""

    schedules: list[StoredSchedule]
    at: datetime
    """The time on Redis's clock."""
    more: bool
    """Others may be due too."""


class Firings:
    """A claim only spares other workers the effort, so it is short. The schedule's `version` keeps a tick single."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def claim(self) -> Claim:
        """Takes a few of the schedules that are due. Those that are not settled soon fall due again."""
        now, more, *records = self._database.run("schedule_claim")
        return Claim([StoredSchedule(to_fields(record)) for record in records], to_moment(now), bool(more))

    def settle(self, schedule: StoredSchedule, plan: Plan, outcome: NewJob | ShunterError | None) -> str:
        """Carries out a plan. `outcome` is the job of its due tick, or why there is none.

        Returns what became of the tick: see `schedule_settle.lua`.
        """
        moments = {"settled": plan.settled, "due_tick": plan.due_tick, "next_tick": plan.next_tick}
        step: dict[str, object] = {name: f"{moment.timestamp():.6f}" for name, moment in moments.items() if moment}
        step["dropped"] = plan.dropped
        job_arguments: tuple[str, ...] = ()
        if isinstance(outcome, NewJob):
            job_arguments = outcome.arguments()
        elif outcome is not None:
            step["error"] = {"code": outcome.code, "message": outcome.message}
        version = schedule.fields["version"]
        return str(self._database.run("schedule_settle", schedule.name, version, json.dumps(step), *job_arguments))
