"""What an attempt's agent was told, which can be much more than its job's prompt."""

import zlib
from collections.abc import Sequence
from typing import Self

from shunter.model.attempt import Attempt
from shunter.model.job import Job
from shunter.model.record import StoredRecord


class GivenPrompt(StoredRecord):
    """The words that one attempt's agent was given. A schema and the repository's instruction files go beside them."""

    attempt: int
    """The attempt's number."""
    text: str
    """The job's prompt, with whatever was added: a team agent's role, earlier jobs' outputs, feedback or a note.
    For a resumed attempt it is only what was said on resuming. If anything was added, secrets are masked."""
    instructions: str = ""
    """What was added to the system prompt, by the backend's settings and by the job."""

    def packed(self) -> bytes:
        """The form in which it is stored."""
        return zlib.compress(self.model_dump_json().encode())

    @classmethod
    def unpacked(cls, stored: bytes) -> Self:
        """The reverse of `packed`."""
        return cls.model_validate_json(zlib.decompress(stored))


def is_always_extended(job: Job, attempt: Attempt) -> bool:
    """Whether the job's own prompt cannot be all that this attempt's agent is told."""
    return attempt.role != "author" or job.kind != "prompt" or bool(job.agent or job.upstream_ids)


def latest_given_the_task(attempts: Sequence[Attempt]) -> Attempt | None:
    """The latest attempt that was told the whole task, as neither a review nor a resumed attempt is.

    One that is known to have got as far as its agent is preferred.
    """
    fresh = [each for each in attempts if each.role == "author" and each.resumed_from is None]
    recorded = [each for each in fresh if each.prompt_extended]
    return max(recorded or fresh, key=lambda attempt: attempt.number, default=None)
