"""What `Client.team` and `Client.agents` return."""

from collections.abc import Iterable
from typing import Literal, Self

from shunter.model.job import Job, State
from shunter.model.record import Record


class TeamRun(Record):
    """The jobs of one line, as they were when it was read. `Client.wait_team` gives the ended run."""

    stages: tuple[tuple[Job, ...], ...]
    """The jobs of each stage, which run side by side once the stage before has ended."""
    team: str = "default"
    """The team that the jobs' outputs belong to."""
    background: bool = False
    """The line ended in `&`."""

    @property
    def jobs(self) -> tuple[Job, ...]:
        """Every job, in the order written."""
        return tuple(job for stage in self.stages for job in stage)

    @property
    def batch(self) -> str | None:
        """The id of the batch that its jobs form."""
        return self.jobs[0].batch

    @property
    def ended(self) -> bool:
        """Every job has ended, however it ended."""
        return all(job.ended for job in self.jobs)

    @property
    def succeeded(self) -> bool:
        """One failed job fails the line, even if the stages after it went on."""
        return all(job.state is State.SUCCEEDED for job in self.jobs)

    @property
    def output(self) -> str:
        """A lone job's answer; or every job's, labelled, with a note in place of each that is missing."""
        jobs = self.jobs
        if len(jobs) == 1:
            result = jobs[0].result
            return result.text if result else ""
        return "\n\n".join(f"=== @{job.agent} ===\n{_answer(job)}" for job in jobs)

    def updated(self, jobs: Iterable[Job]) -> Self:
        """The same run, with these newer copies of its jobs."""
        newer = {job.id: job for job in jobs}
        stages = tuple(tuple(newer.get(job.id, job) for job in stage) for stage in self.stages)
        return self.model_copy(update={"stages": stages})


class AgentStatus(Record):
    """What one agent of the roster is doing in one team."""

    name: str
    """What follows `@` in a line."""
    aliases: tuple[str, ...] = ()
    """Other names that it answers to."""
    status: Literal["idle", "running", "completed", "failed"] = "idle"
    """`running` while any of its jobs is unfinished; otherwise how its latest job ended."""
    job_id: str | None = None
    """The job that gives it this status; null while it is idle."""
    task: str | None = None
    """The start of that job's prompt."""
    detail: str | None = None
    """Why that job has not started, or why it failed."""


def _answer(job: Job) -> str:
    if job.result:
        return job.result.text.rstrip("\n")
    if job.error:
        return f"[{job.state}: {job.error.message}]"
    return f"[{job.state}]"
