"""Moving a job's bulk to the archive, in three steps: claim, copy, commit.

Nothing leaves Redis before the commit, which is refused if the job was claimed again, retried or removed meanwhile.
Each claim has a higher number than the last, and objects carry the number. So whoever holds a claim may delete what
earlier moves wrote and never committed: they no longer can.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from shunter.errors import ArchiveUnavailable
from shunter.store.archive.objects import Archive
from shunter.store.archive.stand_ins import NOTE, stand_ins
from shunter.store.database import Database


@dataclass(frozen=True)
class Move:
    """The right to move what is due of one job."""

    job_id: str
    number: int
    """Counts the job's moves from 1."""
    ticket: str
    """The job's ticket at the claim. A retry changes it."""
    due: Sequence[str]
    """What to move: `log:N`, `part:NAME`, or a field of the job's hash."""
    references: Sequence[str]
    """The objects that the job's record points to already."""
    tidy: bool
    """The archive may hold objects of this job that its record does not point to."""


class Moves:
    """Any worker may move any job."""

    def __init__(self, database: Database, archive: Archive, *, after_seconds: float, lease_seconds: float) -> None:
        self._database = database
        self._archive = archive
        self._after_seconds = after_seconds
        self._lease_seconds = lease_seconds

    def claim(self, most: int) -> tuple[list[Move], bool]:
        """Takes jobs that have something due, and says whether more may be. Unless committed, they fall due again."""
        archive = self._archive
        arguments = (most, self._after_seconds, self._lease_seconds, archive.location, archive.description)
        more, *claimed = self._database.run("claim_moves", *arguments)
        moves = [
            Move(job_id, number, ticket, due, references, bool(tidy))
            for job_id, number, ticket, due, references, tidy in claimed
        ]
        return moves, bool(more)

    def carry_out(self, move: Move) -> bool:
        """Copies and commits. False if the commit was refused, in which case the copies are deleted again."""
        try:
            if move.tidy:
                self._archive.discard(move.job_id, range(move.number), keep=move.references)
            if self.commit(move, self.copy(move)):
                return True
            self._archive.discard(move.job_id, range(move.number, move.number + 1))
        except ArchiveUnavailable as error:
            self._database.run("release_move", move.job_id, move.number, error.message)
            raise
        return False

    def copy(self, move: Move) -> list[str]:
        """Writes the objects, one at a time. Returns what `commit` takes: each name, reference and stand-in."""
        copied = []
        field_names = []
        for name in move.due:
            family, _, which = name.partition(":")
            if family == "log":
                [entries] = self._database.pipeline(("ZRANGE", f"log:{move.job_id}:{which}", 0, -1))
                copied += [name, self._put_json(move, entries), f"0:stderr:{NOTE}\n"]
            elif family == "part":
                _place, content = self._database.run_raw("read_part", move.job_id, which, 0)
                copied += [name, self._archive.put(move.job_id, move.number, content), ""]
            else:
                field_names.append(name)
        return copied + self._copy_fields(move, field_names)

    def commit(self, move: Move, copied: Sequence[str]) -> bool:
        """Points the job's record to the copies, and takes their originals out of Redis."""
        return bool(self._database.run("commit_move", move.job_id, move.number, move.ticket, *copied))

    def _copy_fields(self, move: Move, names: Sequence[str]) -> list[str]:
        """They share one object, so that reading the job takes one request."""
        if not names:
            return []
        [values] = self._database.pipeline(("HMGET", f"job:{move.job_id}", *names))
        fields = {name: value for name, value in zip(names, values, strict=True) if value is not None}
        replacements = stand_ins(fields)
        if not replacements:
            return []
        reference = self._put_json(move, {name: fields[name] for name in replacements})
        copied = []
        for name, replacement in replacements.items():
            copied += [name, reference, replacement]
        return copied

    def _put_json(self, move: Move, value: object) -> str:
        return self._archive.put(move.job_id, move.number, json.dumps(value).encode())
