"""The one way in. The command line, the HTTP API and the dashboard all call `Client`."""

from __future__ import annotations

import builtins
import getpass
import socket
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from pydantic import SecretStr

from shunter.client.filters import Filters, Moment, to_labels, to_time
from shunter.client.usage import summed
from shunter.client.watching import JobWatch, countdown
from shunter.errors import InvalidInput, unknown_name
from shunter.model.fleet import BackendStatus, ErrorGroup, LogChunk, Overview, UsageRow, WorkerInfo
from shunter.model.job import Job, Page, State
from shunter.settings.loading import load_settings
from shunter.settings.sections import LOCAL_QUEUE_PREFIX, Settings
from shunter.store import Store
from shunter.submission import batch
from shunter.submission.intake import Intake, check_chain
from shunter.submission.request import JobOptions, JobRequest
from shunter.team import AgentStatus, TeamRun, dispatch, roster
from shunter.text import preview

if TYPE_CHECKING:
    from shunter.tracker import TrackerOutcome, TrackerRequest

_LARGEST_PAGE = 1000
CANCEL_SECONDS = 5
_QUERY_CHARS = range(2, 2001)


class Client:
    """Submits and manages jobs. It connects on first use, and is safe to share between threads.

    Wherever a method takes a job id, the start of one will do.
    """

    def __init__(self, url: str | None = None, *, settings: Settings | None = None) -> None:
        settings = settings or load_settings()
        self.settings = settings.model_copy(update={"redis_url": SecretStr(url)}) if url else settings
        self._lock = threading.Lock()
        self._connected: tuple[Intake, Callable[[], object]] | None = None

    # Submitting

    def submit(self, prompt: str, **options: Unpack[JobOptions]) -> Job:
        """Stores a job. Once this returns, the job will run or fail with a reason."""
        request = JobRequest.parse({"prompt": prompt, **options})
        return self._store.jobs.submit([self._intake.prepare(request)])[0]

    def submit_many(
        self,
        jobs: Iterable[batch.Item],
        *,
        progress: Callable[[int], object] | None = None,
        **defaults: Unpack[JobOptions],
    ) -> builtins.list[Job]:
        """Checks every job (a prompt, or a mapping of `submit`'s arguments) before it stores any."""
        if isinstance(jobs, str | Mapping):
            raise InvalidInput("submit_many takes a list of jobs", hint="Use submit for one.")
        return self._intake.submit_all(batch.prepare_all(self._intake, jobs, defaults), progress)

    def search(self, query: str, **options: Unpack[JobOptions]) -> Job:
        """Submits a web search, by default on gemini. Identical searches in flight share one job."""
        if len(query := query.strip()) not in _QUERY_CHARS:
            raise InvalidInput(f"A search query has 2 to 2,000 characters, not {len(query):,}")
        chain = options.get("chain") or (None if options.get("policy") else ["gemini"])
        request = JobRequest.parse({**options, "prompt": query, "chain": chain})
        return self._store.jobs.submit([self._intake.prepare(request, kind="search", shared=True)])[0]

    def submit_tracker(
        self,
        prd_text: str,
        *,
        source: str = "PRD.md",
        prd_hash: str | None = None,
        context: Mapping[str, Any] | None = None,
        file_tree: str = "",
        **options: Unpack[JobOptions],
    ) -> Job:
        """Submits a PRD. The finished job's `result.data` is a valid tracker; no file is read or written."""
        from shunter.tracker import hash_prd

        request = JobRequest.parse({**options, "prompt": prd_text})
        input = {
            "prd_source": source,
            "prd_hash": prd_hash or hash_prd(prd_text.encode(errors="replace")),
            "project_context": dict(context or {}),
            "file_tree": file_tree,
        }
        return self._store.jobs.submit([self._intake.prepare(request, kind="tracker", input=input)])[0]

    def tracker(
        self,
        /,
        prd: str | Path,
        repo: str | Path = ".",
        *,
        force: bool = False,
        dry_run: bool = False,
        wait_timeout: float | timedelta | None = None,
        **options: Any,
    ) -> TrackerOutcome:
        """Brings `.aprd/tracker.json` in the local folder `repo` up to date with a PRD. Options are `submit`'s."""
        from shunter.tracker import generate

        def run(request: TrackerRequest) -> Job:
            details = {name: getattr(request, name) for name in ("source", "prd_hash", "context", "file_tree")}
            return self.wait(self.submit_tracker(request.text, **details, **options).id, wait_timeout)

        return generate(Path(prd), Path(repo), force=force, dry_run=dry_run, run=run)

    def team(self, line: str, **options: Unpack[JobOptions]) -> TeamRun:
        """Stores the jobs of a line such as `@pm plan -> @builder-1 build`, all or none, and returns at once.

        `team` ("default" if absent) is whose outputs `$name` refers to. The other options apply to every job.
        """
        return dispatch.submit_line(self._intake, line, options)

    # Following

    def get(self, job_id: str) -> Job:
        return self._store.jobs.get(job_id)

    def wait(self, job_id: str, timeout: float | timedelta | None = None) -> Job:
        """Returns the job once it has ended, however it ended. Raises `TimeoutError` otherwise."""
        return deque(self.watch(job_id, timeout), maxlen=1)[0]

    def wait_team(self, run: TeamRun, timeout: float | timedelta | None = None) -> TeamRun:
        """Returns the run once all of its jobs have ended. Raises `TimeoutError` otherwise."""
        left = countdown(timeout)
        return run.updated([self.wait(job.id, left()) for job in run.jobs])

    def agents(self, team: str = "default") -> builtins.list[AgentStatus]:
        """Every agent of the roster, by name, with its status in one team."""
        return roster.statuses(self._intake, team)

    def watch(self, job_id: str, timeout: float | timedelta | None = None) -> Iterator[Job]:
        """Yields the job now, and again whenever its history grows, until it ends. It rides out a Redis restart."""
        vigil = JobWatch(self.get(job_id), self.get, timeout, self.settings.outage_seconds)
        yield vigil.job
        if vigil.job.ended:
            return
        woken = threading.Event()
        with self._store.changes.watching(vigil.job.id, woken.set):
            while True:
                woken.clear()
                if vigil.look():
                    yield vigil.job
                if vigil.job.ended:
                    return
                woken.wait(vigil.pause_seconds())

    def logs(self, job_id: str, *, follow: bool = False, after: str | None = None) -> Iterator[LogChunk]:
        """What the job's agents printed, with secrets redacted. `follow` goes on until the job ends."""
        while True:
            job = self.get(job_id)
            for chunk in self._store.jobs.log(job, after):
                after = chunk.cursor
                yield chunk
            if job.ended or not follow:
                return
            time.sleep(0.25)

    def list(self, *, limit: int = 50, **filters: Unpack[Filters]) -> builtins.list[Job]:
        """The newest jobs that match."""
        return self._store.jobs.get_many(self.ids(limit=limit, **filters))

    def page(self, *, limit: int = 50, cursor: str | None = None, **filters: Unpack[Filters]) -> Page:
        """Like `list`, a page at a time: pass a page's `next_cursor` to get the next."""
        if not 1 <= limit <= _LARGEST_PAGE:
            raise InvalidInput(f"A page holds 1 to {_LARGEST_PAGE} jobs, not {limit}")
        ids, cursor = self._find(limit, cursor, filters)
        return Page(jobs=tuple(self._store.jobs.get_many(ids)), next_cursor=cursor)

    def ids(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> builtins.list[str]:
        """The ids of the jobs that match, newest first, without reading the jobs."""
        if limit is not None and limit < 1:
            raise InvalidInput(f"The limit must be at least 1, not {limit}")
        return self._find(min(limit or 2**31, 2**31), None, filters)[0]

    # Operating

    def cancel(self, job_id: str, *, by: str | None = None, wait: bool = True) -> Job:
        """Cancels a job, and leaves an ended one as it is.

        A running job is `cancelled` only once its agent is gone. `wait` allows a few seconds for that.
        """
        job = self._store.jobs.cancel(self.get(job_id).id, f"Cancelled by {_who(by)}")
        if wait and job.state is State.RUNNING:
            with suppress(TimeoutError):
                return self.wait(job.id, CANCEL_SECONDS)
        return job

    def retry(self, job_id: str, *, chain: str | Sequence[str] | None = None, by: str | None = None) -> Job:
        """Runs a failed or cancelled job again under the same id, and resumes the jobs that it had stopped."""
        job, detail = self.get(job_id), f"by {_who(by)}"
        route = JobRequest.parse({"prompt": "", "chain": chain}).chain or ()
        if route:
            check_chain(route, self._intake.catalogs.get(job.queue, fresh=True))
            detail += f", on {', '.join(route)}"
        orphaned = job.queue.startswith(LOCAL_QUEUE_PREFIX) and all(job.queue not in w.queues for w in self.workers())
        return self._store.jobs.retry(job, detail, route, "default" if orphaned else job.queue)

    def backends(self) -> builtins.list[BackendStatus]:
        return self._store.fleet.backends(self._intake.catalogs.get(fresh=True).backends)

    def pause(self, backend: str, *, by: str | None = None) -> BackendStatus:
        """Stops new attempts on a backend, across the fleet. Running ones go on."""
        self._check_backend(backend)
        self._store.fleet.pause(backend, f"Paused by {_who(by)}")
        return self._store.fleet.backend(backend)

    def resume(self, backend: str) -> BackendStatus:
        """Opens a backend now, whether it was paused or closed."""
        self._check_backend(backend)
        self._store.fleet.resume(backend)
        return self._store.fleet.backend(backend)

    def errors(self, *, since: Moment = timedelta(days=1)) -> builtins.list[ErrorGroup]:
        """Failures by category and backend, commonest first. `since` is rounded down to the hour."""
        return self._store.fleet.errors(to_time(since) or datetime.now(UTC))

    def usage(self, *, since: Moment = timedelta(days=7), by: Sequence[str] = ("backend",)) -> builtins.list[UsageRow]:
        """Tokens and cost, summed by any of `backend`, `day` and `tag`. `since` is rounded down to the UTC day."""
        return summed(self._store.fleet.usage(to_time(since) or datetime.now(UTC)), by)

    def workers(self) -> builtins.list[WorkerInfo]:
        return self._store.fleet.workers()[0]

    def overview(self) -> Overview:
        """Jobs by state, queue depths, and the counters behind the metrics."""
        return self._store.fleet.overview()

    # Connection

    def close(self) -> None:
        with self._lock:
            connected, self._connected = self._connected, None
        if connected:
            connected[1]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _intake(self) -> Intake:
        with self._lock:
            if not self._connected:
                store = Store(self.settings)
                self._connected = Intake(self.settings, store), weakref.finalize(self, store.close)
            return self._connected[0]

    @property
    def _store(self) -> Store:
        return self._intake.store

    def _find(self, limit: int, cursor: str | None, filters: Filters) -> tuple[builtins.list[str], str | None]:
        before, since = to_time(filters.get("before")), to_time(filters.get("since"))
        return self._store.jobs.find(to_labels(filters), limit, before=before, since=since, cursor=cursor)

    def _check_backend(self, backend: str) -> None:
        if backend not in (known := [status.name for status in self.backends()]):
            raise unknown_name("backend", backend, known)


def _who(by: str | None) -> str:
    if by:
        return preview(by, 100)
    with suppress(KeyError, OSError):  # a container's user may have no name
        return f"{getpass.getuser()}@{socket.gethostname()}"
    return socket.gethostname()
