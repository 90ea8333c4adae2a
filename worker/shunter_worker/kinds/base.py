"""What every kind of job offers."""

from dataclasses import dataclass
from typing import Any, Protocol

from shunter.model.job import Job
from shunter_worker.backends.base import AgentOutcome


@dataclass(frozen=True)
class Answer:
    """An answer that its kind has accepted."""

    text: str
    """What becomes the result's text."""
    data: Any = None
    """The JSON value in it, if the job asked for one."""
    warnings: tuple[str, ...] = ()
    """The kind's own. Those of the agent's outcome are not repeated here."""


class JobKind(Protocol):
    """One kind of job. It keeps no state, since all slots share it."""

    @property
    def searches(self) -> bool:
        """Whether the CLI's web search is switched on."""

    def prompt(self, job: Job) -> str:
        """The task as the agent is to read it."""

    def schema(self, job: Job) -> dict[str, Any] | None:
        """The JSON Schema that the agent is given for its answer, or None for free text."""

    def check(self, job: Job, outcome: AgentOutcome, backend_type: str) -> Answer:
        """The answer, if it will do. Raises Rejected. Only called on an outcome with no failure."""
