"""One run: submit while faults strike, let the fleet settle, then audit."""

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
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
from shunter.model.job import Job
from shunter.store.connection import retry_while_unavailable
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

_BACKLOG = 400
_STALL_SECONDS = 90  # with no job ending for this long, the rest count as lost


@dataclass(frozen=True)
class Report:
    audit: Audit
    faults: Counter[str]
    unprovoked_losses: int
    """Attempts lost by a worker that was neither killed nor frozen. An overloaded host can cause these."""
    seconds: float


class Producer:
    """Keeps a backlog, and remembers each job as it was when first found ended."""

    def __init__(self, client: Client, plans: Sequence[workload.Plan]) -> None:
        self.ids: dict[str, str] = {}
        self.first_seen: dict[str, Job] = {}
        self.allowed = 0
        """How many jobs it may have submitted by now."""
        self._client = client
        self._plans = plans

    def produce(self, abandoned: threading.Event) -> None:
        progress_at = time.monotonic()
        while len(self.first_seen) < len(self._plans) and time.monotonic() - progress_at < _STALL_SECONDS:
            ended = len(self.first_seen)
            with suppress(StoreUnavailable):
                self._submit([p for p in self._plans[: min(self.allowed, ended + _BACKLOG)] if p.name not in self.ids])
                self._look()
            if len(self.first_seen) > ended:
                progress_at = time.monotonic()
            if abandoned.wait(0.5):
                return

    def stored(self) -> dict[str, Job]:
        jobs = {}
        for name, job_id in self.ids.items():
            with suppress(JobNotFound):
                jobs[name] = retry_while_unavailable(partial(self._client.get, job_id), 30)
        return jobs

    def _submit(self, plans: list[workload.Plan]) -> None:
        """A job whose predecessor has no id yet is left for the next time."""
        plans = [plan for plan in plans if not plan.after or plan.after in self.ids]
        requests = [
            {"prompt": p.prompt, "idempotency_key": p.name, "after": self.ids.get(p.after), "delay": p.delay_seconds}
            for p in plans
        ]
        for plan, job in zip(plans, self._client.submit_many(requests) if plans else (), strict=True):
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
        strays, stored = _strays(fleet, saboteur), producer.stored()
        found = audit(plans, stored, producer.first_seen, read_ledger((folder / "ledger").read_text()))
        found.violations["orphan"] += strays
        found.violations["worker crashed"] = [worker.log_path.name for worker in saboteur.casualties()]
        found.violations["stored twice"] = sorted(set(fleet.client.ids()) - set(producer.ids.values()))
    return Report(found, saboteur.dealt, _unprovoked(stored.values(), saboteur.struck_pids), time.monotonic() - started)


def _storm(saboteur: Saboteur, producer: Producer, jobs: int, pause_seconds: float) -> None:
    """Faults strike until nearly every job has ended. The last few must end without their help."""
    abandoned = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        producing = pool.submit(producer.produce, abandoned)
        strike_at = time.monotonic() + pause_seconds
        try:
            while not producing.done():
                producer.allowed = math.ceil(jobs * (0.15 + 0.85 * saboteur.share_dealt))  # each fault meets work
                early = saboteur.share_dealt < 1 or len(producer.first_seen) < jobs - _BACKLOG / 2
                if early and time.monotonic() >= strike_at:
                    saboteur.strike()
                    strike_at = time.monotonic() + pause_seconds
                saboteur.tend()
                time.sleep(0.05)
        finally:
            abandoned.set()
        producing.result()


def _unprovoked(jobs: Iterable[Job], struck_pids: set[int]) -> int:
    struck = tuple(f"shunter-{pid}@" for pid in struck_pids)
    lost = [a for job in jobs for a in job.attempts if a.error and a.error.category == "worker_lost"]
    return sum(not attempt.worker.startswith(struck) for attempt in lost)


def _strays(fleet: Fleet, saboteur: Saboteur) -> list[str]:
    """Agents' processes that are alive although every job has ended."""

    def agents() -> list[str]:
        saboteur.tend()
        work = str(fleet.folder / "tmp")
        return [f"pid {process.pid}" for process in fleet.leftovers() if (process.info["cwd"] or "").startswith(work)]

    with suppress(AssertionError):
        until(lambda: not agents() and not saboteur.draining(), 20, every=0.2)
    return agents()
