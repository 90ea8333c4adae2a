"""`Client`'s methods that dismiss failures which nobody will retry."""

from collections.abc import Iterable
from datetime import datetime
from typing import Unpack

from shunter.client import bulk
from shunter.client.base import caller_name
from shunter.client.bulk import BulkOutcome, Progress
from shunter.client.filters import Filters
from shunter.client.fleet import FleetMethods
from shunter.errors import Conflict
from shunter.model.job import State
from shunter.model.summary import JobSummary
from shunter.store import triage


class AcknowledgingMethods(FleetMethods):
    """An acknowledged job stays failed, and leaves the findings until it fails again."""

    def acknowledge(self, job_id: str, *, by: str | None = None) -> JobSummary:
        """Notes who has seen the job's failure; the first name stays. Raises `Conflict` unless the job is failed."""
        whole_id = self.summary(job_id).id
        triage.acknowledge(self._store.database, whole_id, caller_name(by), None)
        return self.summary(whole_id)

    def acknowledge_many(
        self,
        ids: Iterable[str] | None = None,
        *,
        by: str | None = None,
        as_of: datetime | None = None,
        progress: Progress | None = None,
        **filters: Unpack[Filters],
    ) -> BulkOutcome:
        """Acknowledges the jobs in `ids`, or else those that `acknowledgeable_ids` gives for the filters.

        With neither, that is every failed job. `as_of` and `progress` are as for `retry_many`.
        """
        chosen = self.acknowledgeable_ids(**filters) if ids is None else bulk.given_ids(ids, filters)
        counted_at = as_of or self.now()

        def acknowledge(job_id: str) -> JobSummary:
            whole_id = self.summary(job_id).id
            earlier_by = triage.acknowledge(self._store.database, whole_id, caller_name(by), counted_at)
            if earlier_by:
                raise Conflict(f"Job {whole_id} was already acknowledged by {earlier_by}")
            return self.summary(whole_id)

        return bulk.act_on_each(chosen, acknowledge, done="acknowledged", progress=progress)

    def acknowledgeable_ids(self, **filters: Unpack[Filters]) -> list[str]:
        """The failed jobs that match and are not yet acknowledged, newest first. Changes nothing."""
        bulk.check_none_is_empty(filters)
        if filters.get("acknowledged"):
            return []
        wanted: Filters = {**filters, "acknowledged": False}
        return bulk.choose(self, wanted, allowed_states=[State.FAILED], default_states=[State.FAILED])
