"""What producers and operators do to jobs."""

import re
from collections.abc import Sequence
from datetime import datetime

from shunter.errors import Conflict, InvalidInput, JobNotFound
from shunter.model.fleet import LogChunk
from shunter.model.job import Job
from shunter.store.database import Database
from shunter.store.records import NewJob, to_fields, to_job
from shunter.text import preview


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def submit(self, jobs: Sequence[NewJob], *, check_only: bool = False) -> list[Job]:
        """Stores all of the jobs or none. Safe to repeat if the reply was lost."""
        arguments = [argument for job in jobs for argument in job.arguments()]
        status, *rest = self._database.run("submit", "check" if check_only else "store", *arguments)
        if status == "conflict":
            key = jobs[rest[0] - 1].idempotency_key
            raise Conflict(
                f"Idempotency key {key!r} already belongs to job {rest[1]}, which has different content",
                hint="Send the same request, or use a new key.",
                code="idempotency_conflict",
            )
        if status == "missing":
            raise _not_found(rest[1])
        return [to_job(to_fields(record)) for record in rest]

    def get(self, id_or_prefix: str) -> Job:
        prefix = str(id_or_prefix).strip().lower()
        if not re.fullmatch("[0-9a-f]{1,32}", prefix):
            raise _not_found(prefix)
        status, *rest = self._database.run("get", prefix)
        if status == "ok" and rest[0]:
            return to_job(to_fields(rest[0]))
        if len(rest) > 1:
            raise InvalidInput(f"Several job ids start with '{prefix}': {', '.join(rest)}", code="ambiguous_id")
        raise _not_found(prefix)

    def get_many(self, ids: Sequence[str]) -> list[Job]:
        """Those that still exist."""
        return [
            to_job(fields) for fields in self._database.pipeline(*(("HGETALL", f"job:{id}") for id in ids)) if fields
        ]

    def find(
        self, labels: Sequence[str], limit: int, *, before: datetime | None, since: datetime | None, cursor: str | None
    ) -> tuple[list[str], str | None]:
        """The ids of the newest jobs that carry every label, and the cursor of the next page."""
        if cursor is not None and not re.fullmatch("[0-9]{1,18}", cursor):
            raise InvalidInput(f"Not a cursor from an earlier page: '{preview(cursor, 40)}'")
        oldest = _microseconds(since) if since else "-inf"
        cursor = cursor or (_microseconds(before) if before else None)
        ids: list[str] = []
        while True:
            newest = f"({cursor}" if cursor else "+inf"
            cursor, found = self._database.run("find", limit - len(ids), newest, oldest, *(labels or ["all"]))
            ids += found
            if not cursor or len(ids) == limit:
                return ids, cursor or None

    def cancel(self, job_id: str, message: str) -> Job:
        if not (record := self._database.run("cancel", job_id, message)):
            raise _not_found(job_id)
        return to_job(to_fields(record))

    def retry(self, job: Job, detail: str, chain: Sequence[str], queue: str) -> Job:
        status, subject = self._database.run("retry", job.id, detail, ",".join(chain), job.queue, queue)
        if status == "missing":
            raise _not_found(job.id)
        if status == "state":
            raise Conflict(f"Only a failed or cancelled job can be retried, and the state of job {job.id} is {subject}")
        if status == "dependency":
            raise Conflict(
                f"Job {job.id} cannot run, because job {subject}",
                hint="Retry that job: the jobs after it then resume by themselves.",
            )
        return to_job(to_fields(subject))

    def log(self, job: Job, after: str | None) -> list[LogChunk]:
        """The stored output that follows a chunk's cursor, through to the job's latest attempt."""
        if not (position := re.fullmatch("([0-9]{1,9}):([0-9]{1,15})", after or "1:0")):
            raise InvalidInput(f"Not a cursor from an earlier log chunk: '{preview(after or '', 40)}'")
        first, offset = map(int, position.groups())
        chunks = []
        for attempt in range(first, len(job.attempts) + 1):
            [entries] = self._database.pipeline(("ZRANGEBYSCORE", f"log:{job.id}:{attempt}", offset, "+inf"))
            for entry in entries:
                start, stream, text = entry.split(":", 2)
                omitted, offset = int(start) - offset, int(start) + len(text.encode())
                cursor = f"{attempt}:{offset}"
                chunks.append(LogChunk(attempt=attempt, stream=stream, text=text, omitted_bytes=omitted, cursor=cursor))
            offset = 0
        return chunks


def _microseconds(moment: datetime) -> str:
    return str(max(0, round(moment.timestamp() * 1e6)))


def _not_found(job_id: str) -> JobNotFound:
    return JobNotFound(f"No job with id '{preview(job_id, 64)}'", hint="`shunter list` shows recent jobs.")
