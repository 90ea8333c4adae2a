"""The webhooks that are owed. A job's ending and its place in this outbox are written in one step."""

from dataclasses import dataclass

from shunter.model.job import Delivery, Job
from shunter.store.database import Database
from shunter.store.records import to_fields, to_job


@dataclass(frozen=True)
class DueWebhook:
    """One try at telling a receiver about one ending of a job."""

    job: Job
    delivery: Delivery
    ending: str

    @property
    def id(self) -> str:
        """The same on every try, and new when a retried job ends again."""
        return f"msg_{self.job.id}_{self.ending}"


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def due_origins(self) -> list[str]:
        return list(self._database.run("webhook_receivers"))

    def claim(self, origin: str, lease_seconds: float) -> DueWebhook | None:
        if not (record := self._database.run("webhook_claim", origin, lease_seconds)):
            return None
        fields = to_fields(record)
        job = to_job(fields)
        assert job.webhook
        return DueWebhook(job, job.webhook, fields["webhook_event"])

    def settle(self, notice: DueWebhook, error: str | None, again_in_seconds: float | None) -> bool:
        """Returns false if the outcome no longer matters. An error with no next try is final."""
        again = "" if again_in_seconds is None else again_in_seconds
        try_number = notice.delivery.attempts
        return bool(self._database.run("webhook_settle", notice.job.id, notice.ending, try_number, error or "", again))
