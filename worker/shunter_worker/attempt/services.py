"""What all of a worker's attempts share."""

import os
from dataclasses import dataclass
from typing import Self

from shunter.settings.sections import BackendSettings, Settings
from shunter.store import Store
from shunter.store.worker_side.leases import Leases
from shunter_worker import environment
from shunter_worker.backends.readiness import anchored
from shunter_worker.process import Supervisor
from shunter_worker.redaction import Redactor
from shunter_worker.workspace import Workspaces, new_worker_folder

# A frozen worker's agents must be gone before its leases, renewed up to a fifth of a lease earlier, run out.
_FREEZE_SHARE = 0.7


@dataclass(frozen=True)
class WorkerServices:
    settings: Settings
    store: Store
    leases: Leases
    supervisor: Supervisor
    workspaces: Workspaces
    redactor: Redactor
    backends: dict[str, BackendSettings]
    environments: dict[str, dict[str, str]]

    @classmethod
    def open(cls, settings: Settings, store: Store) -> Self:
        supervisor = Supervisor(settings.lease_seconds * _FREEZE_SHARE, cleanup=new_worker_folder(settings))
        supervisor.start()
        workspaces = Workspaces(settings, supervisor)
        workspaces.start()
        return cls(
            settings=settings,
            store=store,
            leases=Leases(store.database, lease_seconds=settings.lease_seconds, log_bytes=settings.limits.log_bytes),
            supervisor=supervisor,
            workspaces=workspaces,
            redactor=Redactor.of(settings, os.environ),
            backends={name: anchored(backend) for name, backend in settings.backends.items()},
            environments={name: environment.for_backend(b, os.environ) for name, b in settings.backends.items()},
        )

    def close(self) -> None:
        self.supervisor.close()
        self.workspaces.close()
