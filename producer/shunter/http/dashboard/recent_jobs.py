"""What the pages of jobs last showed, so that a page which refreshes itself reads only what is new."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field

from fastapi import Request

from shunter.client.aio import AsyncClient
from shunter.errors import ArchiveDamaged, ArchiveUnavailable, ShunterError
from shunter.model.attempt import Attempt
from shunter.model.given_prompt import GivenPrompt, latest_given_the_task
from shunter.model.job import Job, State
from shunter.model.step_runs import StepRun
from shunter.model.summary import JobSummary

_MOST_JOBS = 16
# How many steps are shown of each of a job's attempts, from the latest back. Those before have only a link.
_STEPS_SHOWN = (150, 150, 30, 30, 30, 30)


@dataclass
class ShownJob:
    """A job, and what its page shows of its parts. It no longer changes once `RecentJobs` has returned it."""

    summary: JobSummary
    """Read just before the job. While it stays the same, so does a job that is not running."""
    job: Job
    steps: dict[int, StepRun] = field(default_factory=dict)
    """The last steps of its latest attempts, by their numbers."""
    given_prompt: GivenPrompt | None = None
    """What its agent was told, if that was more than the job's prompt."""
    archive_fault: ShunterError | None = None
    """Why some of those are missing."""

    def has_ended(self, attempt: Attempt) -> bool:
        """Whether that attempt, of a later reading of the job, was over already in this one."""
        attempts = self.job.attempts
        return attempt.number <= len(attempts) and attempts[attempt.number - 1].ended_at is not None


class RecentJobs:
    """Used only from the server's event loop."""

    def __init__(self) -> None:
        self._by_id: OrderedDict[str, ShownJob] = OrderedDict()

    async def read(self, client: AsyncClient, job_id: str) -> ShownJob:
        """The job as it is now. It is always looked up through `client`, so what is kept reaches no other tenant."""
        summary = await client.summary(job_id)
        before = self._by_id.get(summary.id)
        if before and before.summary == summary and summary.state is not State.RUNNING:
            shown = ShownJob(summary, before.job)
        else:
            shown = ShownJob(summary, await client.get(summary.id))
        try:
            await _read_steps(client, shown, before)
            shown.given_prompt = await _given_prompt(client, shown.job, before)
        except (ArchiveUnavailable, ArchiveDamaged) as fault:
            shown.archive_fault = fault
        self._by_id[summary.id] = shown
        self._by_id.move_to_end(summary.id)
        if len(self._by_id) > _MOST_JOBS:
            self._by_id.popitem(last=False)
        return shown


async def _read_steps(client: AsyncClient, shown: ShownJob, before: ShownJob | None) -> None:
    """The latest attempt goes first, since it may be in Redis while the others are in an archive that is down."""
    known: Mapping[int, StepRun] = before.steps if before else {}
    for attempt, limit in zip(reversed(shown.job.attempts), _STEPS_SHOWN, strict=False):
        run = known.get(attempt.number)
        if run is None:
            run = await client._steps_up_to(shown.job.id, attempt.number, None, limit)
        elif not (before and before.has_ended(attempt)):
            run = await _caught_up(client, shown.job, attempt, run, limit)
        shown.steps[attempt.number] = run.last(limit)


async def _caught_up(client: AsyncClient, job: Job, attempt: Attempt, known: StepRun, limit: int) -> StepRun:
    settled = known.settled()
    new = await client.step_page(job.id, after=settled.cursor or f"{attempt.number}:0", limit=2 * limit)
    if len(new) >= limit:  # a full page may have lost half, as starts of calls; it is quicker to begin anew
        return await client._steps_up_to(job.id, attempt.number, None, limit)
    return settled.followed_by(step for step in new if step.attempt == attempt.number)


async def _given_prompt(client: AsyncClient, job: Job, before: ShownJob | None) -> GivenPrompt | None:
    attempt = latest_given_the_task(job.attempts)
    if attempt is None or not attempt.prompt_extended:
        return None
    if before and before.given_prompt and before.given_prompt.attempt == attempt.number:
        # It is read once more at the attempt's end, since one whose resume is refused is told something else.
        has_just_ended = attempt.ended_at is not None and not before.has_ended(attempt)
        if not has_just_ended:
            return before.given_prompt
    return await client.given_prompt(job.id, attempt.number)


def recent_jobs(request: Request) -> RecentJobs:
    """The server's one `RecentJobs`."""
    recent: RecentJobs = request.app.state.recent_jobs
    return recent
