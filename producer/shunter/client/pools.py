"""A pool's status, which follows from its members'. Pure."""

from collections.abc import Sequence
from datetime import UTC, datetime

from shunter.model.fleet import BackendStatus

_NEVER = datetime.max.replace(tzinfo=UTC)


def pool_status(name: str, members: Sequence[BackendStatus]) -> BackendStatus:
    """A pool is open if any member is. Otherwise it has the state of the member that will reopen first."""
    first = min(members, key=lambda member: (member.state != "open", member.reopens_at or _NEVER))
    limits = [member.max_concurrency for member in members if member.max_concurrency]
    return first.model_copy(
        update={
            "name": name,
            "members": tuple(member.name for member in members),
            "running": sum(member.running for member in members),
            "waiting": min(member.waiting for member in members),  # a job waits in the line of every member
            "max_concurrency": sum(limits) if len(limits) == len(members) else None,
        }
    )
