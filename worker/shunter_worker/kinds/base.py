from dataclasses import dataclass
from typing import Any, Protocol

from shunter.model.job import Job
from shunter_worker.backends.base import AgentOutcome


@dataclass(frozen=True)
class Answer:
    text: str
    data: Any = None
    warnings: tuple[str, ...] = ()
    """The kind's own. Those of the reading are not repeated here."""


class JobKind(Protocol):
    @property
    def searches(self) -> bool:
        """Whether the CLI's web search is switched on."""

    def prompt(self, job: Job) -> str: ...

    def schema(self, job: Job) -> dict[str, Any] | None: ...

    def check(self, job: Job, reading: AgentOutcome, backend_type: str) -> Answer:
        """Raises Rejected. Only called on a reading with no failure."""
