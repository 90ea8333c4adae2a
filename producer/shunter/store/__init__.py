"""The only code that knows Redis keys. Not public: use `shunter.Client`."""

from shunter.settings.sections import Settings
from shunter.store.archive.objects import Archive
from shunter.store.batches import Batches
from shunter.store.changes import ChangeListener
from shunter.store.database import Database
from shunter.store.fleet import Fleet
from shunter.store.host_files import HostFiles
from shunter.store.index import Index
from shunter.store.jobs import Jobs
from shunter.store.local_redis.server import EmbeddedRedis
from shunter.store.logouts import Logouts
from shunter.store.parts import Parts
from shunter.store.removal import Removal
from shunter.store.schedules import Schedules
from shunter.store.steps import Steps


class Store:
    """The Redis that the settings name, or else the embedded one, which is started if need be."""

    def __init__(self, settings: Settings) -> None:
        self._embedded: EmbeddedRedis | None = None
        if settings.redis_url:
            self.url = settings.redis_url.get_secret_value()
        else:
            self._embedded = EmbeddedRedis(settings.home)
            self.url = self._embedded.url
        self.database = Database(self.url)
        self.archive = Archive(settings, self.database)
        self.jobs = Jobs(self.database, self.archive)
        self.index = Index(self.database)
        self.parts = Parts(self.database, self.archive)
        self.steps = Steps(self.database, self.archive)
        self.batches = Batches(self.database)
        self.host_files = HostFiles(settings.home, self.database)
        self.removal = Removal(self.database, self.archive, self.host_files)
        self.fleet = Fleet(self.database)
        self.schedules = Schedules(self.database, self.jobs)
        self.logouts = Logouts(self.database)
        self.changes = ChangeListener(self.database)

    def close(self) -> None:
        """Closes the connections, and lets go of the embedded Redis."""
        self.changes.close()
        self.database.close()
        if self._embedded:
            self._embedded.close()
