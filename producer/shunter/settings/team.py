"""`[agents.NAME]`: the team that `@name` addresses."""

from typing import Annotated

from pydantic import (
    StringConstraints,
)

from shunter.settings.values import Chain, Section

AgentName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=64)]
"""A name that can follow `@` or `$` in a team line."""


class AgentSettings(Section):
    """`[agents.NAME]`: a member of the team."""

    instructions: str = ""
    """Put before the prompt of each of its jobs."""
    chain: Chain | None = None
    """Used when a job names none; the general `chain` if absent."""
    model: str | None = None
    """For the first backend of the agent's usual chain."""
    aliases: tuple[AgentName, ...] = ()
    """Other names that mean this agent."""


DEFAULT_AGENTS = {
    "pm": AgentSettings(instructions="You are the team's project manager.", aliases=("project_manager",)),
    "ba": AgentSettings(instructions="You are the team's business analyst.", aliases=("business_analyst",)),
    "writer": AgentSettings(instructions="You are the team's technical writer.", aliases=("technical_writer",)),
    "builder-1": AgentSettings(instructions="You are a software engineer on the team."),
    "builder-2": AgentSettings(instructions="You are a software engineer on the team."),
    "reviewer": AgentSettings(instructions="You are the team's code reviewer."),
}
"""The team, unless the settings define their own `[agents]`."""
