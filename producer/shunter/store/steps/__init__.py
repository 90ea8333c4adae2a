"""Reading a job's steps.

An attempt on an agent CLI stores its steps as a part (see lua/lib/steps.lua). The steps of any other are the lines of
its log, which are not stored twice. A cursor is `ATTEMPT:PLACE`: a stored step's number, or an offset in the log.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice, takewhile

from shunter.errors import InvalidInput
from shunter.model.attempt import check_attempt
from shunter.model.step_runs import StepRun, without_ended_starts
from shunter.model.steps import Step
from shunter.model.summary import JobSummary
from shunter.store.archive.objects import Archive
from shunter.store.database import Database
from shunter.store.steps.from_log import LogEntry, omitted, steps_in_log
from shunter.text import counted, preview

_BEYOND_ANY_PLACE = 10**14
_USUAL_LINE_BYTES = 100


class Steps:
    """Reads only as much of Redis as is asked for. Job ids must be whole."""

    def __init__(self, database: Database, archive: Archive) -> None:
        self._database = database
        self._archive = archive

    def page(self, job: JobSummary, after: str | None, limit: int) -> list[Step]:
        """Up to `limit` of the steps that follow a cursor. It is empty only if there are none."""
        first_attempt, place = _parsed(after or "1:0")
        steps: list[Step] = []
        for attempt in range(first_attempt, job.attempt_count + 1):
            steps += islice(self._following(job.id, attempt, place), limit - len(steps))
            place = 0
        return without_ended_starts(steps)

    def up_to(self, job: JobSummary, attempt: int, cursor: str | None, limit: int) -> StepRun:
        """The last `limit` of an attempt's steps, or with `cursor`, the step that has it and those just before."""
        check_attempt(job.id, attempt, job.attempt_count)
        [last_number] = self._database.pipeline(("HGET", f"job:{job.id}", f"last_step:{attempt}"))
        if last_number is None:
            end, reach = self._log_end(job.id, attempt), limit * _USUAL_LINE_BYTES
        else:
            end, reach = int(last_number), limit * 4  # a call is stored at its start and its end, and may add usage
        if cursor:
            end = min(end, _parsed(cursor)[1])
        while True:
            start = max(0, end - reach)
            following = self._following(job.id, attempt, start)
            run = StepRun().followed_by(takewhile(lambda step: _parsed(step.cursor)[1] <= end, following))
            if start == 0 or len(run.steps) > limit:  # more, since the first may be only the end of a line
                return run.last(limit)
            reach *= 4

    def _log_end(self, job_id: str, attempt: int) -> int:
        _, reference, rows = self._database.run("read_steps", job_id, attempt, _BEYOND_ANY_PLACE)
        if reference:
            rows = self._archived_log(job_id, attempt, reference)
        return LogEntry.parse(rows[-1]).end if rows else 0

    def _archived_log(self, job_id: str, attempt: int, reference: str) -> list[str]:
        return list(json.loads(self._archive.get(job_id, reference, f"log of attempt {attempt}")))

    def of_attempt(self, job_id: str, attempt: int) -> list[Step]:
        """All that is kept of one attempt's steps."""
        return without_ended_starts(list(self._following(job_id, attempt, 0)))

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
                rows = self._archived_log(job_id, attempt, reference)
            entries = [entry for entry in map(LogEntry.parse, rows) if entry.end > end]
            yield from entries
            if reference or not entries:
                return
            end = entries[-1].end
            _, reference, rows = self._database.run("read_steps", job_id, attempt, end)


def _parsed(cursor: str) -> tuple[int, int]:
    """Its attempt and its place."""
    found = re.fullmatch("([0-9]{1,9}):([0-9]{1,15})", cursor)
    if not found:
        raise InvalidInput(f"Not a cursor from an earlier step: '{preview(cursor, 40)}'")
    return int(found[1]), int(found[2])
