"""Sending a webhook again. Workers deliver them through `worker_side/outbox.py`."""

from shunter.errors import Conflict, JobNotFound
from shunter.store.database import Database


def resend(database: Database, job_id: str, detail: str) -> None:
    """Owes a job's webhook again, if it was given up on. `detail` is for the job's history."""
    status = database.run("webhook_resend", job_id, detail)
    if status == "missing":
        raise JobNotFound(f"No job with id '{job_id}'")
    if status == "none":
        raise Conflict(f"Job {job_id} has no webhook")
    if status != "ok":
        raise Conflict(f"Only a webhook that was given up on can be sent again, and that of job {job_id} is {status}")
