"""Every lasting worker fires schedules. None leads, so none has to be replaced when it dies."""

from datetime import datetime

import structlog

from shunter.errors import ShunterError
from shunter.scheduling.jobs import ScheduledJobs
from shunter.scheduling.plan import plan
from shunter.scheduling.ticks import ticks_of
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.schedules import Plan, StoredSchedule
from shunter.store.worker_side.firing import Firings
from shunter.text import preview

log = structlog.get_logger()


class ScheduleRunner:
    """Turns due ticks into jobs. A firing that fails is recorded on its schedule, and holds up no other."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._firings = Firings(store.database)
        self._jobs = ScheduledJobs(settings, store)

    def fire_due(self) -> bool:
        """Settles a batch of the schedules whose moment has come, and says whether more may be due."""
        claim = self._firings.claim()
        for schedule in claim.schedules:
            self.fire(schedule, claim.at)
        return claim.more or bool(claim.schedules)  # one that is catching up is due again at once

    def fire(self, schedule: StoredSchedule, now: datetime) -> None:
        """Settles one claimed schedule."""
        planned = Plan(schedule.settled, dropped=0, due_tick=None, next_tick=None)  # if its timing cannot be read
        job = None
        try:
            planned = plan(ticks_of(schedule.timing, schedule.start), schedule.rules, schedule.settled, now)
            if planned.due_tick is not None:
                job = self._jobs.job(schedule.name, schedule.template, planned.due_tick)
            outcome = self._firings.settle(schedule, planned, job)
        except Exception as error:
            outcome = self._record_failure(schedule, planned, error)

        if outcome != "void" and planned.dropped:
            log.warning("ticks_dropped", schedule=schedule.name, count=planned.dropped)
        if outcome == "fired" and job is not None:
            log.info("schedule_fired", schedule=schedule.name, tick=str(planned.due_tick), job_id=job.id)
        elif outcome == "skipped":
            log.info("tick_skipped", schedule=schedule.name, tick=str(planned.due_tick))

    def _record_failure(self, schedule: StoredSchedule, planned: Plan, error: Exception) -> str:
        """If the job was stored after all, and only the reply was lost, the schedule has moved on and this is void."""
        cause = error
        if not isinstance(cause, ShunterError):
            cause = ShunterError(preview(f"{type(error).__name__}: {error}"), code="internal")
        outcome = self._firings.settle(schedule, planned, cause)
        if outcome == "failed" and schedule.error is None:  # it is tried again every few seconds
            is_bug = cause is not error
            log.error("schedule_failing", schedule=schedule.name, code=cause.code, error=cause.message, exc_info=is_bug)
        return outcome
