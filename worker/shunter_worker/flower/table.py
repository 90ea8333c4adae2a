"""Flower's table of tasks, kept in step with the job records."""

import time
from typing import Any

from celery import states
from flower.events import EventsState

from shunter.errors import StoreUnavailable
from shunter.store import Store
from shunter_worker.broker.task_events import RowEnding, ending_in_record, job_id_of

_Sighting = tuple[str, str, int]  # a row's task id, state and attempt


class Table(EventsState):  # type: ignore[misc]
    """No worker reports on a row whose worker died, or whose retry was cancelled or re-sent. `settle` ends those."""

    def __init__(self, store: Store, **options: Any) -> None:
        super().__init__(**options)
        self._store = store
        self._suspects: set[_Sighting] = set()

    def event(self, event: dict[str, Any]) -> None:
        """A retry on one worker can overtake the news of the failure on another."""
        row = self.tasks.data.get(event.get("uuid"))
        if event.get("attempt", 0) >= getattr(row, "attempt", 0):
            super().event(event)

    async def settle(self, in_thread: Any) -> None:
        """Ends the rows that disagree with their record twice running. Once may be an event on its way."""
        open_rows = [row for row in self.tasks.data.values() if row.state in (states.STARTED, states.RETRY)]
        sightings = [_sighting(row) for row in open_rows if hasattr(row, "attempt")]
        try:
            endings = await in_thread(self._overdue, sightings)
        except StoreUnavailable:
            return
        for sighting in self._suspects & endings.keys():
            if (row := self.tasks.data.get(sighting[0])) and _sighting(row) == sighting:
                self._end(row, endings[sighting])
        self._suspects = set(endings)

    def _overdue(self, sightings: list[_Sighting]) -> dict[_Sighting, RowEnding]:
        jobs = {job.id: job for job in self._store.jobs.get_many([job_id_of(task_id) for task_id, *_ in sightings])}
        endings = {}
        for task_id, state, attempt in sightings:
            job = jobs.get(job_id_of(task_id))
            ending = ending_in_record(job, attempt) if job else RowEnding("failed", "the job's record is gone")
            if ending and (ending.event, state) != ("retried", states.RETRY):
                endings[task_id, state, attempt] = ending
        return endings

    def _end(self, row: Any, ending: RowEnding) -> None:
        """Not through `event`, which would count as a heartbeat of the row's worker."""
        row.event(ending.event, time.time(), None, ending.fields)
        self.search_engine.upsert(row)
        self.counter[row.worker.hostname][f"task-{ending.event}"] += 1


def _sighting(row: Any) -> _Sighting:
    return row.uuid, row.state, row.attempt
