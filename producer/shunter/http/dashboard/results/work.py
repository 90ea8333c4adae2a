"""The patches that a job and its attempts kept."""

from dataclasses import dataclass

from shunter.model.attempt import Attempt
from shunter.model.failures import Category
from shunter.model.job import Job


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


def _title(attempt: Attempt) -> str:
    if attempt.role == "reviewer":
        return f"Patch that attempt {attempt.number} reviewed"
    if attempt.error is None:
        return f"Patch that attempt {attempt.number} put to review"
    if attempt.error.category is Category.VERIFY_FAILED:
        return f"Rejected patch of attempt {attempt.number}"
    return f"Patch of failed attempt {attempt.number}"
