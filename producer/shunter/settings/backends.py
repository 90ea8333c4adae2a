"""`[backends.NAME]`, `[pools.NAME]` and `[[rules]]`: what a chain can name, and how its errors are read."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from shunter.model.backend_types import BACKEND_TYPES, BackendTypeName
from shunter.model.bounds import AtMost, Instructions
from shunter.model.failures import Category
from shunter.model.job import Effort
from shunter.settings.mcp import McpServer, ServerName
from shunter.settings.values import Argv, Count, Name, Names, Section, split_at_commas


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


class Prices(Section):
    """`[backends.NAME.prices]`: dollars for a million tokens."""

    input: Annotated[float, Field(ge=0)]
    """For what is sent to the model."""
    cached: Annotated[float, Field(ge=0)] | None = None
    """For input that the provider had cached; the same as `input` if absent."""
    output: Annotated[float, Field(ge=0)]
    """For what the model writes, its reasoning included."""


class BackendSettings(Section):
    """`[backends.NAME]`: one CLI with one account."""

    type: BackendTypeName
    """Which adapter runs it."""
    command: Argv
    """The adapter appends its flags; type "command" is run as written."""
    env: dict[str, str] = Field(default={}, repr=False)
    """Variables to set for the agent."""
    pass_env: Names = ()
    """Variables that the agent inherits from the worker, beside the few that it always does."""
    model: str | None = None
    """Used when a job names none; the CLI's own default if absent."""
    effort: Effort | None = None
    """Used when a job names none; the CLI's own default if absent."""
    instructions: Instructions | None = None
    """Added to the system prompt of each of its agents, before a job's own."""
    mcp_servers: dict[ServerName, McpServer] = {}
    """Servers whose tools its agents may use, at any access."""
    max_concurrency: Count | None = None
    """Attempts at once across the fleet. The lowest among the live workers applies."""
    daily_tokens: Count | None = None
    """The backend closes until midnight UTC once it has used this many."""
    daily_cost_usd: Annotated[float, Field(gt=0)] | None = None
    """The same in dollars, for a CLI that reports its cost or a backend that has `prices`."""
    prices: Prices | None = None
    """Gives a cost to tokens for which the CLI reports none."""


class PoolSettings(Section):
    """`[pools.NAME]`: a name that a chain can use for several backends, of which any will do."""

    members: Annotated[tuple[Name, ...], Field(min_length=1), AtMost(32), BeforeValidator(split_at_commas)]
    """The backends. Their order decides only between those that have never been used."""


class Rule(Section):
    """A classification rule, tried before the built-in ones."""

    pattern: Annotated[str, Field(min_length=1), AfterValidator(_check_pattern)]
    """A regular expression to look for in the error."""
    category: Category
    """What a matching error is classified as."""
    hint: str | None = None
    """What to do about it, instead of the category's usual hint."""
    backend: str | None = None
    """A backend's name or type; every backend if absent."""


def with_backend_defaults(name: str, backend: Any) -> Any:
    """A backend's type defaults to its name, and its command to the program of its type."""
    if not isinstance(backend, dict):
        return backend
    completed = dict(backend)
    if name in BACKEND_TYPES:
        completed.setdefault("type", name)
    for type_name, info in BACKEND_TYPES.items():
        if completed.get("type") == type_name and info.program:
            completed.setdefault("command", (info.program,))
    return completed
