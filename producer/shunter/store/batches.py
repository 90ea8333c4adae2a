"""Reading batches. `lua/lib/batches.lua` makes and removes them, with their jobs.

A batch's hash:
    kind, name, created   as on `Batch`
    tenant                the tenant of all of its jobs, if they have the same one
    filling_until         while more of its jobs are on their way: when to stop expecting them
    input_tokens, output_tokens, cached_tokens, cost_usd
                          what its jobs' attempts have spent
    estimated             how many of those attempts' figures were estimates
    unpriced_attempts     as on `Batch`
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from shunter.errors import InvalidInput, JobNotFound
from shunter.model.attempt import Usage
from shunter.model.batch import Batch, BatchSummary
from shunter.model.job import State
from shunter.store.database import Database
from shunter.store.records import Fields, to_fields
from shunter.text import preview

ID_CHARS = 24
"""The length of a batch's whole id."""

_JOBS_PER_CALL = 250  # so that no call holds Redis up
_JOBS_PER_GLANCE = 10  # a waiter nearly always stops at the first
_MOST_SCANNED = 1000  # batches that one page looks through
_SCANNED_PER_CALL = 100


class _Member(NamedTuple):
    id: str
    created: str
    state: str
    has_ended: int | None


class BatchPage(NamedTuple):
    """Some of the batches, newest first."""

    batches: list[BatchSummary]
    schedule_runs: int
    """How many runs of schedules stand among them, and were left out."""
    next_start: int | None
    """Where the next page starts; None at the end."""


class Batches:
    """It reads one small field of each job, and never its bulk."""

    _key_prefix = ""

    def __init__(self, database: Database) -> None:
        self._database = database

    def whole_id(self, id_or_prefix: str) -> str | None:
        """The id of the only batch whose id starts so, or None if there is none."""
        prefix = str(id_or_prefix).strip().lower()
        if not re.fullmatch("[0-9a-f]{1,32}", prefix):
            return None
        ids_key = f"{self._key_prefix}batch_ids"
        [ids] = self._database.pipeline(("ZRANGEBYLEX", ids_key, f"[{prefix}", f"({prefix}~", "LIMIT", 0, 5))
        if len(ids) > 1:
            raise InvalidInput(f"Several batch ids start with '{prefix}': {', '.join(ids)}", code="ambiguous_id")
        return next(iter(ids), None)

    def get(self, id_or_prefix: str) -> Batch:
        """The batch as it is now."""
        batch_id = self.whole_id(id_or_prefix)
        if batch_id is None:
            raise _not_found(id_or_prefix)
        members: list[_Member] = []
        while True:
            after = members[-1].created if members else "0"
            fields, is_filling, page = self._read(batch_id, after, _JOBS_PER_CALL)
            if not page:
                break
            members += page
        if not members or not fields:
            raise _not_found(id_or_prefix)

        ended = not is_filling and all(member.has_ended for member in members)
        summary = _to_summary(batch_id, fields, Counter(member.state for member in members), ended)
        return Batch(**dict(summary), job_ids=tuple(member.id for member in members))

    def summary(self, id_or_prefix: str) -> BatchSummary:
        """Like `get`, without the jobs' ids, and so one small read however large the batch is."""
        batch_id = self.whole_id(id_or_prefix)
        if batch_id is None:
            raise _not_found(id_or_prefix)
        record, is_unfinished, counted = self._database.run("count_batch", batch_id)
        if not record or not counted:
            raise _not_found(id_or_prefix)
        counts = dict(zip(counted[::2], counted[1::2], strict=True))
        return _to_summary(batch_id, to_fields(record), counts, not is_unfinished)

    def recent(self, limit: int) -> list[BatchSummary]:
        """The newest batches."""
        return self._summaries(self._newest_ids(0, limit))

    def page(self, start: int, limit: int) -> BatchPage:
        """Up to `limit` of the batches after the newest `start`, less schedules' runs, which would bury the others."""
        ids: list[str] = []
        schedule_runs = 0
        for first in range(start, start + _MOST_SCANNED, _SCANNED_PER_CALL):
            scanned = self._newest_ids(first, _SCANNED_PER_CALL)
            kinds = self._database.pipeline(*(("HGET", f"batch:{batch_id}", "kind") for batch_id in scanned))
            for place, (batch_id, kind) in enumerate(zip(scanned, kinds, strict=True), first):
                if kind == "schedule":
                    schedule_runs += 1
                elif len(ids) == limit:
                    return BatchPage(self._summaries(ids), schedule_runs, place)
                else:
                    ids.append(batch_id)
            if len(scanned) < _SCANNED_PER_CALL:
                return BatchPage(self._summaries(ids), schedule_runs, None)
        return BatchPage(self._summaries(ids), schedule_runs, start + _MOST_SCANNED)

    def _newest_ids(self, start: int, count: int) -> list[str]:
        [ids] = self._database.pipeline(("ZREVRANGE", f"{self._key_prefix}batches", start, start + count - 1))
        return list(ids)

    def _summaries(self, ids: Sequence[str]) -> list[BatchSummary]:
        batches = []
        for batch_id in ids:
            with suppress(JobNotFound):
                batches.append(self.summary(batch_id))
        return batches

    def job_ids(self, batch_id: str, first: int, last: int) -> list[str]:
        """The jobs from one place to another in the order of submission, where 0 is the first and -1 the last."""
        [ids] = self._database.pipeline(("ZRANGE", f"index:batch:{batch_id}", first, last))
        return list(ids)

    def place_of(self, batch_id: str, job_id: str) -> int:
        """How many jobs stand before this one; 0 if it is not in the batch."""
        [created] = self._database.pipeline(("ZSCORE", f"index:batch:{batch_id}", job_id))
        if created is None:
            return 0
        [place] = self._database.pipeline(("ZCOUNT", f"index:batch:{batch_id}", "-inf", f"({created:.0f}"))
        return int(place)

    def of_keys(self, idempotency_keys: Sequence[str]) -> str | None:
        """The batch that a job with one of these keys, as they are stored, is in already."""
        for start in range(0, len(idempotency_keys), _JOBS_PER_CALL):
            batch_id = self._database.run("batch_of_keys", *idempotency_keys[start : start + _JOBS_PER_CALL])
            if batch_id:
                return str(batch_id)
        return None

    def unnoticed(self) -> list[str]:
        """The ids of the batches whose end nobody has yet acted on. They need not have ended: see `BatchEnd`."""
        [ids] = self._database.pipeline(("SMEMBERS", "batches:unnoticed"))
        return sorted(ids)

    def skip_ended(self, batch_id: str, after: str) -> tuple[str, bool]:
        """Moves a place in the batch past jobs that have ended, and says whether anything unfinished follows it."""
        limit = _JOBS_PER_GLANCE
        while True:
            _, is_filling, page = self._read(batch_id, after, limit)
            if not page:
                return after, is_filling
            for member in page:
                if not member.has_ended:
                    return after, True
                after = member.created
            limit = _JOBS_PER_CALL

    def _read(self, batch_id: str, after: str, limit: int) -> tuple[Fields, bool, list[_Member]]:
        fields, is_filling, rows = self._database.run("read_batch", batch_id, after, limit)
        return to_fields(fields), bool(is_filling), [_Member(*row) for row in rows]


class BatchEnd:
    """Looks out for one batch's end. However large the batch is, a look usually costs one small read."""

    def __init__(self, batches: Batches, batch_id: str) -> None:
        """The id must be whole."""
        self._batches = batches
        self._batch_id = batch_id
        self._place = "0"

    def look(self) -> Batch | None:
        """The batch, if it has ended. Raises `JobNotFound` if all of its jobs have been removed."""
        self._place, is_unfinished = self._batches.skip_ended(self._batch_id, self._place)
        if is_unfinished:
            return None
        batch = self._batches.get(self._batch_id)
        if batch.ended:
            return batch
        self._place = "0"  # a job that had ended was retried
        return None


def _to_summary(batch_id: str, fields: Fields, counts: Mapping[str, int], ended: bool) -> BatchSummary:
    total = sum(counts.values())
    return BatchSummary(
        id=batch_id,
        kind=fields["kind"],
        name=fields["name"] or None,
        created_at=datetime.fromtimestamp(float(fields["created"]), UTC),
        total=total,
        counts={state.value: 0 for state in State} | dict(counts),
        usage=_usage(fields),
        unpriced_attempts=int(float(fields.get("unpriced_attempts", 0))),
        ended=ended,
        succeeded=ended and counts.get(State.SUCCEEDED) == total,
    )


def _usage(fields: Fields) -> Usage:
    tokens = {name: int(float(fields.get(name, 0))) for name in ("input_tokens", "output_tokens", "cached_tokens")}
    cost_usd = None
    if "cost_usd" in fields:
        cost_usd = round(float(fields["cost_usd"]), 6)
    return Usage.model_validate({**tokens, "cost_usd": cost_usd, "estimated": float(fields.get("estimated", 0)) > 0})


def _not_found(batch_id: str) -> JobNotFound:
    message = f"No batch with id '{preview(str(batch_id), 64)}'"
    return JobNotFound(message, hint="`shunter batch` lists recent batches.", code="batch_not_found")
