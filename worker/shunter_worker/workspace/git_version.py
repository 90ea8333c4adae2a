"""Which git is installed, and what it is too old for."""

import re
from typing import NamedTuple


class GitVersion(NamedTuple):
    """It sorts as releases do."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


OLDEST_FOR_CHECKOUTS = GitVersion(2, 32)
"""The first with GIT_CONFIG_GLOBAL, which keeps the worker's own configuration out of a checkout."""

OLDEST_FOR_MERGES = GitVersion(2, 38)
"""The first with `merge-tree --write-tree`."""


def too_old(printed: str, oldest: GitVersion, purpose: str) -> str | None:
    """Why the git whose `--version` printed this cannot serve the purpose. One that names no version is trusted."""
    found = re.match(r"git version (\d+)\.(\d+)", printed)
    if not found:
        return None
    installed = GitVersion(int(found[1]), int(found[2]))
    if installed >= oldest:
        return None
    return f"{purpose} need git {oldest} or newer, and this host has {installed}"


def too_old_to_merge(printed: str) -> str | None:
    """`too_old`, for the jobs that merge patches."""
    return too_old(printed, OLDEST_FOR_MERGES, "Merges and builds")
