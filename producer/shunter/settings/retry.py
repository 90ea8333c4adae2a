"""`[retry]` and `[policy]`: what follows a failure."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import (
    Field,
    create_model,
)

from shunter.model.kinds import KINDS
from shunter.settings.values import YEAR_SECONDS, Count, Seconds, Section


class Backoff(Section):
    """How often, and how soon, a backend is tried again."""

    attempts: Annotated[int, Field(ge=1, le=100)] = 3
    """Per backend. One gives a passing fault no second chance; many delay the fallback."""
    backoff_seconds: Annotated[float, Field(ge=0, le=86400)] = 10
    """The first pause. It doubles each time."""
    max_backoff_seconds: Seconds = 600
    """Where the doubling stops."""
    jitter: bool = True
    """Adds up to a quarter to each pause, so that jobs which failed together do not return together."""


# A `Backoff` with a table of the same keys for each kind of job. A type checker cannot follow computed fields.
if TYPE_CHECKING:
    _BackoffWithKinds = Backoff
else:
    _BackoffWithKinds = create_model(
        "_BackoffWithKinds", __base__=Backoff, **dict.fromkeys(KINDS, (Backoff, Backoff()))
    )


class RetrySettings(_BackoffWithKinds):
    """`[retry]` for every job, and `[retry.KIND]` for the jobs of one kind."""

    def for_kind(self, kind: str) -> Backoff:
        """`[retry.KIND]` over `[retry]` over the kind's own default. A later release's kind gets `[retry]`."""
        values = self.model_dump(include=set(Backoff.model_fields), exclude_unset=True)
        if kind in KINDS:
            values |= getattr(self, kind).model_dump(exclude_unset=True)
            if KINDS[kind].backoff_seconds is not None:
                values.setdefault("backoff_seconds", KINDS[kind].backoff_seconds)
        return Backoff(**values)


class PolicyOverride(Section):
    """Changes to one row of the policy table; what is absent keeps its default."""

    retry: Literal["backoff", "again", "none"] | None = None
    """Whether the same backend is tried again: after a pause, at once, or not at all."""
    then: Literal["next", "stop"] | None = None
    """What follows the backend's last try: the next backend of the chain, or the job's failure."""
    close_seconds: Annotated[float, Field(ge=0, le=YEAR_SECONDS)] | None = None
    """How long the backend closes when the provider states no reset. Zero never closes it."""
    close_after: Count | None = None
    """How many such failures in a row close the backend."""
