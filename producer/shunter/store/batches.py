"""Reading batches. `lua/lib/batches.lua` makes and removes them, with their jobs.

A batch's hash:
    kind, name, created   as on `Batch`
    tenant                the tenant of all of its jobs, if they have the same one
    filling_until         while more of its jobs are on their way: when to stop expecting them
    input_tokens, output_tokens, cached_tokens, cost_usd
                          what its jobs' attempts have spent
    estimated             how many of those attempts' figures were estimates
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from shunter.errors import InvalidInput, JobNotFound
from shunter.model.batch import Batch
from shunter.model.job import State, Usage
from shunter.store.database import Database
from shunter.store.records import Fields, to_fields
from shunter.text import preview

ID_CHARS = 24
"""The length of a batch's whole id."""

_JOBS_PER_CALL = 250  # so that no call holds Redis up
_JOBS_PER_GLANCE = 10  # a waiter nearly always stops at the first


class _Member(NamedTuple):
    id: str
    created: str
    state: str
    has_ended: int | None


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
        counts = {state.value: 0 for state in State} | Counter(member.state for member in members)
        return Batch(
            id=batch_id,
            kind=fields["kind"],
            name=fields["name"] or None,
            created_at=datetime.fromtimestamp(float(fields["created"]), UTC),
            total=len(members),
            counts=counts,
            usage=_usage(fields),
            ended=ended,
            succeeded=ended and counts[State.SUCCEEDED] == len(members),
            job_ids=tuple(member.id for member in members),
        )

    def recent(self, limit: int) -> list[Batch]:
        """The newest batches."""
        [ids] = self._database.pipeline(("ZREVRANGE", f"{self._key_prefix}batches", 0, limit - 1))
        batches = []
        for batch_id in ids:
            with suppress(JobNotFound):
                batches.append(self.get(batch_id))
        return batches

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


def _usage(fields: Fields) -> Usage:
    tokens = {name: int(float(fields.get(name, 0))) for name in ("input_tokens", "output_tokens", "cached_tokens")}
    cost_usd = None
    if "cost_usd" in fields:
        cost_usd = round(float(fields["cost_usd"]), 6)
    return Usage.model_validate({**tokens, "cost_usd": cost_usd, "estimated": float(fields.get("estimated", 0)) > 0})


def _not_found(batch_id: str) -> JobNotFound:
    message = f"No batch with id '{preview(str(batch_id), 64)}'"
    return JobNotFound(message, hint="`shunter batch` lists recent batches.", code="batch_not_found")
