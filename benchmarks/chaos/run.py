"""One run: submit while faults strike, let the fleet settle, then audit."""

import random
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.chaos import workload
from benchmarks.chaos.audit import Audit, audit, read_ledger
from benchmarks.chaos.faults import Saboteur
from shunter import Client
from shunter.errors import JobNotFound, StoreUnavailable
from shunter.models import Job
from shunter.vigil import patiently
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

_BACKLOG = 400
_STALL_SECONDS = 90  # with no job ending for this long, the rest count as lost


@dataclass(frozen=True)
class Report:
    audit: Audit
    faults: Counter[str]
    seconds: float


class Producer:
    """Keeps a backlog, and remembers each job as it was when first found ended."""

    def __init__(self, client: Client, plans: Sequence[workload.Plan]) -> None:
        self.ids: dict[str, str] = {}
        self.first_seen: dict[str, Job] = {}
        self._client = client
        self._plans = plans

    def produce(self, abandoned: threading.Event) -> None:
        progress_at = time.monotonic()
        while len(self.first_seen) < len(self._plans) and time.monotonic() - progress_at < _STALL_SECONDS:
            ended = len(self.first_seen)
            with suppress(StoreUnavailable):
                for plan in self._plans[len(self.ids) : ended + _BACKLOG]:
                    self._submit(plan)
                self._look()
            if len(self.first_seen) > ended:
                progress_at = time.monotonic()
            if abandoned.wait(1):
                return

    def stored(self) -> dict[str, Job]:
        jobs = {}
        for name, job_id in self.ids.items():
            with suppress(JobNotFound):
                jobs[name] = patiently(partial(self._client.get, job_id), 30)
        return jobs

    def _submit(self, plan: workload.Plan) -> None:
        after = [self.ids[plan.after]] if plan.after else None
        job = self._client.submit(plan.prompt, idempotency_key=plan.name, after=after, delay=plan.delay_seconds)
        self.ids[plan.name] = job.id

    def _look(self) -> None:
        for name in self.ids.keys() - self.first_seen.keys():
            with suppress(JobNotFound):
                if (job := self._client.get(self.ids[name])).ended:
                    self.first_seen[name] = job


def run(folder: Path, *, jobs: int, seed: int, workers: int = 4, slots: int = 12, pause_seconds: float = 2) -> Report:
    """The seed fixes the jobs and the order of the faults. The system's scheduler decides the rest."""
    chance, started = random.Random(seed), time.monotonic()
    plans = workload.plans(jobs, chance)
    (folder / "locks").mkdir(parents=True)
    (folder / "ledger").touch()
    with RedisServer("--appendfsync", "always") as redis, Fleet(folder / "fleet", redis, tools=["flock"]) as fleet:
        fleet.configure(**workload.settings(folder, slots))
        saboteur, producer = Saboteur(fleet, workers, chance), Producer(fleet.client, plans)
        for worker in saboteur.workers:
            worker.await_text("worker_ready")
        _storm(saboteur, producer, jobs, pause_seconds)
        found = audit(plans, producer.stored(), producer.first_seen, read_ledger((folder / "ledger").read_text()))
        found.violations["orphan"] += _strays(fleet, saboteur)
        found.violations["worker crashed"] = [worker.log_path.name for worker in saboteur.casualties()]
        found.violations["stored twice"] = sorted(set(fleet.client.ids()) - set(producer.ids.values()))
    return Report(found, saboteur.dealt, time.monotonic() - started)


def _storm(saboteur: Saboteur, producer: Producer, jobs: int, pause_seconds: float) -> None:
    """Faults strike until nearly every job has ended. The last few must end without their help."""
    abandoned = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        producing = pool.submit(producer.produce, abandoned)
        strike_at = time.monotonic() + pause_seconds
        try:
            while not producing.done():
                if time.monotonic() >= strike_at and len(producer.first_seen) < max(0.8 * jobs, jobs - 50):
                    saboteur.strike()
                    strike_at = time.monotonic() + pause_seconds
                saboteur.thaw()
                time.sleep(0.05)
        finally:
            abandoned.set()
        producing.result()


def _strays(fleet: Fleet, saboteur: Saboteur) -> list[str]:
    """Agents' processes that are alive although every job has ended."""

    def agents() -> list[str]:
        saboteur.thaw()
        work = str(fleet.folder / "tmp")
        return [f"pid {process.pid}" for process in fleet.leftovers() if (process.info["cwd"] or "").startswith(work)]

    with suppress(AssertionError):
        until(lambda: not agents() and not saboteur.draining(), 20, every=0.2)
    return agents()
