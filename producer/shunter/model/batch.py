"""Jobs that were submitted together."""

from datetime import datetime

from shunter.model.attempt import Usage
from shunter.model.record import Record


class BatchSummary(Record):
    """How a batch stood when it was read."""

    id: str
    """Hexadecimal. Wherever a batch's id is asked for, the start of one will do."""
    kind: str
    """What made it: `jobs` for `submit_many` or a job file, `team` for a team line, `schedule` or `build`."""
    name: str | None = None
    """What its maker called it, such as the name of the job file or the team."""
    created_at: datetime
    """When its first job was stored."""
    total: int
    """How many jobs it has. One that has been removed no longer counts."""
    counts: dict[str, int]
    """How many of them are in each state."""
    usage: Usage
    """What all ended attempts have spent, failed ones and those of removed jobs included."""
    unpriced_attempts: int = 0
    """How many of those attempts may have called a model and have no cost, so that the true cost is higher."""
    ended: bool
    """All of its jobs are stored, and have ended. Retrying one makes this false again."""
    succeeded: bool
    """It has ended, and every job succeeded."""


class Batch(BatchSummary):
    """A batch, with its jobs' ids."""

    job_ids: tuple[str, ...]
    """In the order in which they were submitted."""
