"""Workers played by hand, in a fleet that has tenants, pools or several queues."""

import json
import secrets
from datetime import UTC, datetime

from shunter.model.attempt import Usage
from shunter.model.fleet import WorkerInfo
from shunter.model.job import Result
from shunter.model.verdicts import Verdict
from shunter.store.new_jobs import NewJob
from shunter.store.worker_side.leases import new_token
from tests.support.scheduling import SEPARATOR, Scheduler


class SharedFleet(Scheduler):
    def __init__(self, redis_server):
        super().__init__(redis_server)
        self.queues = {}
        self.claims = 0

    def join(self, name="worker", *, tenants=None, pools=None, limits=None, backends="abc", queues=("default",)):
        catalog = {"backends": list(backends), "chain": ["a"], "agents": {}}
        catalog |= {"tenants": tenants or {}, "pools": pools or {}}
        usual = {"concurrency": 1, "max_access": "edit", "features": [], "started_at": datetime.now(UTC)}
        self.store.fleet.announce(WorkerInfo(name=name, catalog=catalog, queues=queues, **usual), limits or {}, 600)
        self.queues[name] = queues

    def add(self, count=1, *, chain="a", priority=5, queue="default", **spec):
        """The new jobs' ids."""
        jobs = [
            NewJob(secrets.token_hex(12), "prompt", "task", spec, chain.split(","), queue, priority, 86400)
            for _ in range(count)
        ]
        return [job.id for job in self.store.jobs.submit(jobs)]

    def pop(self, worker="worker", detours=()):
        """The job and the ticket of the message that Celery would take next."""
        lanes = []
        for priority in range(10):
            for queue in self.queues[worker]:
                lane = f"shunter.{queue}{SEPARATOR}{priority}"
                lanes += [detour for detour in detours if detour.startswith(lane)]
                lanes.append(lane if priority else f"shunter.{queue}")
        if not self.raw.exists(*lanes):
            return None
        lane, message = self.raw.brpop(lanes)
        # As kombu does, so that queues take turns within a priority.
        self.queues[worker] = sorted(self.queues[worker], key=lambda queue: lane.startswith(f"shunter.{queue}"))
        return json.loads(json.loads(message)["body"])[0]

    def claim(self, message, worker="worker"):
        self.claims += 1
        return self.leases.claim(*message, new_token(), worker)

    def take(self, worker="worker", detours=()):
        """Takes messages until one gives a lease. It never sweeps, so a wake-up that is left to the sweeper shows."""
        while message := self.pop(worker, detours):
            if lease := self.claim(message, worker):
                return lease
        return None

    def serve(self, count, worker="worker", detours=()):
        """Runs jobs one after another, and returns them in the order of their starts."""
        jobs = []
        for _ in range(count):
            lease = self.take(worker, detours)
            jobs.append(lease.job)
            self.finish(lease)
        return jobs

    def spend(self, lease, **usage):
        attempt = lease.attempt.model_copy(update={"usage": Usage(**usage), "ended_at": datetime.now(UTC)})
        self.leases.record(lease, attempt, Verdict("succeed"), result=Result(text="ok", backend=attempt.backend))
