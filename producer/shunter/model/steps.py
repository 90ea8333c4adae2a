"""What happened in a job's attempts, in words that are the same for every CLI."""

from datetime import datetime
from typing import Annotated, Literal

from shunter.model.attempt import Usage
from shunter.model.record import Record
from shunter.model.tolerance import OrUnknown

StepType = Literal["said", "ran", "edited", "read", "searched", "usage", "retry", "error", "omitted"]
"""`searched` is a search of the web, and any tool of no other type is `ran`. `omitted` stands for dropped steps."""

AGENT_STAGE = "agent"
"""The `stage` of what the agent itself did."""

TEXT_CHARS = 4000
"""How much of a step's text is kept."""


class Step(Record):
    """One thing that happened in an attempt. Secrets are masked, but its text is still the agent's: escape it."""

    attempt: int
    """The attempt's number."""
    type: Annotated[StepType, OrUnknown]
    """What kind of thing happened."""
    text: str
    """What was said, the command, the path, the query or the error."""
    cursor: str
    """Pass it as `after` to get only later steps."""
    at: datetime | None = None
    """When it happened. Null for a line of plain output, such as a `command` backend's."""
    stage: str = AGENT_STAGE
    """Whose step it is: `agent`, or the name of another program of the attempt, such as `setup` or `verify`."""
    tool: str | None = None
    """The CLI's own name for the tool that was called."""
    call: int | None = None
    """Numbers the attempt's calls of tools. A call's `running` step and its end have the same one."""
    running: bool = False
    """The call had only begun. If it ends, a later step with the same `call` says how."""
    failed: bool = False
    """The call failed, or was denied."""
    output: str | None = None
    """The start and the end of what a command printed, or of why a call failed."""
    exit_code: int | None = None
    """A command's, if its CLI says."""
    paths: tuple[str, ...] = ()
    """For `edited`: the files, relative to the job's folder."""
    usage: Usage | None = None
    """For `usage`: the attempt's total so far."""


def clipped(text: str) -> str:
    """As much of a text as a step holds, and a word on what is left out."""
    if len(text) <= TEXT_CHARS:
        return text
    return f"{text[:TEXT_CHARS]} [{len(text) - TEXT_CHARS:,} characters omitted]"
