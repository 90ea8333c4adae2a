"""What the pages of jobs last showed, so that a page which refreshes itself reads only what is new."""

from collections import OrderedDict
from dataclasses import dataclass

from fastapi import Request

from shunter.client.aio import AsyncClient
from shunter.model.fleet import LogChunk
from shunter.model.job import Job, State
from shunter.model.summary import JobSummary

_MOST_JOBS = 8
_LOG_END_CHARS = 120_000  # more than a page shows, so that the page can tell that there is more


@dataclass(frozen=True)
class ShownJob:
    """A job and the end of its log."""

    summary: JobSummary
    """Read just before the job. While it stays the same, so does the job."""
    job: Job
    log_end: list[LogChunk]


class RecentJobs:
    """Used only from the server's event loop."""

    def __init__(self) -> None:
        self._by_id: OrderedDict[str, ShownJob] = OrderedDict()

    async def read(self, client: AsyncClient, job_id: str) -> ShownJob:
        """The job as it is now. It is always looked up through `client`, so what is kept reaches no other tenant."""
        summary = await client.summary(job_id)
        before = self._by_id.pop(summary.id, None)
        if before and before.summary == summary and summary.ended:
            shown = before
        else:
            log_end = await self._log_end(client, summary.id, before.log_end if before else [])
            shown = ShownJob(summary, await client.get(summary.id), log_end)
        awaits_webhook = summary.webhook is not None and summary.webhook.state == "pending"
        if summary.state is not State.SUCCEEDED or awaits_webhook:  # any other page no longer refreshes
            self._by_id[summary.id] = shown
        if len(self._by_id) > _MOST_JOBS:
            self._by_id.popitem(last=False)
        return shown

    async def _log_end(self, client: AsyncClient, job_id: str, known: list[LogChunk]) -> list[LogChunk]:
        after = known[-1].cursor if known else None
        chunks = known + [chunk async for chunk in client.logs(job_id, after=after)]
        first = len(chunks)
        chars = 0
        while first > 0 and chars < _LOG_END_CHARS:
            first -= 1
            chars += len(chunks[first].text)
        return chunks[first:]


def recent_jobs(request: Request) -> RecentJobs:
    """The server's one `RecentJobs`."""
    recent: RecentJobs = request.app.state.recent_jobs
    return recent
