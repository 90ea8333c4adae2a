"""`Client`'s methods that make jobs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from shunter.client.reading import ReadingMethods
from shunter.client.watching import countdown
from shunter.errors import InvalidInput
from shunter.model.job import Job
from shunter.store.new_jobs import NewJob
from shunter.submission import batch
from shunter.submission.follow_up import prepare_follow_up
from shunter.submission.grouping import as_batch
from shunter.submission.request import JobOptions, JobRequest
from shunter.submission.tracker_input import tracker_input
from shunter.team import AgentStatus, TeamRun, dispatch, roster

if TYPE_CHECKING:  # the tracker is imported on use, because most callers never need its models
    from shunter.tracker import TrackerOutcome, TrackerRequest

_SHORTEST_QUERY = 2
_LONGEST_QUERY = 2000


class SubmittingMethods(ReadingMethods):
    """Each checks a request in full before it stores anything."""

    def submit(self, prompt: str, **options: Unpack[JobOptions]) -> Job:
        """Stores a job. Once this returns, the job will run or fail with a reason."""
        request = JobRequest.parse({"prompt": prompt, **options})
        return self._store_one(self._intake.prepare(request))

    def submit_many(
        self,
        jobs: Iterable[batch.Item],
        *,
        progress: Callable[[int], object] | None = None,
        batch_name: str | None = None,
        **defaults: Unpack[JobOptions],
    ) -> list[Job]:
        """Checks every job (a prompt, or a mapping of `submit`'s arguments) before it stores any.

        Jobs are stored in chunks, and `progress` is called with the size of each. They form one batch, which each
        job's `batch` names. `batch_name` is what lists of batches call it.
        """
        if isinstance(jobs, str | Mapping):
            raise InvalidInput("submit_many takes a list of jobs", hint="Use submit for one.")
        prepared = batch.prepare_all(self._intake, jobs, defaults)
        return self._intake.submit_all(as_batch(self._store, prepared, "jobs", batch_name), progress)

    def follow_up(self, job_id: str, prompt: str, **options: Unpack[JobOptions]) -> Job:
        """Stores a job that continues an ended one's conversation and files, and inherits the options not given here.

        If that job's backend is closed or its session is gone, the new job starts from its files and a note.
        """
        return self._store_one(prepare_follow_up(self._intake, self.get(job_id), prompt, options))

    def search(self, query: str, **options: Unpack[JobOptions]) -> Job:
        """Submits a web search, by default on gemini. Identical searches in flight share one job."""
        query = query.strip()
        if not _SHORTEST_QUERY <= len(query) <= _LONGEST_QUERY:
            allowed = f"{_SHORTEST_QUERY} to {_LONGEST_QUERY:,}"
            raise InvalidInput(f"A search query has {allowed} characters, not {len(query):,}")
        chain = options.get("chain") or None  # an empty chain, too, means the kind's default
        request = JobRequest.parse({**options, "prompt": query, "chain": chain})
        return self._store_one(self._intake.prepare(request, kind="search"))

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
        """Submits a PRD. The finished job's `result.data` is a valid tracker; no file is read or written.

        `source` and `prd_hash` are the PRD's name and hash, which the tracker records. `context` and `file_tree`
        describe the project to the agent.
        """
        from shunter.tracker import hash_prd

        request = JobRequest.parse({**options, "prompt": prd_text})
        if not prd_hash:
            prd_hash = hash_prd(prd_text.encode(errors="replace"))
        job_input = tracker_input(source, prd_hash, context, file_tree)
        return self._store_one(self._intake.prepare(request, kind="tracker", input=job_input))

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
        """Brings `.aprd/tracker.json` in the local folder `repo` up to date with a PRD. Options are `submit`'s.

        `force` generates it even if the PRD is unchanged, and `dry_run` calls no agent and writes nothing.
        `wait_timeout` bounds the wait for the job, as in `wait`.
        """
        from shunter.tracker import generate

        def run_job(request: TrackerRequest) -> Job:
            job = self.submit_tracker(
                request.text,
                source=request.source,
                prd_hash=request.prd_hash,
                context=request.context,
                file_tree=request.file_tree,
                **options,
            )
            return self.wait(job.id, wait_timeout)

        return generate(Path(prd), Path(repo), force=force, dry_run=dry_run, run=run_job)

    def team(self, line: str, **options: Unpack[JobOptions]) -> TeamRun:
        """Stores the jobs of a line such as `@pm plan -> @builder-1 build`, all or none, and returns at once.

        `team` ("default" if absent) is whose outputs `$name` refers to. The other options apply to every job.
        """
        return dispatch.submit_line(self._intake, line, options)

    def wait_team(self, run: TeamRun, timeout: float | timedelta | None = None) -> TeamRun:
        """Returns the run once all of its jobs have ended. Raises `TimeoutError` otherwise."""
        seconds_left = countdown(timeout)
        return run.updated([self.wait(job.id, seconds_left()) for job in run.jobs])

    def agents(self, team: str = "default") -> list[AgentStatus]:
        """Every agent of the roster, by name, with its status in one team."""
        return roster.statuses(self._intake, team)

    def _store_one(self, job: NewJob) -> Job:
        [stored] = self._store.jobs.submit([job])
        return stored
