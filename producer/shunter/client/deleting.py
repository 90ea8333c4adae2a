"""`Client`'s methods that remove jobs for good."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Unpack

from shunter.client import bulk
from shunter.client.bulk import BulkOutcome, Progress
from shunter.client.filters import Filters
from shunter.client.fleet import FleetMethods
from shunter.errors import ArchiveUnavailable
from shunter.model.summary import JobSummary


class DeletingMethods(FleetMethods):
    """A job leaves Redis at once. Workers erase what this host cannot reach: the archive, or another host's files."""

    def delete(self, job_id: str, *, dry_run: bool = False) -> JobSummary:
        """Removes a job from Redis, the archive and the agent CLIs' homes, and returns what it was.

        Raises `Conflict` if it is unfinished, or an unfinished job needs it. `dry_run` only checks that.
        """
        job = self._remove(job_id, dry_run)
        if not dry_run:
            self._erase([job])
        return job

    def purge(
        self,
        ids: Iterable[str] | None = None,
        *,
        dry_run: bool = False,
        progress: Progress | None = None,
        **filters: Unpack[Filters],
    ) -> BulkOutcome:
        """Deletes the jobs in `ids`, or else those that match the filters. With neither, that is every ended job.

        Those that `delete` would refuse are skipped. `dry_run` gives the same outcome, and deletes nothing.
        """
        chosen = self._matching_ids(filters) if ids is None else bulk.given_ids(ids, filters)
        done = "checked" if dry_run else "deleted"
        outcome = bulk.act_on_each(chosen, lambda job_id: self._remove(job_id, dry_run), done=done, progress=progress)
        if not dry_run:
            self._erase(outcome.jobs)
        return outcome

    def _matching_ids(self, filters: Filters) -> list[str]:
        bulk.check_none_is_empty(filters)
        bulk.check_backend_filter(self, filters.get("backend"))
        return self.ids(**filters)

    def _remove(self, job_id: str, dry_run: bool) -> JobSummary:
        job = self.summary(job_id)
        self._store.removal.delete(job.id, check_only=dry_run)
        return job

    def _erase(self, jobs: Sequence[JobSummary]) -> None:
        with suppress(ArchiveUnavailable):  # the erasures stay owed, and `overview` says why
            for job in jobs:
                self._store.removal.erase(job.id)
