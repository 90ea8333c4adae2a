"""The patches that a job and its attempts kept."""

import re
from dataclasses import dataclass

from shunter.model.attempt import Attempt
from shunter.model.failures import Category
from shunter.model.job import Job

# How a worker ends a failure's message when it keeps no patch.
_WHY_NO_PATCH = re.compile(r"(?:The patch is withheld, |No patch was kept\. ).*", re.DOTALL)


@dataclass(frozen=True)
class Patch:
    """One of a job's patches."""

    text: str
    title: str = "Patch"
    attempt_number: int | None = None
    """Of the attempt that kept it. None for the result's."""

    @property
    def name(self) -> str:
        """Its name as a download, without `.patch`."""
        if self.attempt_number:
            return f"attempt-{self.attempt_number}"
        return "changes"


def patches_by_attempt(job: Job) -> dict[int, Patch]:
    """What its attempts kept, oldest first."""
    return {each.number: Patch(each.patch, _title(each), each.number) for each in job.attempts if each.patch}


def patch_of(job: Job) -> Patch | None:
    """The result's patch, or if there is no result, the latest that an attempt kept."""
    if job.result is None:
        return next(reversed(patches_by_attempt(job).values()), None)
    return Patch(job.result.patch) if job.result.patch else None


def why_no_patch(attempt: Attempt) -> str | None:
    """Why nobody may have what the attempt changed, if that is so."""
    if attempt.error is None or attempt.patch:
        return None
    found = _WHY_NO_PATCH.search(attempt.error.message)
    return found[0] if found else None


def _title(attempt: Attempt) -> str:
    if attempt.role == "reviewer":
        return f"Patch that attempt {attempt.number} reviewed"
    if attempt.error is None:
        return f"Patch that attempt {attempt.number} put to review"
    if attempt.error.category is Category.VERIFY_FAILED:
        return f"Rejected patch of attempt {attempt.number}"
    return f"Patch of failed attempt {attempt.number}"
