"""What becomes of a job's patch outside Shunter, and the steps that may wait for an operator."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict

from shunter.model.tolerance import OrUnknown

PublishAs = Literal["branch", "pr"]
"""A branch alone, or a branch with a pull request."""
ApprovalStep = Literal["start", "publish"]
"""What waits for an operator: the job's first attempt, or the publication of its patch."""


class Publication(BaseModel):
    """The branch and the pull request of a job whose work is done."""

    model_config = ConfigDict(frozen=True, extra="allow")  # keeps the fields that a later release added

    state: Annotated[Literal["pending", "published", "empty", "failed", "cancelled"], OrUnknown] = "pending"
    """`pending` until the job ends. `empty` means that it changed nothing, so nothing was pushed or opened."""
    branch: str | None = None
    """The job's own branch, or for a follow-up that of the job before it. Null if it changed nothing and has none."""
    base: str | None = None
    """The branch that the work is meant for. Until the first try it is the ref that was asked for, if any."""
    commit: str | None = None
    """The job's commit, once it is on the branch."""
    url: str | None = None
    """The pull request's web page."""
    number: int | None = None
    """The pull request's number."""
    detail: str = ""
    """For people: why the latest try failed, or what is unusual about the outcome."""
    attempts: int = 0
    """How many times publishing has been tried since the work was done, or since an operator's retry."""
    next_attempt_at: datetime | None = None
    """When a failed try is repeated."""


def own_branch(job_id: str) -> str:
    """The branch of a job that follows up no other."""
    return f"shunter/{job_id}"


def why_not_allowed(repo: str, publish: str | None, allowed: Sequence[str]) -> str | None:
    """Why a repository that allows these ways to publish does not allow this one, if it does not."""
    if publish in allowed:
        return None
    if not allowed:
        return f"Repository {repo} does not allow publishing: its settings lack allow_publish = true"
    if publish == "pr":
        return f"Repository {repo} has no forge in its settings, so it allows a branch but no pull request"
    return f"Repository {repo} cannot publish as {publish}"
