"""Losing a worker at once. With a lease so short that a test can wait for it, a busy host loses live workers too."""

import math
from contextlib import closing

from shunter.store import Store
from shunter.store.worker_side.leases import Leases
from shunter_worker.background.sweeper import Sweeper
from tests.support.waiting import until


def lose(fleet, worker):
    """Kills the worker, and returns once its attempts are recorded as lost."""
    worker.kill()
    take_over_from(fleet, worker)


def take_over_from(fleet, worker):
    """Ends the leases of a worker that is dead or frozen, and sweeps as any other worker would."""
    settings = fleet.client.settings
    with closing(Store(settings)) as store:
        leases = Leases(store.database, lease_seconds=settings.lease_seconds, log_bytes=settings.limits.log_bytes)
        impatient = settings.model_copy(update={"lease_seconds": 1})  # a new sweeper first waits for part of a lease
        sweeper = Sweeper(impatient, leases, math.inf, "", read_detours=lambda _: None)

        def has_lost_all():
            running = fleet.client.list(state="running")
            held = [job.id for job in running if job.attempts[-1].worker.startswith(f"shunter-{worker.pid}@")]
            for job_id in held:
                make_due(store.database.redis, "due", job_id)
            sweeper.sweep()
            return not held

        until(has_lost_all, every=0.1)


def make_due(raw, line, job_id):
    """Ends whatever wait or lease the job has in one of the store's lines."""
    raw.zadd(f"shunter:{line}", {job_id: 0}, xx=True)
