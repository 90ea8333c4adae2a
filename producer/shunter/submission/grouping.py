"""Making prepared jobs one batch."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import replace

from shunter.store import Store
from shunter.store.batches import ID_CHARS
from shunter.store.new_jobs import NewBatch, NewJob
from shunter.text import preview

_LONGEST_NAME = 200


def as_batch(store: Store, jobs: Sequence[NewJob], kind: str, name: str | None = None) -> list[NewJob]:
    """The jobs, as members of one batch. It is made when the first of them is stored.

    If an idempotency key shows that some are in a batch already, the rest join that one. So a repeat makes no second
    batch, and sending an interrupted submission again completes the first.
    """
    keys = [job.stored_key for job in jobs if job.stored_key]
    batch_id = store.batches.of_keys(keys) or _new_id(keys)
    batch = NewBatch(batch_id, kind, preview(name or "", _LONGEST_NAME), _common_tenant(jobs))
    return [replace(job, batch=batch) for job in jobs]


def _common_tenant(jobs: Sequence[NewJob]) -> str:
    tenants = {job.tenant or "" for job in jobs}
    if len(tenants) == 1:
        return tenants.pop()
    return ""


def _new_id(keys: Sequence[str]) -> str:
    """It follows from the keys, so that two submitters who send the same jobs at once agree on it."""
    if not keys:
        return secrets.token_hex(ID_CHARS // 2)
    return hashlib.sha256("\n".join(keys).encode(errors="replace")).hexdigest()[:ID_CHARS]
