"""Team commands such as `@pm plan -> @builder-1 build`, and the acceptance scenarios that are written in them."""

from shunter.team.models import AgentStatus, TeamRun

__all__ = ["AgentStatus", "TeamRun"]
