"""Reading a job's steps.

An attempt on an agent CLI stores its steps as a part (see lua/lib/steps.lua). The steps of any other are the lines of
its log, which are not stored twice. A cursor is `ATTEMPT:PLACE`: a stored step's number, or an offset in the log.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice

from shunter.errors import InvalidInput
from shunter.model.steps import Step
from shunter.model.summary import JobSummary
from shunter.store.archive.objects import Archive
from shunter.store.database import Database
from shunter.store.steps.from_log import LogEntry, omitted, steps_in_log
from shunter.text import counted, preview


class Steps:
    """Reads only as much of Redis as is asked for. Job ids must be whole."""

    def __init__(self, database: Database, archive: Archive) -> None:
        self._database = database
        self._archive = archive

    def page(self, job: JobSummary, after: str | None, limit: int) -> list[Step]:
        """Up to `limit` of the steps that follow a cursor. It is empty only if there are none."""
        cursor = re.fullmatch("([0-9]{1,9}):([0-9]{1,15})", after or "1:0")
        if not cursor:
            raise InvalidInput(f"Not a cursor from an earlier step: '{preview(after or '', 40)}'")
        first_attempt, place = map(int, cursor.groups())
        steps: list[Step] = []
        for attempt in range(first_attempt, job.attempt_count + 1):
            steps += islice(self._following(job.id, attempt, place), limit - len(steps))
            place = 0
        return _without_ended_starts(steps)

    def of_attempt(self, job_id: str, attempt: int) -> list[Step]:
        """All that is kept of one attempt's steps."""
        return _without_ended_starts(list(self._following(job_id, attempt, 0)))

    def _following(self, job_id: str, attempt: int, place: int) -> Iterator[Step]:
        source, reference, rows = self._database.run("read_steps", job_id, attempt, place)
        if source == "steps":
            yield from self._stored_steps(job_id, attempt, place, reference, rows)
        elif reference or rows:  # with neither, it may yet turn out to store steps
            yield from steps_in_log(self._log_entries(job_id, attempt, place, reference, rows), attempt, place)

    def _stored_steps(self, job_id: str, attempt: int, last: int, reference: str, rows: list[str]) -> Iterator[Step]:
        while reference or rows:
            if reference:
                rows = self._archive.get(job_id, reference, f"steps of attempt {attempt}").decode().split("\n")[1:]
            for row in rows:
                digits, _, fields = row.partition(" ")
                number = int(digits)
                if number <= last:
                    continue
                if number > last + 1:
                    yield omitted(attempt, number - 1, counted(number - last - 1, "step"))
                yield Step.model_validate({**json.loads(fields), "attempt": attempt, "cursor": f"{attempt}:{number}"})
                last = number
            if reference:
                return
            _, reference, rows = self._database.run("read_steps", job_id, attempt, last)

    def _log_entries(self, job_id: str, attempt: int, end: int, reference: str, rows: list[str]) -> Iterator[LogEntry]:
        while True:
            if reference:
                rows = json.loads(self._archive.get(job_id, reference, f"log of attempt {attempt}"))
            entries = [entry for entry in map(LogEntry.parse, rows) if entry.end > end]
            yield from entries
            if reference or not entries:
                return
            end = entries[-1].end
            _, reference, rows = self._database.run("read_steps", job_id, attempt, end)


def _without_ended_starts(steps: list[Step]) -> list[Step]:
    """A call's end says all that its start does."""
    ended = {(step.attempt, step.call) for step in steps if not step.running}
    return [step for step in steps if not (step.running and (step.attempt, step.call) in ended)]
