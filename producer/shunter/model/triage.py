"""Failed jobs by their cause, and how many jobs a filter matches."""

from typing import Annotated

from shunter.model.failures import Category
from shunter.model.record import Record
from shunter.model.summary import JobSummary
from shunter.model.tolerance import OrUnknown


class FailureGroup(Record):
    """The failed jobs that one cause ended, and that nobody has acknowledged."""

    failed_as: Annotated[Category, OrUnknown]
    """The category of their error."""
    count: int
    """How many failed in the period asked for."""
    example: JobSummary
    """The one that failed last."""
    hint: str
    """What an operator can do about that one."""


class JobCount(Record):
    """How many jobs match a filter."""

    jobs: int
    """How many were found."""
    cut_short: bool = False
    """A search for text reached its limit, so older jobs may match too."""
    partly_searched: int = 0
    """How many others have a long prompt in the archive, so that a search read only the words kept of it."""
