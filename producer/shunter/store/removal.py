"""Removing jobs: from Redis at once, and from the archive and the hosts as soon as each can be reached."""

from contextlib import suppress

from shunter.errors import ArchiveUnavailable, Conflict, JobNotFound
from shunter.store.archive.objects import Archive
from shunter.store.database import PREFIX, Database
from shunter.store.host_files import HostFiles

_ERASURES_AT_ONCE = 50


class Removal:
    """The script that removes a job also notes what is owed to the archive, so no crash leaves an object behind."""

    def __init__(self, database: Database, archive: Archive, host_files: HostFiles) -> None:
        self._database = database
        self._archive = archive
        self._host_files = host_files

    def delete(self, job_id: str, *, check_only: bool = False) -> None:
        """Removes an ended job that no unfinished job needs. The id must be whole."""
        status = "undecided"
        while status == "undecided":
            status, subject = self._database.run("delete", job_id, int(check_only))
        if status == "missing":
            raise JobNotFound(f"No job with id '{job_id}'")
        if status == "unfinished":
            raise Conflict(f"Job {job_id} is {subject}, and only an ended job can be deleted", hint="Cancel it first.")
        if status == "needed":
            hint = "Let that job end, or cancel it."
            raise Conflict(f"Job {job_id} cannot be deleted, because {self._named(subject)} needs it", hint=hint)
        if not check_only:
            with suppress(OSError):  # it stays on the list, and this host's worker reports the cause
                self._host_files.remove(job_id)

    def _named(self, dependent_id: str) -> str:
        return f"the unfinished job {dependent_id}"

    def erase(self, job_id: str) -> None:
        """Deletes a removed job's objects from the archive."""
        [locations] = self._database.pipeline(("HGET", "archive:erasing", job_id))
        if locations is None:
            return
        try:
            self._archive.erase(job_id, locations.split(","))
        except ArchiveUnavailable as error:
            self._database.write_even_when_full("HSET", f"{PREFIX}archive:status", "erase_error", error.message)
            raise
        self._database.run("settle_erasure", job_id)

    def erase_due(self) -> bool:
        """Erases a batch of the removed jobs that are still in the archive, and says whether there may be more."""
        ids = self._database.run("claim_erasures", _ERASURES_AT_ONCE)
        for job_id in ids:
            self.erase(job_id)
        return len(ids) == _ERASURES_AT_ONCE
