"""What producers and operators do to jobs."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from shunter.errors import Conflict, InvalidInput, JobNotFound, StoreUnavailable
from shunter.model.attempt import Attempt
from shunter.model.fleet import LogChunk
from shunter.model.job import Job
from shunter.model.summary import JobSummary
from shunter.store.archive.objects import Archive
from shunter.store.database import Database
from shunter.store.new_jobs import NewJob
from shunter.store.reading import RememberedBulk, restored
from shunter.store.records import SUMMARY_FIELDS, Fields, to_fields, to_job, to_summary
from shunter.store.triage import RetryTerms, as_of_argument, ended_since_counted
from shunter.text import preview

_SUMMARIES_PER_CALL = 25  # Lua reads each one's prompt, and must not hold Redis up


class Jobs:
    """Every change is one atomic script, so producers and workers need no locks."""

    _ids_key = "ids"

    def __init__(self, database: Database, archive: Archive, remembered: RememberedBulk) -> None:
        self._database = database
        self._archive = archive
        self._remembered = remembered

    def submit(self, jobs: Sequence[NewJob], *, check_only: bool = False, more: bool = False) -> list[Job]:
        """Stores all of the jobs or none. Safe to repeat if the reply was lost.

        `check_only` stores nothing, and raises what storing would, also for a repeated job that cannot be read back.
        `more` says that further jobs of their batch are about to follow, so that it does not end before those.
        """
        arguments = [argument for job in jobs for argument in job.arguments()]
        mode = "more" if more else "store"
        if check_only:
            mode = "check"
        status, *reply = self._database.run("submit", mode, *arguments)
        if status == "conflict":
            place, owner_id = reply
            key = jobs[place - 1].idempotency_key  # Lua counts from 1
            raise Conflict(
                f"Idempotency key {key!r} already belongs to job {owner_id}, which has different content",
                hint="Send the same request, or use a new key.",
                code="idempotency_conflict",
            )
        if status == "missing":
            _place, missing_id = reply
            raise _not_found(missing_id)
        return [self.whole(to_fields(record)) for record in reply]

    def fingerprint_of(self, idempotency_key: str) -> str | None:
        """The fingerprint of the job that holds the key, or None if the key is free."""
        [job_id] = self._database.pipeline(("GET", f"key:{idempotency_key}"))
        if job_id is None:
            return None
        fingerprint: str | None = self._database.pipeline(("HGET", f"job:{job_id}", "fingerprint"))[0]
        return fingerprint

    def get(self, id_or_prefix: str) -> Job:
        """The job with this id, or the only one whose id starts so."""
        prefix = _id_prefix(id_or_prefix)
        known = self._remembered.of(prefix)
        fields = restored(self._record(prefix, without=list(known)), self._archive, known)
        self._remembered.update(fields)
        return to_job(fields)

    def get_many(self, ids: Sequence[str]) -> list[Job]:
        """Those of the jobs that still exist, in the order given. The ids must be whole."""
        records = self._database.pipeline(*(("HGETALL", f"job:{job_id}") for job_id in ids))
        jobs = []
        for fields in filter(None, records):
            with suppress(JobNotFound):
                jobs.append(self.whole(fields))
        return jobs

    def whole(self, fields: Fields) -> Job:
        """The job that a hash stands for, with whatever of it is in the archive."""
        return to_job(restored(fields, self._archive, {}))

    def summary(self, id_or_prefix: str) -> JobSummary:
        """Like `get`, without the job's bulk."""
        job_id = self._whole_id(id_or_prefix)
        summaries = self.summaries([job_id])
        if not summaries:
            raise _not_found(job_id)
        return summaries[0]

    def _whole_id(self, id_or_prefix: str) -> str:
        prefix = _id_prefix(id_or_prefix)
        [ids] = self._database.pipeline(("ZRANGEBYLEX", self._ids_key, f"[{prefix}", f"({prefix}~", "LIMIT", 0, 5))
        if len(ids) > 1:
            raise _ambiguous(prefix, ids)
        if not ids:
            raise _not_found(prefix)
        return str(ids[0])

    def summaries(self, ids: Sequence[str]) -> list[JobSummary]:
        """Like `get_many`, without the jobs' bulk."""
        wanted = (",".join(SUMMARY_FIELDS), ",".join(JobSummary.model_fields))
        summaries = []
        for start in range(0, len(ids), _SUMMARIES_PER_CALL):
            records = self._database.run("summaries", *wanted, *ids[start : start + _SUMMARIES_PER_CALL])
            summaries += [to_summary(to_fields(record)) for record in records]
        return summaries

    def latest_starts(self, ids: Sequence[str]) -> dict[str, Attempt]:
        """By id, the latest attempt of each job that has had one, as it was at its start. The ids must be whole."""
        counts = self._database.pipeline(*(("HGET", f"job:{job_id}", "attempts") for job_id in ids))
        numbers = dict(zip(ids, counts, strict=True))
        starts = self._database.pipeline(*(("HGET", f"job:{job_id}", f"attempt:{numbers[job_id]}") for job_id in ids))
        return {
            job_id: Attempt.model_validate({"number": numbers[job_id], **json.loads(start)})
            for job_id, start in zip(ids, starts, strict=True)
            if start
        }

    def _record(self, prefix: str, without: Sequence[str]) -> Fields:
        status, *matches = self._database.run("get", prefix, *without)
        if len(matches) > 1:
            raise _ambiguous(prefix, matches)
        if status != "ok" or not matches[0]:  # the record is empty if someone deleted it by hand
            raise _not_found(prefix)
        return to_fields(matches[0])

    def cancel(self, job_id: str, message: str, as_of: datetime | None = None) -> JobSummary:
        """Ends a job, or asks its worker to. One that has already ended stays as it is.

        Raises `Conflict` if it has been retried since `as_of`.
        """
        status = self._database.run("cancel", job_id, message, as_of_argument(as_of))
        if not status:
            raise _not_found(job_id)
        if status == "later":
            raise Conflict(f"Job {job_id} has been retried since it was counted")
        self._visit_dependents()
        return self.summary(job_id)

    def retry(
        self, job: Job | JobSummary, detail: str, chain: Sequence[str], terms: RetryTerms | None = None
    ) -> JobSummary:
        """Starts a failed or cancelled job again. An empty `chain` keeps the job's own."""
        terms = terms or RetryTerms()
        status, subject = self._database.run("retry", job.id, detail, ",".join(chain), *terms.arguments(chain))
        if status == "later":
            raise ended_since_counted(job.id)
        if status == "missing":
            raise _not_found(job.id)
        if status == "state":
            raise Conflict(f"Only a failed or cancelled job can be retried, and the state of job {job.id} is {subject}")
        if status == "dependency":
            raise Conflict(
                f"Job {job.id} cannot run, because job {subject}",
                hint="Retry that job: the jobs after it then resume by themselves.",
            )
        self._visit_dependents()
        return self.summary(job.id)

    def approve(self, job: JobSummary, by: str) -> None:
        """Lets a job that waits for approval go on."""
        status = self._database.run("approve", job.id, by)
        if status == "missing":
            raise _not_found(job.id)
        if status != "ok":
            job = self.summary(job.id)
            now = job.waiting.detail if job.waiting else job.state
            raise Conflict(
                f"Job {job.id} is not waiting for approval ({now})",
                hint="`shunter list --waiting approval` shows the jobs that are.",
            )

    def _visit_dependents(self) -> None:
        """Passes a change on to the jobs after it, in bounded steps. If this is cut short, workers finish it."""
        with suppress(StoreUnavailable):
            while self._database.run("visit_dependents"):
                pass

    def log(self, job: JobSummary, after: str | None) -> list[LogChunk]:
        """The stored output that follows a chunk's cursor, through to the job's latest attempt."""
        position = re.fullmatch("([0-9]{1,9}):([0-9]{1,15})", after or "1:0")
        if not position:
            raise InvalidInput(f"Not a cursor from an earlier log chunk: '{preview(after or '', 40)}'")
        first_attempt, offset = map(int, position.groups())
        chunks = []
        for attempt in range(first_attempt, job.attempt_count + 1):
            chunks += self._attempt_log(job.id, attempt, offset)
            offset = 0
        return chunks

    def _attempt_log(self, job_id: str, attempt: int, offset: int) -> list[LogChunk]:
        reference, entries = self._database.run("read_log", job_id, attempt, offset)
        if reference:
            archived = json.loads(self._archive.get(job_id, reference, f"log of attempt {attempt}"))
            entries = [entry for entry in archived if int(entry.partition(":")[0]) >= offset]
        chunks = []
        for entry in entries:
            start, stream, text = entry.split(":", 2)
            omitted = int(start) - offset
            offset = int(start) + len(text.encode())
            cursor = f"{attempt}:{offset}"
            chunks.append(LogChunk(attempt=attempt, stream=stream, text=text, omitted_bytes=omitted, cursor=cursor))
        return chunks


def _id_prefix(given: str) -> str:
    prefix = str(given).strip().lower()
    if not re.fullmatch("[0-9a-f]{1,32}", prefix):
        raise _not_found(prefix)
    return prefix


def _ambiguous(prefix: str, ids: Sequence[str]) -> InvalidInput:
    return InvalidInput(f"Several job ids start with '{prefix}': {', '.join(ids)}", code="ambiguous_id")


def _not_found(job_id: str) -> JobNotFound:
    return JobNotFound(f"No job with id '{preview(job_id, 64)}'", hint="`shunter list` shows recent jobs.")
