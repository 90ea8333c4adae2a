"""A job without its bulk, for lists."""

from datetime import datetime
from typing import Annotated

from shunter.model.failures import Failure
from shunter.model.job import Delivery, State, Waiting
from shunter.model.kinds import KindName
from shunter.model.publication import Publication
from shunter.model.record import Record
from shunter.model.tolerance import OrUnknown


class JobSummary(Record):
    """What a list shows of a job. It is small, and never needs the archive.

    A field with no description means what it does on `Job`.
    """

    id: str
    kind: Annotated[KindName, OrUnknown] = "prompt"
    agent: str | None = None
    team: str | None = None
    tenant: str | None = None
    batch: str | None = None
    schedule: str | None = None
    prompt_preview: str
    """The start of the prompt, on one line."""
    state: Annotated[State, OrUnknown]
    waiting: Waiting | None = None
    cancel_requested: bool = False
    error: Failure | None = None
    acknowledged_by: str | None = None
    acknowledged_at: datetime | None = None
    attempt_count: int = 0
    """How many attempts have started."""
    backend: str | None = None
    """The backend of the latest attempt."""
    history_length: int = 0
    """How many lines its history has. It grows whenever something happens to the job."""
    webhook: Delivery | None = None
    publication: Publication | None = None
    archived: bool = False
    """Its prompt, its result or a patch is in the archive, so reading the whole job needs the archive."""

    created_at: datetime
    ended_at: datetime | None = None
    deadline_at: datetime

    chain: tuple[str, ...]
    queue: str = "default"
    priority: int = 5
    tags: tuple[str, ...] = ()
    idempotency_key: str | None = None
    repo: str | None = None
    features: tuple[str, ...] = ()

    @property
    def ended(self) -> bool:
        """Whether it is over, however it went."""
        if self.state.known:
            return self.state.ended
        return self.ended_at is not None


class SummaryPage(Record):
    """One page of a list of summaries."""

    jobs: tuple[JobSummary, ...]
    """Newest first."""
    next_cursor: str | None = None
    """Pass it as `cursor` to get the next page; null on the last."""
    cut_short: bool = False
    """A search for text reached its limit before the page was full. `next_cursor` goes on from there."""
