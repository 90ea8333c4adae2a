"""What an agent does, in words that are the same for every CLI.

A reader turns its CLI's output into steps as it comes. Signs of life, unfinished work, denials, searches and caps all
follow from the steps, and `Reader.subscribe` gives them to anything else that follows a run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from shunter.model.attempt import Usage
from shunter.model.job import Source

StepType = Literal["said", "ran", "edited", "read", "searched", "usage", "retry", "error"]
Phase = Literal["started", "continues", "ended"]

TOOL_TYPES: tuple[StepType, ...] = ("ran", "edited", "read", "searched")
"""`searched` is a search of the web. Looking through files is `read`, and any tool of no other type is `ran`."""


@dataclass(frozen=True)
class Step:
    """One thing that happened in a run. Its text is the agent's or the CLI's: mask it before it is stored or shown."""

    type: StepType
    text: str
    """What was said, the command, the path, the query, or the error."""
    phase: Phase = "ended"
    """A tool's call has `started` and then `ended`, and `continues` if it moves to the background in between.
    A piece of a reply that is still being written `continues`; the whole reply follows, as `ended`."""
    call_id: str = ""
    """The same for all steps of one call of a tool."""
    tool: str = ""
    """The CLI's own name for the tool."""
    background: bool = False
    """The agent goes on without waiting for this call."""
    error: str | None = None
    """What a call that failed gave as the reason. It may be empty."""
    output: str = ""
    """For a `ran` call that has ended: what it printed."""
    exit_code: int | None = None
    """For a command that has ended, if the CLI says."""
    denied: bool = False
    """The call failed because the CLI's permissions or sandbox forbade it."""
    sources: tuple[Source, ...] = ()
    """For `searched`: the pages that it returned, if the CLI says so at once."""
    usage: Usage | None = None
    """For `usage`: the run's total so far."""

    @property
    def is_tool(self) -> bool:
        """Whether the step is part of a call of a tool."""
        return self.type in TOOL_TYPES


StepListener = Callable[[Step], object]
"""Called in the thread that reads the run, which waits for it."""
