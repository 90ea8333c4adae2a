"""The jobs that wait for an operator, each with what it asks for."""

from collections import OrderedDict
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from fastapi import Response

from shunter.client.aio import AsyncClient
from shunter.errors import JobNotFound
from shunter.http.dashboard.endpoint import PageRequest
from shunter.model.graph import Spent
from shunter.model.job import Job
from shunter.model.summary import JobSummary

_JOBS_PER_PAGE = 20
_MOST_KEPT = 10 * _JOBS_PER_PAGE
_SHOWN_CHARS = 1500
_FILES_NAMED = 12


@dataclass(frozen=True)
class Proposal:
    """What an operator needs of a waiting job beyond its summary. The job's own page has the rest."""

    since: datetime
    """When it began to wait."""
    prompt: str
    answer: str
    """The start of each."""
    access: str
    ref: str | None
    publish: str | None
    max_cost_usd: float | None
    """These four are as on `Job`."""
    files: tuple[str, ...]
    """The first few that it changed."""
    file_count: int
    evidence: tuple[str, ...]
    """What has checked its work, in words."""
    warnings: tuple[str, ...]
    spent: Spent

    @classmethod
    def of(cls, job: Job) -> Self:
        """It holds none of the job's bulk."""
        changed = job.result.changed_files if job.result else ()
        return cls(
            since=job.history[-1].at,
            prompt=_start_of(job.prompt),
            answer=_start_of(job.result.text) if job.result else "",
            access=job.access,
            ref=job.ref,
            publish=job.publish,
            max_cost_usd=job.max_cost_usd,
            files=changed[:_FILES_NAMED],
            file_count=len(changed),
            evidence=_evidence(job),
            warnings=job.result.warnings if job.result else job.warnings,
            spent=Spent.by(job.attempts),
        )


def _start_of(text: str) -> str:
    if len(text) <= _SHOWN_CHARS:
        return text
    return f"{text[:_SHOWN_CHARS]}… ({len(text) - _SHOWN_CHARS:,} more characters are on the job's page)"


def _evidence(job: Job) -> tuple[str, ...]:
    words = []
    for attempt in job.authors_attempts[-1:]:
        if any(check.name == "verify" and check.passed for check in attempt.checks):
            words.append("verify passed")
    words += [verdict.headline for verdict in job.verdicts[-1:]]
    return tuple(words)


class Proposals:
    """Those that were last shown, so that a refresh reads no prompt or patch again. Used only from the event loop."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, int], Proposal] = OrderedDict()

    async def read(self, client: AsyncClient, job: JobSummary) -> Proposal | None:
        """`job` must come from `client`, so what is kept reaches no other tenant. None if it has just been removed."""
        version = (job.id, job.history_length)
        proposal = self._kept.pop(version, None)
        if proposal is None:
            try:
                proposal = Proposal.of(await client.get(job.id))
            except JobNotFound:
                return None
        self._kept[version] = proposal
        if len(self._kept) > _MOST_KEPT:
            self._kept.popitem(last=False)
        return proposal


async def page(request: PageRequest) -> Response:
    """The newest first."""
    client = request.client
    proposals: Proposals = request.http.app.state.proposals
    count = await client.count(waiting="approval")
    found = await client.summary_page(limit=_JOBS_PER_PAGE, cursor=request.fields.get("cursor"), waiting="approval")
    waiting = [(job, await proposals.read(client, job)) for job in found.jobs]
    return await request.render("approvals.html", count=count.jobs, waiting=waiting, next_cursor=found.next_cursor)
