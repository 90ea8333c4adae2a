"""Checkpoints as the store keeps them: three parts of a job for each type of backend that has worked on it.

They are the one stored thing that is not redacted. Only workers read them, so keep this module out of `Client`.
"""

from dataclasses import dataclass
from typing import Literal

from shunter.store.database import Database
from shunter.store.parts import Part, Parts
from shunter.store.worker_side.leases import Lease

_CHECKPOINT = Part("checkpoint")

Saved = Literal["ok", "refused", "diverged"]
"""`refused`: the lease has passed to another. `diverged`: the stored session is not the one that was to be extended."""


@dataclass(frozen=True)
class CheckpointWrite:
    """The bytes that bring a stored checkpoint up to date. The store does not look into them."""

    manifest: bytes
    """Describes the other two."""
    session_offset: int
    """How many stored bytes of the session come before `session`. With 0 it replaces them all."""
    session: bytes
    """The session's new bytes."""
    files: bytes
    """The agent's files. Empty if they are as stored."""


class StoredCheckpoints:
    """Reads give None for what is not there."""

    def __init__(self, database: Database, parts: Parts) -> None:
        self._database = database
        self._parts = parts

    def save(self, lease: Lease, backend_type: str, write: CheckpointWrite) -> Saved:
        """Stores all of it or nothing."""
        name = _CHECKPOINT.of(backend_type).name
        content = (write.manifest, write.session_offset, write.session, write.files)
        saved: Saved = self._database.run("save_checkpoint", lease.job.id, lease.token, name, *content)
        return saved

    def manifest(self, job_id: str, backend_type: str) -> bytes | None:
        """That of the latest write."""
        return self._parts.read(job_id, _CHECKPOINT.of(backend_type))

    def content(self, job_id: str, backend_type: str, which: Literal["session", "files"]) -> bytes | None:
        """All that was written of the session, or the latest files."""
        return self._parts.read(job_id, _CHECKPOINT.of(backend_type).of(which))
