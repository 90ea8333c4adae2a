"""Flower's table of tasks, kept in step with the job records."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from celery import states
from flower.events import EventsState
from flower.utils.search import TaskSearchEngine

from shunter.errors import StoreUnavailable
from shunter.store import Store
from shunter_worker.broker.task_events import RowEnding, ending_in_record, job_id_of


class _RowSnapshot(NamedTuple):
    """What a row said at one moment. Flower changes its rows in place."""

    task_id: str
    state: str
    attempt: int

    @classmethod
    def of(cls, row: Any) -> "_RowSnapshot":
        return cls(row.uuid, row.state, row.attempt)


class _SearchWithFailures(TaskSearchEngine):  # type: ignore[misc]
    """Flower's search leaves out a row's exception, which is where the category of its failure stands."""

    def upsert(self, task: Any) -> None:
        super().upsert(task)
        if task.exception:
            self.documents[task.uuid].all_text += f"\0{task.exception.casefold()}"


class TaskTable(EventsState):  # type: ignore[misc]
    """Flower's rows, which workers' events fill.

    No worker reports on a row whose worker died, or whose retry was cancelled or re-sent. `end_stale_rows` ends those.
    """

    def __init__(self, store: Store, **options: Any) -> None:
        super().__init__(**options)
        self.search_engine = _SearchWithFailures()
        self._store = store
        self._stale_last_time: set[_RowSnapshot] = set()

    def event(self, event: dict[str, Any]) -> None:
        """Applies an event, unless it is about an earlier attempt than its row.

        A retry on one worker can overtake the news of the failure on another.
        """
        row = self.tasks.data.get(event.get("uuid"))
        if event.get("attempt", 0) >= getattr(row, "attempt", 0):
            super().event(event)

    async def end_stale_rows(self, in_thread: Callable[..., Awaitable[Any]]) -> None:
        """Ends the rows that disagree with their record twice running. Once may be an event on its way."""
        try:
            endings = await in_thread(self._missed_endings, self._open_rows())
        except StoreUnavailable:
            return
        for snapshot in self._stale_last_time & endings.keys():
            row = self.tasks.data.get(snapshot.task_id)
            if row and _RowSnapshot.of(row) == snapshot:  # an event may have come while the store was read
                self._end(row, endings[snapshot])
        self._stale_last_time = set(endings)

    def _open_rows(self) -> list[_RowSnapshot]:
        snapshots = []
        for row in self.tasks.data.values():
            is_about_a_job = hasattr(row, "attempt")
            if is_about_a_job and row.state in (states.STARTED, states.RETRY):
                snapshots.append(_RowSnapshot.of(row))
        return snapshots

    def _missed_endings(self, open_rows: list[_RowSnapshot]) -> dict[_RowSnapshot, RowEnding]:
        """The rows whose attempt has ended in the job's record, each with how it ended."""
        job_ids = [job_id_of(row.task_id) for row in open_rows]
        jobs_by_id = {job.id: job for job in self._store.jobs.get_many(job_ids)}
        endings = {}
        for row in open_rows:
            job = jobs_by_id.get(job_id_of(row.task_id))
            if job is None:
                endings[row] = RowEnding("failed", "the job's record is gone")
                continue
            ending = ending_in_record(job, row.attempt)
            if ending is None:
                continue
            already_shown = ending.event == "retried" and row.state == states.RETRY
            if not already_shown:
                endings[row] = ending
        return endings

    def _end(self, row: Any, ending: RowEnding) -> None:
        """Not through `event`, which would count as a heartbeat of the row's worker."""
        row.event(ending.event, time.time(), None, ending.fields)
        self.search_engine.upsert(row)
        self.counter[row.worker.hostname][f"task-{ending.event}"] += 1
