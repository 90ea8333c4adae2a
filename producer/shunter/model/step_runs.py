"""A stretch of one attempt's steps, for a reader who begins at their end and then keeps up. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from shunter.model.steps import TEXT_CHARS, Step


@dataclass(frozen=True)
class StepRun:
    """Consecutive steps of one attempt, without its running totals of usage."""

    steps: tuple[Step, ...] = ()
    """Oldest first."""
    earlier: str | None = None
    """The cursor of the step before them, unless they are the attempt's first."""

    @property
    def cursor(self) -> str | None:
        """What later steps come after. None at the attempt's start."""
        return self.steps[-1].cursor if self.steps else self.earlier

    def followed_by(self, later: Iterable[Step]) -> Self:
        """With the steps that came next, whose ends replace the starts of their calls."""
        steps = [*self.steps, *(step for step in later if step.type != "usage")]
        return type(self)(tuple(without_ended_starts(steps)), self.earlier)

    def last(self, count: int) -> Self:
        """At most that many, from its end."""
        if len(self.steps) <= count:
            return self
        return type(self)(self.steps[-count:], earlier=self.steps[-count - 1].cursor)

    def settled(self) -> Self:
        """Without a last line of plain output, which may still grow, unless it is as long as a step can be."""
        if self.steps and self.steps[-1].at is None and len(self.steps[-1].text) <= TEXT_CHARS:
            return type(self)(self.steps[:-1], self.earlier)
        return self


def without_ended_starts(steps: Sequence[Step]) -> list[Step]:
    """A call's end says all that its start does."""
    ended = {(step.attempt, step.call) for step in steps if not step.running}
    return [step for step in steps if not (step.running and (step.attempt, step.call) in ended)]
