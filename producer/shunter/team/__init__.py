"""Team commands such as `@pm plan -> @builder-1 build`: their grammar, their jobs and their agents' statuses."""

from shunter.team.models import AgentStatus, TeamRun

__all__ = ["AgentStatus", "TeamRun"]
