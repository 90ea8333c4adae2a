"""For commands that wait for jobs. With no Redis URL set, they bring their own Redis and worker."""

import importlib
import math
import secrets
import signal
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from shunter.cli import localrepo, output, views
from shunter.client.sync import Client
from shunter.errors import ShunterError
from shunter.model.job import Job
from shunter.settings.loading import load_settings
from shunter.settings.sections import LOCAL_QUEUE_PREFIX, Settings
from shunter.store.local_redis.server import find_server

_CHECK_SECONDS = 1.0


class Session:
    """It connects on first use, and starts a worker only when there is a job to wait for."""

    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self.embedded = settings.redis_url is None
        self._settings = settings
        self._stack = stack
        self._client: Client | None = None
        self._log = settings.home / "worker.log"
        self._workers: list[Any] = []
        self._served: set[str] = set()
        self._notes: list[str] = []

    @property
    def client(self) -> Client:
        if self._client is None:
            if self.embedded:
                self._settings = self._own_settings()
            self._client = self._stack.enter_context(Client(settings=self._settings))
        return self._client

    def repo(self, name: str | None, ref: str | None = None) -> str | None:
        """What to submit for `--repo`, which may be a local path if the worker is ours. Call it before `client`."""
        if name is None or not self.embedded or name in self._settings.repos or not localrepo.is_path(name):
            return name
        path = localrepo.locate(name)
        if ref is None and localrepo.has_uncommitted_changes(path):
            self._notes.append(f"warning: {path} has uncommitted changes, which the agent will not see")
        self._settings = localrepo.allowing(self._settings, str(path))
        return str(path)

    def wait(
        self, jobs: Sequence[Job], *, cancel: bool = True, timeout: float | None = None, quiet: bool = False
    ) -> list[Job]:
        """Shows the jobs' progress, and returns them once ended. Ctrl-C cancels them, unless `cancel` is off."""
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
        unfinished = list(self._unfinished(jobs))
        queues = {job.queue for job in unfinished} - self._served
        if queues:
            lasting = {name for worker in self.client.workers() if not worker.private for name in worker.queues}
            self._served |= queues
            if (unserved := sorted(queues - lasting)) and self.embedded:
                self._start_worker(unserved, unfinished)
            elif unserved:
                self._notes.append(
                    f"No live worker serves queue {', '.join(unserved)}. Start one with `shunter worker`."
                )
        while self._notes:
            output.note(self._notes.pop(0), "yellow")

    def _own_settings(self) -> Settings:
        """A queue of its own, so that no other command's worker takes a job and then exits under it."""
        settings = self._settings
        own: dict[str, Any] = {"queues": (LOCAL_QUEUE_PREFIX + secrets.token_hex(4),)}
        own |= {"chain": settings.chain, "agents": settings.agents}  # as if given, so no other worker's apply
        if not find_server():
            url, folder = self._stack.enter_context(_embedded().memory_redis())
            own["redis_url"], self._log = SecretStr(url), folder / "worker.log"
            self._notes.append("redis-server is not installed, so this runs on fakeredis and nothing is kept.")
        return settings.model_copy(update=own)

    def _start_worker(self, queues: Sequence[str], jobs: Sequence[Job]) -> None:
        # On a shared queue it also takes other jobs. Cutting one short at exit would pay for it twice.
        settings = self._settings.model_copy(update={"queues": tuple(queues), "drain_seconds": math.inf})
        for job in jobs:  # a job that `run --repo PATH` left behind
            if job.repo and job.repo not in settings.repos and Path(job.repo).is_absolute():
                settings = localrepo.allowing(settings, job.repo)
        self._workers.append(self._stack.enter_context(_embedded().EmbeddedWorker(settings, self._log)))
        self._stack.push(lambda error_type, *_: None if error_type else self._mention_others(queues))
        if not self._workers[1:] and (trouble := _embedded().no_usable_backend(settings, jobs[0].chain)):
            self._notes.append(f"{trouble} {views.FIRST_STEPS}")

    def _mention_others(self, queues: Sequence[str]) -> None:
        with suppress(ShunterError):
            if others := sum(len(self.client.ids(state="running", queue=queue)) for queue in queues):
                output.note(f"Letting {others} other running job(s) finish. Ctrl-C hands them back.", "yellow")

    def _unfinished(self, jobs: Iterable[Job]) -> Iterator[Job]:
        pending = list(jobs)
        seen = {job.id for job in pending}
        for job in pending:
            if not job.ended:
                yield job
                before = set(job.upstream_ids) - seen
                seen |= before
                pending += map(self.client.get, before)

    def _follow(self, job: Job, give_up_at: float | None, quiet: bool, *, named: bool) -> Job:
        shown = views.start_of_round(job)
        while True:
            left = None if give_up_at is None else max(0.0, give_up_at - time.monotonic())
            # Our own worker must be checked on now and then. Without one, a single wait can ride out an outage.
            seconds = min(_CHECK_SECONDS, _CHECK_SECONDS if left is None else left) if self._workers else left
            with suppress(TimeoutError):
                for job in self.client.watch(job.id, seconds):  # noqa: B020
                    if not quiet:
                        views.progress(job, shown, named=named)
                    shown = len(job.history)
                return job
            if give_up_at is not None and time.monotonic() >= give_up_at:
                raise TimeoutError(f"Job {job.id} is still {job.state}")
            for worker in self._workers:
                worker.check()

    def _cancel(self, jobs: Sequence[Job]) -> None:
        output.note("Cancelling…", "yellow")
        with suppress(ShunterError):
            for wait in (False, True):
                for job in reversed(jobs):
                    self.client.cancel(job.id, wait=wait)


@contextmanager
def open_session(settings: Settings | None = None) -> Iterator[Session]:
    """When it closes, nothing that it started is left running."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        yield Session(settings or load_settings(), stack)


def _embedded() -> Any:
    return importlib.import_module("shunter_worker.local")
