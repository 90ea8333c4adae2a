"""What a job produced, for its page."""

import asyncio
from dataclasses import dataclass
from typing import Any

from shunter.http.dashboard.endpoint import PageRequest
from shunter.http.dashboard.results.answers import Answer, answer_of
from shunter.http.dashboard.results.diffs import DiffPage, page_of_files
from shunter.http.dashboard.results.work import Patch, patch_of, patches_by_attempt
from shunter.model.attempt import Attempt
from shunter.model.job import Job


@dataclass(frozen=True)
class Results:
    """The job's work as it stands."""

    warnings: list[str]
    """About its request, and from its result."""
    answer: Answer | None
    checked: Attempt | None
    """The author's latest attempt that is over."""
    review: Attempt | None
    """The latest review of that attempt's work."""
    why_no_patch: str | None
    """Why that attempt's patch was not kept. No earlier one is then shown in its place."""
    patch: Patch | None
    files: DiffPage | None
    """The first page of that patch's files."""
    patches_by_attempt: dict[int, Patch]


async def page_values(request: PageRequest, job: Job) -> dict[str, Any]:
    """What job/results.html and job/attempt_results.html need, besides `job`."""
    return {"results": await asyncio.to_thread(_results_of, job)}


def _results_of(job: Job) -> Results:
    checked = next((attempt for attempt in reversed(job.authors_attempts) if attempt.ended_at), None)
    reviews = [attempt for attempt in job.attempts if attempt.verdict and checked and attempt.number > checked.number]
    withheld = checked.why_no_patch if checked else None
    patch = None if withheld else patch_of(job)
    warnings = job.warnings
    if job.result:
        warnings += job.result.warnings
    return Results(
        warnings=list(dict.fromkeys(warnings)),
        answer=answer_of(job),
        checked=checked,
        review=reviews[-1] if reviews else None,
        why_no_patch=withheld,
        patch=patch,
        files=page_of_files(patch.text, 1) if patch else None,
        patches_by_attempt=patches_by_attempt(job),
    )
