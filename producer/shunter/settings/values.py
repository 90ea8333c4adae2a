"""The kinds of value that settings have, and the base of every table."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

from shunter.model.bounds import AtMost, ShortText
from shunter.settings.hosts import check_hosts

KIB = 1024
MIB = 1024 * KIB
YEAR_SECONDS = 366 * 86400

LOCAL_QUEUE_PREFIX = "local-"
"""Starts the name of a queue that only one command's own embedded worker serves."""

POLICIES = {
    "codex-first": ("codex", "claude"),
    "claude-first": ("claude", "codex"),
    "codex-only": ("codex",),
    "claude-only": ("claude",),
}
"""Ready-made chains, which a job's `policy` names. The `[policy]` table is another thing: what follows a failure."""


def split_at_commas(value: Any) -> Any:
    """Lets a list be given as one text, as in a variable."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value


def _expand_policy(value: Any) -> Any:
    if isinstance(value, str):
        name = value.strip().lower()
        if name in POLICIES:
            return POLICIES[name]
    return split_at_commas(value)


Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=64)]
"""A name that is safe in a Redis key, a path and a list with commas."""
Names = Annotated[tuple[str, ...], BeforeValidator(split_at_commas)]
"""A list, or one text with commas."""
Hosts = Annotated[Names, AfterValidator(check_hosts)]
"""Each is NAME for any port, or NAME:PORT. A star in a name stands for any characters."""
Chain = Annotated[tuple[ShortText, ...], Field(min_length=1), AtMost(32), BeforeValidator(_expand_policy)]
"""Backends in the order in which they are tried: a list, one text with commas, or the name of a policy."""
Argv = Annotated[tuple[str, ...], Field(min_length=1)]
"""A program and its arguments, run without a shell."""
Seconds = Annotated[float, Field(gt=0, le=YEAR_SECONDS)]
Count = Annotated[int, Field(gt=0)]


class Section(BaseModel):
    """A table of shunter.toml. An unknown key is refused, so that a misspelt one is not silently ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
