"""Named parts of a job: bulk that is no field of `Job`, such as its steps or its files.

A part is bytes. It lives in Redis, moves to the archive if there is one, is read the same way from either, and is
removed with its job. To add one, name it and write it:

    STEPS = Part("steps")
    store.parts.write(job.id, STEPS.of(attempt.number), line, append=True, lease=lease.token)
    store.parts.read(job.id, STEPS.of(attempt.number))
"""

import hashlib
from dataclasses import dataclass, replace
from typing import Literal, Self

from shunter.errors import Conflict
from shunter.store.archive.objects import Archive
from shunter.store.database import Database


@dataclass(frozen=True)
class Part:
    """The name of a part, and when it leaves Redis."""

    name: str
    """Unique within a job."""
    moves: Literal["at_end", "with_record"] = "at_end"
    """As soon as the job ends, like a log; or after `archive.after_seconds`, like the prompt."""

    def of(self, which: object) -> Self:
        """One of a family of parts, such as that of one attempt or one file."""
        return replace(self, name=f"{self.name}:{which}")


DRAFT = Part("draft", moves="with_record")
"""The result that a job will have if its reviewer approves. `lua/lib/reviews.lua` writes and drops it."""
FILES = Part("files", moves="with_record")
"""The files that a job is given, as JSON (see `submission/files.py`). It is written with the job."""
GIVEN_PROMPT = Part("given")
"""For each attempt that has `prompt_extended`: its `GivenPrompt`, packed."""


def artifact_part(path: str) -> Part:
    """One file that a job kept. An agent chose its path, so that is no part of any key."""
    return Part("artifact").of(hashlib.sha256(path.encode()).hexdigest()[:32])


class Parts:
    """No route returns a part unless it asks for it by name. Job ids must be whole."""

    def __init__(self, database: Database, archive: Archive) -> None:
        self._database = database
        self._archive = archive

    def write(self, job_id: str, part: Part, data: bytes, *, append: bool = False, lease: str = "") -> bool:
        """Sets the part, or adds to its end. False if the job is gone, or `lease` is given and is no longer its lease.

        Unlike setting, appending is not safe to repeat if the reply was lost.
        """
        status = self._database.run("write_part", job_id, lease, part.name, part.moves, int(append), data)
        if status == "archived":
            raise Conflict(f"The {part.name} of job {job_id} is in the archive, and cannot be added to")
        return bool(status == "ok")

    def read(self, job_id: str, part: Part, *, offset: int = 0) -> bytes | None:
        """The part from `offset` on, wherever it is. None if the job has no such part."""
        place, value = self._database.run_raw("read_part", job_id, part.name, offset)
        if place == b"archive":
            return self._archive.get(job_id, value.decode(), part.name)[offset:]
        if place == b"redis":
            return bytes(value)
        return None

    def drop(self, job_id: str, part: Part) -> None:
        """Removes a part that is no longer needed, such as the checkpoint of a job that has succeeded."""
        self._database.run("drop_part", job_id, part.name)
