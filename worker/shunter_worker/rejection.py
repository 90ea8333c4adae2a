from collections.abc import Sequence
from typing import Self

from shunter.json_schema.validation import MAX_FAULTS
from shunter.model.failures import Category, Failure
from shunter.text import preview


class Rejected(Exception):
    """The run ended well, but its answer cannot be used. `feedback` is what the next attempt is told."""

    def __init__(self, failure: Failure, feedback: str | None = None) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.feedback = feedback

    @classmethod
    def of(cls, category: Category, message: str, feedback: str | None = None, *, hint: str | None = None) -> Self:
        return cls(Failure.of(category, message, hint=hint), feedback)

    @classmethod
    def listing(cls, headline: str, faults: Sequence[str], *, hint: str | None = None) -> Self:
        """The operator reads the first faults, and the agent all of them, up to MAX_FAULTS."""
        count = f"{MAX_FAULTS} or more" if len(faults) >= MAX_FAULTS else str(len(faults))
        counted = f"{headline} ({count} faults)" if len(faults) > 1 else headline
        lines = "".join(f"- {fault}\n" for fault in faults[:MAX_FAULTS])
        return cls.of(
            Category.INVALID_OUTPUT,
            f"{counted}: {preview('; '.join(faults[:MAX_FAULTS]))}",
            f"{counted}:\n{lines}Reply with the whole corrected JSON.",
            hint=hint,
        )
