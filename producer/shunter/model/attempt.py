"""One attempt at a job as callers see it, with what it spent, checked and decided."""

from datetime import datetime
from typing import Annotated, Literal

from shunter.errors import InvalidInput
from shunter.model.failures import Failure
from shunter.model.record import StoredRecord
from shunter.model.tolerance import OrUnknown
from shunter.text import counted


class Usage(StoredRecord):
    """What one attempt spent, its sub-agents included."""

    input_tokens: int = 0
    """Everything sent to the model, cached tokens included."""
    output_tokens: int = 0
    """Everything that the model wrote."""
    cached_tokens: int = 0
    """The part of `input_tokens` that came from the provider's cache."""
    cost_usd: float | None = None
    """What the CLI reported, else the cost at the backend's `prices`. Null if there is neither."""
    estimated: bool = False
    """The run ended before its CLI gave a total, so this was counted call by call, and may lack the last one."""

    @property
    def total_tokens(self) -> int:
        """Input and output together, which is what `max_tokens` limits."""
        return self.input_tokens + self.output_tokens


CheckName = Literal["setup", "verify", "setup-verify", "verify-base"]
"""The set-up for the agent; verify on its work; the set-up again, for a patch that changes an input; and verify on the
untouched commit. Each is also the name of a stream in the attempt's log."""


class Check(StoredRecord):
    """One run of a repository's `setup` or `verify` command."""

    name: Annotated[CheckName, OrUnknown]
    """Which run it is."""
    command: str
    """As a shell would read it, with secrets masked."""
    passed: bool
    """Whether it exited with 0."""
    cached: bool = False
    """An earlier run on the same host was reused, and `output` is that run's."""
    seconds: float
    """How long this attempt spent on it."""
    output: str = ""
    """The end of what it printed, with secrets masked."""


class ReviewVerdict(StoredRecord):
    """What a reviewer made of a patch."""

    round: int
    """Counts from 1, and from 1 again after an operator's retry."""
    approved: bool
    """Whether the patch will do."""
    summary: str = ""
    """The reviewer's reasons, in short."""
    objections: tuple[str, ...] = ()
    """What must change. There is at least one, unless the patch is approved."""

    @property
    def headline(self) -> str:
        """Such as "Review 1: approved"."""
        outcome = "approved" if self.approved else counted(len(self.objections), "objection")
        return f"Review {self.round}: {outcome}"


class Attempt(StoredRecord):
    """One run of a job on one backend."""

    number: int
    """Counts from 1 over the job's whole life, through an operator's retries too."""
    backend: str
    """The backend that it ran on."""
    worker: str
    """The name of the worker that made it."""
    role: Annotated[Literal["author", "reviewer"], OrUnknown] = "author"
    """Whether it worked on the task, or reviewed that work."""
    started_at: datetime
    """When the worker claimed the job."""
    ended_at: datetime | None = None
    """Null while it runs."""
    exit_code: int | None = None
    """The agent's exit status; null if the agent did not start or its worker was lost."""
    error: Failure | None = None
    """Why it failed; null if it succeeded or still runs."""
    stderr_tail: str = ""
    """The end of the agent's standard error, with secrets masked."""
    stdout_tail: str = ""
    """Kept for failed attempts only; `Client.logs` has more."""
    usage: Usage | None = None
    """Null if the CLI reported none."""
    session_id: str | None = None
    """The CLI's own id for the conversation, if it gave one."""
    patch: str | None = None
    """What a failed attempt had changed when it ended; or the patch that it put to review, or objected to."""
    why_no_patch: str | None = None
    """Why a failed attempt's changes were withheld or could not be read, if that is so."""
    verdict: ReviewVerdict | None = None
    """What a reviewer decided. An objection is no `error`, since the review itself went well."""
    feedback: str | None = None
    """What was wrong with the answer, as told to the next attempt."""
    resumed_from: int | None = None
    """The number of the attempt whose conversation it went on with; null if it began one, or is a follow-up's first."""
    prompt_extended: bool = False
    """Its agent was told more than the job's prompt, or something else. `Client.given_prompt` has the words."""
    checkpoint_error: str | None = None
    """Why its latest checkpoint could not be saved. A later attempt then starts from an earlier one, or afresh."""
    without_agent: bool = False
    """It only merged and verified the features of a build, and called no backend."""
    refused_hosts: tuple[str, ...] = ()
    """The first twenty of the hosts that its sandboxes were not allowed to reach, each as HOST:PORT."""
    warnings: tuple[str, ...] = ()
    """For an attempt that failed or was put to review, what else went wrong, such as a denied action."""
    checks: tuple[Check, ...] = ()
    """The repository's set-up and verify commands that it ran or reused, in order."""


def check_attempt(job_id: str, number: int, attempt_count: int) -> None:
    """Refuses the number of an attempt that the job has not had."""
    if not 1 <= number <= attempt_count:
        raise InvalidInput(f"Job {job_id} has no attempt {number}: it has had {attempt_count}")
