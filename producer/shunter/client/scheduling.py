"""`Client`'s methods for schedules."""

import warnings
from typing import Unpack

from shunter.client.base import BaseClient, caller_name
from shunter.errors import InvalidInput
from shunter.model.job import Job
from shunter.model.schedule import Schedule
from shunter.scheduling.jobs import ScheduledJobs
from shunter.scheduling.request import ScheduleOptions, checked_name, parse_schedule
from shunter.scheduling.ticks import ticks_of
from shunter.store.schedules import StoredSchedule
from shunter.submission.tenant_limits import check_tenant

_NO_WORKER = "No live worker fires schedules, so nothing runs until `shunter worker` or `shunter up` is started"
_ONLY_OLD_WORKERS = "The live workers are of a release that ignores schedules, so nothing runs until one is upgraded"


class SchedulingMethods(BaseClient):
    """Those that take a name raise `JobNotFound`, with the code `schedule_not_found`, if no schedule has it."""

    def schedule(self, name: str, prompt: str, **options: Unpack[ScheduleOptions]) -> Schedule:
        """Has the workers submit a job at every tick of `cron` (in `timezone`), or `every` so many seconds.

        The other options are the schedule's rules, and those of `submit`. A schedule of the same name is replaced.
        That moves its ticks only if the timing differs, and never unpauses it, so a service can do it at each start.
        Raises `Conflict` if that one is another tenant's.
        """
        name = checked_name(name)
        request, job = parse_schedule({"prompt": prompt, **options})
        owner = name.rpartition(":")[0] or None
        check_tenant(self._tenant, owner)
        if owner and owner != (self._tenant or job.tenant):
            raise InvalidInput(
                f"Not a schedule's name: {name!r}",
                hint=f"A name has no ':', unless it is that of a schedule with tenant={owner!r}.",
            )
        template = ScheduledJobs(self.settings, self._store).template(job)
        saved = self._shown(self._store.schedules.save(name, request.timing, request.rules, template))
        for warning in saved.warnings:
            warnings.warn(warning, stacklevel=2)
        return saved

    def schedules(self) -> list[Schedule]:
        """Every schedule, by name, with its next and last runs."""
        fleet_warnings = self._schedule_warnings()
        return [_to_schedule(stored, fleet_warnings) for stored in self._store.schedules.all()]

    def _schedule_page(self, start: int, limit: int) -> tuple[list[Schedule], int]:
        """For the dashboard alone: some of `schedules`, and how many there are in all."""
        fleet_warnings = self._schedule_warnings()
        page, total = self._store.schedules.page(start, limit)
        return [_to_schedule(stored, fleet_warnings) for stored in page], total

    def get_schedule(self, name: str) -> Schedule:
        """One schedule, with the whole `request` of its jobs."""
        return self._shown(self._store.schedules.get(checked_name(name)))

    def unschedule(self, name: str) -> Schedule:
        """Removes a schedule, and returns what it was. The jobs that it has made go on."""
        removed = self._store.schedules.remove(checked_name(name))
        return removed.shown(next_run_at=None, warnings=())

    def pause_schedule(self, name: str, *, by: str | None = None) -> Schedule:
        """Stops a schedule's ticks. The jobs that it has made go on."""
        return self._shown(self._store.schedules.pause(checked_name(name), caller_name(by)))

    def resume_schedule(self, name: str) -> Schedule:
        """Goes on with a paused schedule's next tick. The ticks of the pause are not made up for."""
        return self._shown(self._store.schedules.resume(checked_name(name)))

    def run_schedule(self, name: str, *, by: str | None = None) -> Job:
        """Submits a schedule's job now, even if it is paused or an earlier run is unfinished. Its ticks do not move."""
        stored = self._store.schedules.get(checked_name(name))
        job = ScheduledJobs(self.settings, self._store).job(stored.name, stored.template, None, caller_name(by))
        return self._store.schedules.run_now(stored.name, job)

    def _shown(self, stored: StoredSchedule) -> Schedule:
        return _to_schedule(stored, self._schedule_warnings())

    def _schedule_warnings(self) -> tuple[str, ...]:
        workers, _latest = self._store.fleet.workers()
        if any(worker.fires_schedules for worker in workers):
            return ()
        if any(not worker.private for worker in workers):
            return (_ONLY_OLD_WORKERS,)
        return (_NO_WORKER,)


def _to_schedule(stored: StoredSchedule, fleet_warnings: tuple[str, ...]) -> Schedule:
    if stored.paused:
        return stored.shown(next_run_at=None, warnings=())
    try:
        coming = ticks_of(stored.timing, stored.start).after(stored.settled)
    except InvalidInput as error:  # one schedule must not hide the others
        return stored.shown(None, (*fleet_warnings, error.message))
    return stored.shown(next(coming, None), fleet_warnings)
