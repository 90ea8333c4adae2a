"""The fleet's figures, counting only one tenant's jobs."""

from collections import Counter

from shunter.errors import Forbidden
from shunter.model.fleet import BackendStatus, Overview
from shunter.model.job import State
from shunter.store import counters
from shunter.store.database import Database
from shunter.store.fleet import Fleet
from shunter.store.index import NO_LIMIT, Query
from shunter.store.tenants.jobs import TenantIndex, owned


class TenantFleet(Fleet):
    """Backends are shared, so a tenant sees whether they are open and how busy, and can change none."""

    def __init__(self, database: Database, tenant: str) -> None:
        super().__init__(database)
        self._tenant = tenant
        self._key_prefix = f"tenant:{tenant}:"
        self._line_suffix = f"@{tenant}"
        self._index = TenantIndex(database, tenant)

    def _switch(self, backend: str, pause_reason: str, *, pause_only: bool = False) -> None:
        raise Forbidden(
            f"Every tenant shares the backend {backend}, so the tenant {self._tenant} cannot pause or resume it",
            hint="Use an operator's token that has no tenant.",
        )

    def backend(self, name: str) -> BackendStatus:
        """Without the error that closed it, which may quote any tenant's job."""
        status = super().backend(name)
        closure = None
        if status.closure:
            closure = status.closure.model_copy(update={"message": None})
        return status.model_copy(update={"message": None, "closure": closure})

    def spent_tenants(self) -> dict[str, str]:
        """Only this one."""
        return {tenant: limit for tenant, limit in super().spent_tenants().items() if tenant == self._tenant}

    def overview(self) -> Overview:
        """It is made from nothing, so a figure that is added to the fleet's is not shown until it is added here."""
        stats, webhooks, schedules = self._database.pipeline(
            ("HGETALL", f"{self._key_prefix}stats"),
            ("ZRANGE", "webhooks", 0, -1),
            ("ZRANGE", f"{self._key_prefix}schedules", 0, -1),
        )
        due_times = self._database.pipeline(*(("ZSCORE", "schedules:due", name) for name in schedules))
        failing = self._database.pipeline(*(("SISMEMBER", "schedules:failing", name) for name in schedules))
        queued_ids = self._index.find(Query([f"state:{State.QUEUED}"]), NO_LIMIT).ids
        queues = self._database.pipeline(*(("HGET", f"job:{job_id}", "queue") for job_id in queued_ids))
        return Overview(
            jobs=self._jobs_by_state(),
            queues=Counter(queue for queue in queues if queue),
            oldest_queued_seconds=self._longest_wait_seconds(queued_ids),
            undelivered_webhooks=len(owned(self._database, self._tenant, webhooks)),
            failed_webhooks=self._count("webhook:failed"),
            awaiting_approval=self._count("waiting:approval"),
            pending_publications=self._count("waiting:publication"),
            failed_publications=self._count("publication:failed"),
            totals=counters.read_totals(stats),
            active_schedules=sum(due_at is not None for due_at in due_times),
            failing_schedules=sum(failing),
        )

    def _jobs_by_state(self) -> dict[State, int]:
        """Most jobs have succeeded, so those are not walked through: they are what the other states leave."""
        counts = dict.fromkeys(State, 0)
        for state in State:
            if state is not State.SUCCEEDED:
                counts[state] = self._count(f"state:{state}")
        counts[State.SUCCEEDED] = max(0, self._count() - sum(counts.values()))
        return counts

    def _count(self, *labels: str) -> int:
        return self._index.find(Query(labels), 0).count
