"""The webhooks that are owed. A job's ending and its place in this outbox are written in one step."""

from dataclasses import dataclass

from shunter.model.job import Delivery, Job
from shunter.store.database import Database
from shunter.store.records import Fields, to_fields, to_job


@dataclass(frozen=True)
class DueWebhook:
    """One try at telling a receiver about one ending of a job."""

    job: Job
    """The job, with stand-ins for whatever of it is archived."""
    record: Fields
    """Its hash, from which `Jobs.whole` makes what the receiver is told."""
    delivery: Delivery
    """Its `attempts` counts this try."""
    ending: str
    """Tells this ending of the job from those before an operator's retry."""

    @property
    def id(self) -> str:
        """The same on every try, and new when a retried job ends again."""
        return f"msg_{self.job.id}_{self.ending}"


class Outbox:
    """Any worker may deliver any webhook; a lease keeps two from trying the same one at once."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def due_origins(self) -> list[str]:
        """The receivers, such as `https://ci.example.com`, that have a webhook due."""
        return list(self._database.run("webhook_receivers"))

    def claim(self, origin: str, lease_seconds: float) -> DueWebhook | None:
        """Takes a receiver's most overdue webhook. Unless it is settled in time, it falls due again."""
        record = self._database.run("webhook_claim", origin, lease_seconds)
        if not record:
            return None
        fields = to_fields(record)
        job = to_job(fields)
        assert job.webhook  # only a job that has one is ever in the outbox
        return DueWebhook(job, fields, job.webhook, fields["webhook_event"])

    def settle(self, webhook: DueWebhook, error: str | None, again_in_seconds: float | None) -> bool:
        """Records how a try went, and returns false if that no longer matters. An error with no next try is final."""
        again = "" if again_in_seconds is None else again_in_seconds
        try_number = webhook.delivery.attempts
        recorded = self._database.run("webhook_settle", webhook.job.id, webhook.ending, try_number, error or "", again)
        return bool(recorded)
