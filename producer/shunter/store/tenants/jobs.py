"""One tenant's jobs and batches. Any other is, for that tenant, one that was never stored."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from shunter.model.job import Job
from shunter.model.summary import JobSummary
from shunter.store.archive.objects import Archive
from shunter.store.batches import Batches
from shunter.store.database import Database
from shunter.store.graphs import Graphs
from shunter.store.host_files import HostFiles
from shunter.store.index import NO_LIMIT, Found, Index, Query
from shunter.store.jobs import Jobs
from shunter.store.new_jobs import stored_key
from shunter.store.reading import RememberedBulk
from shunter.store.removal import Removal


def owned(database: Database, tenant: str, ids: Sequence[str]) -> list[str]:
    """Those of the whole ids that are of the tenant's jobs, in the order given."""
    scores = database.pipeline(*(("ZSCORE", f"index:tenant:{tenant}", job_id) for job_id in ids))
    return [job_id for job_id, score in zip(ids, scores, strict=True) if score is not None]


class TenantJobs(Jobs):
    """A prefix is resolved among the tenant's ids alone, so neither a miss nor an ambiguity tells of other jobs."""

    def __init__(self, database: Database, archive: Archive, remembered: RememberedBulk, tenant: str) -> None:
        super().__init__(database, archive, remembered)
        self._tenant = tenant
        self._ids_key = f"index:ids_of:{tenant}"

    def get(self, id_or_prefix: str) -> Job:
        return super().get(self._whole_id(id_or_prefix))

    def get_many(self, ids: Sequence[str]) -> list[Job]:
        return super().get_many(owned(self._database, self._tenant, ids))

    def summaries(self, ids: Sequence[str]) -> list[JobSummary]:
        return super().summaries(owned(self._database, self._tenant, ids))

    def fingerprint_of(self, idempotency_key: str) -> str | None:
        return super().fingerprint_of(stored_key(self._tenant, idempotency_key))


class TenantIndex(Index):
    """A search walks the smallest of its indexes, so it never reads more jobs than the tenant has."""

    def __init__(self, database: Database, tenant: str) -> None:
        super().__init__(database)
        self._label = f"tenant:{tenant}"

    def find(self, query: Query, limit: int, *, cursor: str | None = None, most_searched: int | None = None) -> Found:
        narrowed = replace(query, labels=[*query.labels, self._label])
        return super().find(narrowed, limit, cursor=cursor, most_searched=most_searched)

    def unacknowledged(self, since: datetime) -> list[tuple[int, str]]:
        causes = []
        for category in self._causes():
            query = Query([f"failed_as:{category}"], without=["acknowledged"], ended_since=since)
            ids = self.find(query, NO_LIMIT).ids
            if ids:
                causes.append((len(ids), ids[0]))
        return causes


class TenantBatches(Batches):
    """A batch is a tenant's if all of its jobs are."""

    def __init__(self, database: Database, tenant: str) -> None:
        super().__init__(database)
        self._key_prefix = f"tenant:{tenant}:"


class TenantGraphs(Graphs):
    """A tenant's job comes only after that tenant's, but a job of no tenant may come after it."""

    def __init__(self, database: Database, tenant: str) -> None:
        super().__init__(database)
        self._tenant = tenant

    def _visible(self, ids: list[str]) -> list[str]:
        return owned(self._database, self._tenant, ids)


class TenantRemoval(Removal):
    """A job of no tenant may come after a tenant's, and keep it from being deleted."""

    def __init__(self, database: Database, archive: Archive, host_files: HostFiles, tenant: str) -> None:
        super().__init__(database, archive, host_files)
        self._tenant = tenant

    def _named(self, dependent_id: str) -> str:
        if owned(self._database, self._tenant, [dependent_id]):
            return super()._named(dependent_id)
        return "an unfinished job of the fleet's operator"
