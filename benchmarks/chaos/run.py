"""One run: submit while faults strike, let the fleet settle, then audit."""

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.chaos import workload
from benchmarks.chaos.audit import audit
from benchmarks.chaos.audit.evidence import Audit, Evidence, digest, read_ledger
from benchmarks.chaos.faults import Saboteur
from shunter import Client
from shunter.errors import ArchiveUnavailable, JobNotFound, StoreUnavailable
from shunter.model.job import Job
from shunter.store import Store
from shunter.store.connection import retry_while_unavailable
from shunter.store.worker_side.checkpoints import StoredCheckpoints
from shunter_worker.checkpoints.storage import read_manifest
from tests.support.archives import FolderArchive
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.slow_link import Link
from tests.support.waiting import until

_BACKLOG = 400
_SCHEDULE = "clock"
_SETTLE_SECONDS = 90  # Celery reconnects at intervals that grow to 30 s
_STALL_SECONDS = 90  # with no job ending for this long, the rest count as lost


@dataclass(frozen=True)
class Report:
    audit: Audit
    faults: Counter[str]
    unprovoked_losses: int
    """Attempts lost by a worker that was not killed, frozen or cut off. An overloaded host can cause these."""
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
        requests = [plan.request(self.ids.get(plan.after)) for plan in plans]
        for plan, job in zip(plans, self._client.submit_many(requests) if plans else (), strict=True):
            self.ids[plan.name] = job.id

    def _look(self) -> None:
        unfinished = {job_id for state in ("waiting", "queued", "running") for job_id in self._client.ids(state=state)}
        for name in self.ids.keys() - self.first_seen.keys():
            if self.ids[name] in unfinished:
                continue
            with suppress(JobNotFound, ArchiveUnavailable):
                job = self._client.get(self.ids[name])
                if job.ended:
                    self.first_seen[name] = job


def run(
    folder: Path,
    *,
    jobs: int,
    seed: int,
    workers: int = 4,
    slots: int = 12,
    pause_seconds: float = 2,
    lease_seconds: int = 3,
) -> Report:
    """The seed fixes the jobs and the order of the faults. The system's scheduler decides the rest."""
    chance, started = random.Random(seed), time.monotonic()
    plans = workload.plans(jobs, chance)
    workload.prepare(folder)
    archive = FolderArchive(folder / "archive")
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer("--appendfsync", "always"))
        link = stack.enter_context(Link(redis))
        fleet = stack.enter_context(Fleet(folder / "fleet", redis, tools=["flock"]))
        settings = workload.settings(folder, jobs, slots, lease_seconds)
        fleet.configure(**settings, archive=archive.settings | {"after_seconds": 1})
        saboteur, producer = Saboteur(fleet, archive, link, workers, chance), Producer(fleet.client, plans)
        for worker in saboteur.workers:
            worker.await_text("worker_ready")
        fleet.client.schedule(_SCHEDULE, "tick", every=1, overlap="allow", missed="all", chain="clock")
        fleet.client.submit_many([plan.request(None) for plan in workload.thrifty_plans(jobs)])
        _storm(saboteur, producer, jobs, pause_seconds)
        unsettled = _settle(fleet, saboteur)
        strays = _strays(fleet, saboteur)

        evidence = _evidence(fleet.client, plans, producer, folder)
        found = audit(evidence)
        found.violations["orphan"] += strays
        found.violations["never recovered"] = unsettled
        found.violations["worker crashed"] = [worker.log_path.name for worker in saboteur.casualties()]
        unplanned = [job.id for job in (*evidence.ticks, *evidence.thrifty)]
        known = {*producer.ids.values(), *unplanned, *fleet.client.ids(tag="probe")}
        found.violations["stored twice"] = sorted(set(fleet.client.ids()) - known)
    unprovoked = _unprovoked(evidence.jobs.values(), saboteur.struck_pids)
    return Report(found, saboteur.dealt, unprovoked, time.monotonic() - started)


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


def _settle(fleet: Fleet, saboteur: Saboteur) -> list[str]:
    """Ends the faults and the schedule, and names whatever has not recovered in time."""
    client = fleet.client
    saboteur.relent()
    retry_while_unavailable(partial(client.pause_schedule, _SCHEDULE), 30)
    for job_id in client.ids(tenant=workload.THRIFTY):
        client.cancel(job_id, wait=False)

    def remote_is_well() -> bool:
        remote = [worker for worker in client.workers() if worker.name.startswith(f"shunter-{saboteur.remote.pid}@")]
        if remote and remote[0].sick:  # only a job can show that its login is mended
            client.submit("plan probe ok", tags=["probe"])
        return bool(remote) and not remote[0].sick

    def all_have_ended() -> bool:
        return not any(client.ids(state=state) for state in ("waiting", "queued", "running"))

    conditions = {
        "the sick worker": remote_is_well,
        "the queue": all_have_ended,
        "the archive": lambda: client.overview().archive.backlog == 0,
    }
    return [name for name, condition in conditions.items() if not _comes_true(condition)]


def _comes_true(condition: Callable[[], bool]) -> bool:
    with suppress(AssertionError):
        return until(condition, _SETTLE_SECONDS, every=0.2)
    return False


def _evidence(client: Client, plans: Sequence[workload.Plan], producer: Producer, folder: Path) -> Evidence:
    jobs = producer.stored()

    def of_kind(kind: workload.Kind) -> dict[str, Job]:
        return {plan.name: jobs[plan.name] for plan in plans if plan.kind == kind and plan.name in jobs}

    return Evidence(
        plans=plans,
        ledger=read_ledger((folder / "ledger").read_text()),
        jobs=jobs,
        first_seen=producer.first_seen,
        log_digests={name: digest(_last_log(client, job)) for name, job in of_kind("large").items()},
        checkpoint_writers=_checkpoint_writers(client, of_kind("resumable")),
        ticks=list(client.get_each(client.ids(schedule=_SCHEDULE))),
        thrifty=list(client.get_each(client.ids(tenant=workload.THRIFTY))),
    )


def _last_log(client: Client, job: Job) -> str:
    chunks = [chunk for chunk in client.logs(job.id) if chunk.attempt == len(job.attempts)]
    return "".join(chunk.text for chunk in chunks if chunk.stream == "stderr")


def _checkpoint_writers(client: Client, jobs: Mapping[str, Job]) -> dict[str, int]:
    with closing(Store(client.settings)) as store:
        checkpoints = StoredCheckpoints(store.database, store.parts)
        manifests = {name: read_manifest(checkpoints, job.id, "claude") for name, job in jobs.items()}
    return {name: manifest.attempt for name, manifest in manifests.items() if manifest}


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
