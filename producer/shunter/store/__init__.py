"""The only code that knows Redis keys. Not public: use `shunter.Client`."""

import copy
from typing import Self

from shunter.settings.sections import Settings
from shunter.store.archive.objects import Archive
from shunter.store.batches import Batches
from shunter.store.builds import Builds
from shunter.store.changes import ChangeListener
from shunter.store.database import Database
from shunter.store.fleet import Fleet
from shunter.store.graphs import Graphs
from shunter.store.host_files import HostFiles
from shunter.store.index import Index
from shunter.store.jobs import Jobs
from shunter.store.local_redis.server import EmbeddedRedis
from shunter.store.logouts import Logouts
from shunter.store.parts import Parts
from shunter.store.reading import RememberedBulk
from shunter.store.removal import Removal
from shunter.store.schedules import Schedules
from shunter.store.spending import Spending
from shunter.store.steps import Steps
from shunter.store.tenants.fleet import TenantFleet
from shunter.store.tenants.jobs import TenantBatches, TenantGraphs, TenantIndex, TenantJobs, TenantRemoval
from shunter.store.tenants.schedules import TenantSchedules


class Store:
    """The Redis that the settings name, or else the embedded one, which is started if need be."""

    tenant: str | None = None
    """The tenant that it is narrowed to, if any."""

    def __init__(self, settings: Settings) -> None:
        self._embedded: EmbeddedRedis | None = None
        if settings.redis_url:
            self.url = settings.redis_url.get_secret_value()
        else:
            self._embedded = EmbeddedRedis(settings.home)
            self.url = self._embedded.url
        self._assemble(settings, Database(self.url))

    def _assemble(self, settings: Settings, database: Database) -> None:
        self.database = database
        self.archive = Archive(settings, self.database)
        self._remembered = RememberedBulk()
        self.jobs = Jobs(self.database, self.archive, self._remembered)
        self.index = Index(self.database)
        self.parts = Parts(self.database, self.archive)
        self.steps = Steps(self.database, self.archive)
        self.batches = Batches(self.database)
        self.builds = Builds(self.database, self.jobs)
        self.graphs = Graphs(self.database)
        self.host_files = HostFiles(settings.home, self.database)
        self.removal = Removal(self.database, self.archive, self.host_files)
        self.fleet = Fleet(self.database)
        self.spending = Spending(self.database)
        self.schedules = Schedules(self.database, self.jobs)
        self.logouts = Logouts(self.database)
        self.changes = ChangeListener(self.database)

    def for_tenant(self, tenant: str | None) -> Self:
        """A store that seems to hold only the tenant's jobs. It shares this one's connections, and needs no closing.

        A store that is narrowed already stays as it is, so nothing widens it again.
        """
        if tenant is None or self.tenant is not None:
            return self
        narrowed = copy.copy(self)
        narrowed.tenant = tenant
        narrowed.jobs = TenantJobs(self.database, self.archive, self._remembered, tenant)
        narrowed.index = TenantIndex(self.database, tenant)
        narrowed.batches = TenantBatches(self.database, tenant)
        narrowed.graphs = TenantGraphs(self.database, tenant)
        narrowed.removal = TenantRemoval(self.database, self.archive, self.host_files, tenant)
        narrowed.fleet = TenantFleet(self.database, tenant)
        narrowed.spending = self.spending.for_tenant(tenant)
        narrowed.schedules = TenantSchedules(self.database, narrowed.jobs, tenant)
        return narrowed

    def close(self) -> None:
        """Closes the connections, and lets go of the embedded Redis."""
        self.changes.close()
        self.database.close()
        if self._embedded:
            self._embedded.close()
