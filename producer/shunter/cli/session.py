"""For commands that wait for jobs. With no Redis URL set, they bring their own Redis and worker."""

import importlib
import math
import secrets
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Protocol, cast

from pydantic import SecretStr

from shunter.cli import local_worker, localrepo, output, views
from shunter.cli.step_view import LiveSteps
from shunter.client.sync import Client
from shunter.errors import ShunterError
from shunter.model.job import Job
from shunter.settings.loading import load_settings
from shunter.settings.sections import Settings
from shunter.settings.values import LOCAL_QUEUE_PREFIX
from shunter.store.local_redis.server import find_server

_WORKER_CHECK_SECONDS = 1.0


class LocalRuntime(Protocol):
    """What a session needs from the worker's package, which the producer must not import."""

    def memory_redis(self) -> AbstractContextManager[tuple[str, Path]]:
        """Serves fakeredis for as long as the context lasts. Gives its URL and a private folder."""

    def no_usable_backend(self, settings: Settings, chain: Sequence[str]) -> str | None:
        """A warning if no backend of the chain seems to be installed and logged in."""

    def dropped_variables(self, settings: Settings, names: Iterable[str]) -> list[str]:
        """Warnings of variables that are set for these backends' CLIs, and will not reach them."""


def _local_runtime() -> LocalRuntime:
    """The worker's package has mypy check that this cast is true."""
    return cast(LocalRuntime, importlib.import_module("shunter_worker.local.runtime"))


class Session:
    """One command's use of the queue. It connects on first use, and starts a worker only for a job to wait for."""

    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        """Whatever the session starts is put on `stack`, and ends with it."""
        self.embedded = settings.redis_url is None
        """No Redis URL is set, so the session brings its own Redis and worker."""
        if not self.embedded:
            local_worker.discard_spare()
        self._settings = settings
        self._stack = stack
        self._client: Client | None = None
        self._worker_log = settings.home / "worker.log"
        self._workers: list[local_worker.LocalWorker] = []
        self._handled_queues: set[str] = set()  # those for which a worker was found, started or asked for
        self._warnings: list[str] = []  # held until a job is stored, so that a refusal stays one line

    @property
    def in_memory(self) -> bool:
        """The store is fakeredis, so no job outlives the command."""
        return self.embedded and self.client.settings.redis_url is not None

    @property
    def client(self) -> Client:
        """The session's client. If the session is embedded, its jobs go to a private queue."""
        if self._client is None:
            if self.embedded:
                self._settings = self._embedded_settings()
            self._client = self._stack.enter_context(Client(settings=self._settings))
        return self._client

    def repo(self, name: str | None, ref: str | None = None) -> str | None:
        """What to submit for `--repo`, which may be a local path if the worker is ours. Call it before `client`."""
        if name is None or not self.embedded:
            return name
        if name in self._settings.repos or not localrepo.is_path(name):
            return name
        path = localrepo.locate(name)
        if ref is None and localrepo.has_uncommitted_changes(path):
            self._warnings.append(f"warning: {path} has uncommitted changes, which the agent will not see")
        self._settings = localrepo.allowing(self._settings, str(path))
        return str(path)

    def wait(
        self, jobs: Sequence[Job], *, cancel: bool = True, timeout: float | None = None, quiet: bool = False
    ) -> list[Job]:
        """Shows the jobs' progress, and returns them once ended.

        Ctrl-C cancels them, unless `cancel` is off. After `timeout` seconds it raises `TimeoutError`, and they go on.
        """
        give_up_at = None if timeout is None else time.monotonic() + timeout
        try:
            self.serve(jobs)
            return [self._follow(job, give_up_at, quiet, named=len(jobs) > 1) for job in jobs]
        except KeyboardInterrupt:
            if cancel:
                self._cancel(jobs)
            raise

    def serve(self, jobs: Sequence[Job]) -> None:
        """Makes sure that a worker serves these jobs, and the ones that they wait for."""
        unfinished = self._unfinished_with_upstream(jobs)
        new_queues = {job.queue for job in unfinished} - self._handled_queues
        if new_queues:
            unserved = sorted(new_queues - self._queues_with_lasting_worker())
            self._handled_queues |= new_queues
            if unserved and self.embedded:
                self._start_worker(unserved, unfinished)
            elif unserved:
                names = ", ".join(unserved)
                self._warnings.append(f"No live worker serves queue {names}. Start one with `shunter worker`.")
        while self._warnings:
            output.note(self._warnings.pop(0), "yellow")

    def serve_batch(self, batch_id: str) -> None:
        """Like `serve`. Of the jobs that need the same of a worker, only one is read whole."""
        states = ("running", "queued", "waiting")
        unfinished = [
            job for state in states for job in self.client.summaries(limit=sys.maxsize, batch=batch_id, state=state)
        ]
        examples = {(job.queue, job.repo): job.id for job in unfinished}
        self.serve(list(self.client.get_each(examples.values())))

    def check_workers(self) -> None:
        """Raises `ShunterError` if a worker that the session started has ended."""
        for worker in self._workers:
            worker.check()

    def _queues_with_lasting_worker(self) -> set[str]:
        """Another command's private worker does not count, because it may end at any moment."""
        lasting = [worker for worker in self.client.workers() if not worker.private]
        return {queue for worker in lasting for queue in worker.queues}

    def _embedded_settings(self) -> Settings:
        changes: dict[str, object] = {
            # A queue of its own, so that no other command's worker takes a job and then exits under it.
            "queues": (LOCAL_QUEUE_PREFIX + secrets.token_hex(4),),
            # Setting these marks them as given, so that the defaults that other workers publish do not apply.
            "chain": self._settings.chain,
            "agents": self._settings.agents,
        }
        if not find_server():
            url, folder = self._stack.enter_context(_local_runtime().memory_redis())
            changes["redis_url"] = SecretStr(url)
            self._worker_log = folder / "worker.log"
            self._warnings.append("redis-server is not installed, so this runs on fakeredis and nothing is kept.")
        return self._settings.model_copy(update=changes)

    def _start_worker(self, queues: Sequence[str], jobs: Sequence[Job]) -> None:
        # On a shared queue it also takes other jobs. Cutting one short at exit would pay for it twice.
        settings = self._settings.model_copy(update={"queues": tuple(queues), "drain_seconds": math.inf})
        for job in jobs:  # a job that `run --repo PATH` left behind
            if job.repo and job.repo not in settings.repos and Path(job.repo).is_absolute():
                settings = localrepo.allowing(settings, job.repo)

        worker = local_worker.take()
        self._stack.push(lambda error_type, *_: self._stop_worker(worker, queues, drain=error_type is None))
        worker.serve(settings, self._worker_log)
        self._workers.append(worker)
        if len(self._workers) == 1:
            runtime = _local_runtime()
            self._warnings += runtime.dropped_variables(settings, jobs[0].chain)
            trouble = runtime.no_usable_backend(settings, jobs[0].chain)
            if trouble:
                advice = views.FIRST_STEPS
                if not runtime.no_usable_backend(settings, settings.chain):  # a search has a chain of its own
                    advice = f"`--chain {','.join(settings.chain)}` would use one that is."
                self._warnings.append(f"{trouble} {advice}")

    def _stop_worker(self, worker: local_worker.LocalWorker, queues: Sequence[str], *, drain: bool) -> None:
        with closing(worker):  # if the drain is interrupted, this hands its jobs back
            if drain:
                self._mention_other_jobs(queues)
                worker.drain()

    def _mention_other_jobs(self, queues: Sequence[str]) -> None:
        with suppress(ShunterError):
            running = sum(len(self.client.ids(state="running", queue=queue)) for queue in queues)
            if running:
                output.note(f"Letting {running} other running job(s) finish. Ctrl-C hands them back.", "yellow")

    def _unfinished_with_upstream(self, jobs: Iterable[Job]) -> list[Job]:
        """Those that have not ended, and every unfinished job that they wait for, directly or not."""
        to_visit = deque(jobs)
        seen = {job.id for job in to_visit}
        unfinished = []
        while to_visit:
            job = to_visit.popleft()
            if job.ended:
                continue
            unfinished.append(job)
            upstream_ids = set(job.upstream_ids) - seen
            seen |= upstream_ids
            to_visit.extend(self.client.get(job_id) for job_id in upstream_ids)
        return unfinished

    def _follow(self, job: Job, give_up_at: float | None, quiet: bool, *, named: bool) -> Job:
        """On a terminal, the job's steps are shown among the lines of its history."""
        if quiet:
            return self._watch(job, give_up_at, None)
        if job.ended or not sys.stderr.isatty():
            return self._watch(job, give_up_at, partial(views.progress, named=named))
        steps = LiveSteps(self.client, job)
        with steps.following():
            return self._watch(job, give_up_at, partial(steps.progress, named=named))

    def _watch(self, job: Job, give_up_at: float | None, show: Callable[[Job, int], None] | None) -> Job:
        lines_shown = views.start_of_round(job)
        latest = job
        while True:
            with suppress(TimeoutError):
                for latest in self.client.watch(job.id, self._seconds_to_watch(give_up_at)):
                    if show:
                        show(latest, lines_shown)
                    lines_shown = len(latest.history)
                return latest
            if give_up_at is not None and time.monotonic() >= give_up_at:
                raise TimeoutError(f"Job {job.id} is still {latest.state}")
            self.check_workers()

    def _seconds_to_watch(self, give_up_at: float | None) -> float | None:
        """Our own worker must be checked on now and then. Without one, a single watch can ride out an outage."""
        limits = []
        if give_up_at is not None:
            limits.append(max(0.0, give_up_at - time.monotonic()))
        if self._workers:
            limits.append(_WORKER_CHECK_SECONDS)
        return min(limits, default=None)

    def _cancel(self, jobs: Sequence[Job]) -> None:
        output.note("Cancelling…", "yellow")
        with suppress(ShunterError):
            # Later jobs first, so that they end as cancelled and not because the job before them did.
            self.client.cancel_many([job.id for job in reversed(jobs)])


@contextmanager
def open_session(settings: Settings | None = None) -> Iterator[Session]:
    """When it closes, nothing that it started is left running. SIGTERM and SIGHUP act as Ctrl-C does."""
    on_termination(signal.default_int_handler)
    with ExitStack() as stack:
        yield Session(settings or load_settings(), stack)


def on_termination(handler: Callable[[int, FrameType | None], object]) -> None:
    """Handles SIGTERM and SIGHUP, except one that this process was told to ignore, as under nohup."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)
