"""One tenant's schedules."""

from dataclasses import replace

from shunter.store.database import Database
from shunter.store.jobs import Jobs
from shunter.store.schedules import Schedules, StoredSchedule, own_name


class TenantSchedules(Schedules):
    """A schedule is a tenant's if its jobs are.

    One that the tenant saves is stored as TENANT:NAME, so that no name is ever taken by somebody else's. One that an
    operator saves for the tenant keeps the name that the operator gave. The tenant knows both as NAME.
    """

    def __init__(self, database: Database, jobs: Jobs, tenant: str) -> None:
        super().__init__(database, jobs)
        self._tenant = tenant
        self._names_key = f"tenant:{tenant}:schedules"

    def _stored_name(self, name: str) -> str:
        if own_name(name) == name:
            [listed] = self._database.pipeline(("ZSCORE", self._names_key, name))
            if listed is not None:
                return name
        return f"{self._tenant}:{name.removeprefix(f'{self._tenant}:')}"

    def _as_seen(self, stored: StoredSchedule) -> StoredSchedule:
        return replace(stored, fields={**stored.fields, "name": own_name(stored.name)})

    def _seen_names(self) -> list[str]:
        return [own_name(name) for name in self._names()]
