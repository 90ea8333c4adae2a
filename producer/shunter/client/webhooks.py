"""`Client`'s methods that send webhooks again."""

from collections.abc import Iterable
from typing import Unpack

from shunter.client import bulk
from shunter.client.base import caller_name
from shunter.client.bulk import BulkOutcome, Progress
from shunter.client.filters import Filters
from shunter.client.fleet import FleetMethods
from shunter.model.summary import JobSummary
from shunter.store import webhooks


class WebhookMethods(FleetMethods):
    """A worker makes the delivery, with a new round of tries and the same `webhook-id`. No job runs again."""

    def resend_webhook(self, job_id: str, *, by: str | None = None) -> JobSummary:
        """Sends a job's webhook again. Raises `Conflict` unless it was given up on."""
        full_id = self.summary(job_id).id
        webhooks.resend(self._store.database, full_id, f"by {caller_name(by)}")
        return self.summary(full_id)

    def resend_webhooks(
        self,
        ids: Iterable[str] | None = None,
        *,
        by: str | None = None,
        progress: Progress | None = None,
        **filters: Unpack[Filters],
    ) -> BulkOutcome:
        """Sends the webhooks of the jobs in `ids` again, or else of those that `resendable_ids` gives for the filters.

        With neither, that is every webhook that was given up on. `progress` is called with 1 after each job.
        """
        chosen = self.resendable_ids(**filters) if ids is None else bulk.given_ids(ids, filters)

        def resend(job_id: str) -> JobSummary:
            return self.resend_webhook(job_id, by=by)

        return bulk.act_on_each(chosen, resend, done="sent again", progress=progress)

    def resendable_ids(self, **filters: Unpack[Filters]) -> list[str]:
        """The matching jobs whose webhook was given up on, oldest first. Changes nothing."""
        bulk.check_backend_filter(self, filters.get("backend"))
        bulk.check_none_is_empty(filters)
        given_up: Filters = {**filters, "webhook": filters.get("webhook") or "failed"}
        ids = self.ids(**given_up)
        ids.reverse()
        return ids
