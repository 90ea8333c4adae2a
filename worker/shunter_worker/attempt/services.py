"""What all of a worker's attempts share."""

import os
from dataclasses import dataclass
from typing import Self

from shunter.settings.backends import BackendSettings
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.worker_side.checkpoints import StoredCheckpoints
from shunter.store.worker_side.leases import Leases
from shunter_worker import environment
from shunter_worker.backends.readiness import anchored
from shunter_worker.process import Supervisor
from shunter_worker.redaction import Redactor
from shunter_worker.workspace import Workspaces, new_worker_folder
from shunter_worker.workspace.setups import SetUpCache

# A frozen worker's agents must be gone before its leases, renewed up to a fifth of a lease earlier, run out.
_FREEZE_SHARE = 0.7


@dataclass(frozen=True)
class WorkerServices:
    """Made once, when the worker starts, and safe to use from any thread."""

    settings: Settings
    """The worker's settings."""
    store: Store
    """Jobs and the fleet, in Redis."""
    leases: Leases
    """Claims jobs and records their outcomes."""
    checkpoints: StoredCheckpoints
    """Agents' work so far, where every worker can read it."""
    supervisor: Supervisor
    """Runs programs, so that none outlives its attempt."""
    workspaces: Workspaces
    """Makes folders and checkouts."""
    setups: SetUpCache
    """What set-up commands have made on this host."""
    redactor: Redactor
    """Masks this worker's secrets."""
    backends: dict[str, BackendSettings]
    """By name, with each command's path made to work from any folder."""
    environments: dict[str, dict[str, str]]
    """For each backend, the variables that its agents are given."""

    @classmethod
    def open(cls, settings: Settings, store: Store) -> Self:
        """Starts the guardian process and creates the worker's folder."""
        supervisor = Supervisor(settings.lease_seconds * _FREEZE_SHARE, cleanup=new_worker_folder(settings))
        supervisor.start()
        workspaces = Workspaces(settings, supervisor)
        workspaces.start()
        guarded_repos = [name for name, repo in settings.repos.items() if repo.require_approval == "start"]
        return cls(
            settings=settings,
            store=store,
            leases=Leases(
                store.database,
                lease_seconds=settings.lease_seconds,
                log_bytes=settings.limits.log_bytes,
                guarded_repos=guarded_repos,
            ),
            checkpoints=StoredCheckpoints(store.database, store.parts),
            supervisor=supervisor,
            workspaces=workspaces,
            setups=SetUpCache(settings, supervisor, workspaces),
            redactor=Redactor.of(settings, os.environ),
            backends={name: anchored(backend) for name, backend in settings.backends.items()},
            environments={
                name: environment.for_backend(backend, os.environ) for name, backend in settings.backends.items()
            },
        )

    def close(self) -> None:
        """Ends every program that still runs, and removes the worker's folder."""
        self.setups.close()
        self.supervisor.close()
        self.workspaces.close()
