"""Workers played by hand against the store's scripts, so that a test decides what happens in which order."""

import json
import secrets
from datetime import UTC, datetime

from shunter import Settings
from shunter.model.fleet import WorkerInfo
from shunter.model.job import Result
from shunter.store import Store
from shunter.store.new_jobs import NewJob
from shunter.store.worker_side.leases import Leases, new_token
from shunter_worker import policy

SEPARATOR = "\x06\x16"


class Scheduler:
    def __init__(self, redis_server):
        self.raw = redis_server.raw
        self.settings = Settings.model_validate({"redis_url": redis_server.url})
        self.store = Store(self.settings)
        self.leases = Leases(self.store.database, lease_seconds=600, log_bytes=1024)

    def announce(self, name, *, backends="ab", repos=(), limits=None, **fields):
        catalog = {"backends": list(backends), "chain": ["a"], "repos": repos, "agents": {}}
        usual = {"queues": ["default"], "concurrency": 1, "max_access": "edit", "features": []}
        info = WorkerInfo(name=name, catalog=catalog, started_at=datetime.now(UTC), **usual | fields)
        self.store.fleet.announce(info, limits or {}, 600)

    def submit(self, count=1, *, chain="a", priority=5, after=(), **spec):
        """The new jobs' ids."""
        jobs = [
            NewJob(secrets.token_hex(12), "prompt", "task", spec, list(chain), "default", priority, 86400, after=after)
            for _ in range(count)
        ]
        return [job.id for job in self.store.jobs.submit(jobs)]

    def get(self, job_id):
        return self.store.jobs.get(job_id)

    def count(self, state):
        return self.raw.zcard(f"shunter:index:state:{state}")

    @property
    def messages(self):
        """How many have been sent."""
        return int(self.raw.get("shunter:position"))

    def sweep(self, worker=""):
        """Sweeps until nothing more is due, and returns the detours that the worker is to read."""
        while (sweep := self.leases.sweep(worker=worker)).more:
            pass
        return sweep.detours

    def take(self, worker="worker"):
        """Takes messages as Celery would, until one gives a lease. None if they run out first."""
        detours = self.sweep(worker)
        lanes = []
        for priority in range(10):
            lane = f"shunter.default{SEPARATOR}{priority}"
            lanes += [detour for detour in detours if detour.startswith(lane)]
            lanes.append(lane if priority else "shunter.default")
        while self.raw.exists(*lanes):
            _, message = self.raw.brpop(lanes)
            job_id, ticket = json.loads(json.loads(message)["body"])[0]
            lease = self.leases.claim(job_id, ticket, new_token(), worker)
            if lease:
                return lease
        return None

    def finish(self, lease, failure=None):
        now = datetime.now(UTC)
        attempt = lease.attempt.model_copy(update={"error": failure, "ended_at": now})
        verdict = policy.decide(lease.job, [*lease.earlier, attempt], lease.route, self.settings, now, 0)
        result = None if failure else Result(text="ok", backend=attempt.backend)
        return self.leases.record(lease, attempt, verdict, result=result)
