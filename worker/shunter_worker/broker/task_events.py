"""What a row in Flower says. A row is one job's stay on one backend, and holds nothing that a user or an agent wrote.

Celery would report every message, so a stale one would pass for a success and a duplicate would overwrite a running
row. Its task events are therefore off, and a worker sends these in their place, only for an attempt that it claimed.
"""

from dataclasses import dataclass
from typing import Any, Literal

from shunter.model.attempt import Attempt
from shunter.model.failures import Category
from shunter.model.job import Job, State


@dataclass(frozen=True)
class RowEnding:
    """How an attempt leaves its row."""

    event: Literal["succeeded", "retried", "failed", "revoked"]
    """One of Celery's task events."""
    text: str
    """What the row shows as its result or its exception."""

    @property
    def fields(self) -> dict[str, Any]:
        """The event's own fields, as Celery names them."""
        if self.event == "succeeded":
            return {"result": self.text}
        if self.event == "revoked":
            return {"exception": self.text, "terminated": True}
        return {"exception": self.text}


def job_id_of(task_id: str) -> str:
    """A task's id is JOBID-TICKET."""
    return task_id.rpartition("-")[0]


def identity(job: Job, retries: int) -> dict[str, Any]:
    """Sent with every event, so that a Flower that missed the first still has a whole row."""
    attempt = job.attempts[-1]
    return {
        "name": f"shunter.{job.kind}",
        "args": f"job {job.id}",
        "kwargs": f"backend={attempt.backend}, attempt={attempt.number}",
        "retries": retries,
        "attempt": attempt.number,
    }


def ending(job_id: str, attempt: Attempt, state: State, *, retrying: bool, then: str) -> RowEnding:
    """`state` is the job's after the attempt, and `then` is what follows if the job goes on."""
    where = f"on {attempt.backend} (job {job_id}, attempt {attempt.number})"
    if attempt.error is None:
        return RowEnding("succeeded", f"succeeded {where}")
    category = attempt.error.category
    if state.ended:
        then = f"job {state}"
    text = f"{category} {where}: {then}"
    if state is State.CANCELLED or category is Category.CANCELLED:
        return RowEnding("revoked", text)
    if retrying:
        return RowEnding("retried", text)
    return RowEnding("failed", text)


def ending_in_record(job: Job, number: int) -> RowEnding | None:
    """What the job's record says about a row that last heard of attempt `number`. None while that attempt runs."""
    if not 0 < number <= len(job.attempts):
        return None
    attempt = job.attempts[number - 1]
    if attempt.ended_at is None:
        return None
    if number < len(job.attempts):
        return ending(job.id, attempt, State.RUNNING, retrying=False, then=f"attempt {number + 1} followed")
    backing_off = job.waiting is not None and job.waiting.reason == "backoff"
    return ending(job.id, attempt, job.state, retrying=backing_off, then=f"the job is {job.state}")
