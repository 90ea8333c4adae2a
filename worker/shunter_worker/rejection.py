"""The exception by which any check fails an attempt."""

from collections.abc import Sequence
from typing import Self

from shunter.json_schema.validation import MAX_FAULTS
from shunter.model.failures import Category, Failure, HostFault
from shunter.text import preview


class Rejected(Exception):
    """The attempt cannot go on, or its work cannot be used. `feedback` is what the next attempt is told."""

    def __init__(self, failure: Failure, feedback: str | None = None) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.feedback = feedback

    @classmethod
    def of(
        cls,
        category: Category,
        message: str,
        feedback: str | None = None,
        *,
        hint: str | None = None,
        host_fault: HostFault | None = None,
    ) -> Self:
        """With the category's usual hint, unless one is given. `host_fault` blames this host, and not the job."""
        return cls(Failure.of(category, message, hint=hint, host_fault=host_fault), feedback)

    @classmethod
    def sending_back(cls, problem: str, feedback: str, *, hint: str | None = None) -> Self:
        """For a stage that objects to the agent's work. The job's next attempt is told `feedback`.

        It is told in the author's own conversation, with its files in place, or else after the task.
        """
        return cls.of(Category.VERIFY_FAILED, problem, feedback, hint=hint)

    @classmethod
    def listing(cls, headline: str, faults: Sequence[str], *, hint: str | None = None) -> Self:
        """For an answer with faults. The operator reads the first faults, and the agent up to MAX_FAULTS."""
        if len(faults) >= MAX_FAULTS:
            headline += f" ({MAX_FAULTS} or more faults)"
        elif len(faults) > 1:
            headline += f" ({len(faults)} faults)"
        shown = faults[:MAX_FAULTS]
        lines = "".join(f"- {fault}\n" for fault in shown)
        return cls.of(
            Category.INVALID_OUTPUT,
            f"{headline}: {preview('; '.join(shown))}",
            f"{headline}:\n{lines}Reply with the whole corrected JSON.",
            hint=hint,
        )
