"""`[repos.NAME]`: a repository, its commands, and what jobs may do with it."""

import re
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    Field,
    StringConstraints,
    model_validator,
)

from shunter.model.publication import ApprovalStep, PublishAs
from shunter.settings.forge import ForgeSettings
from shunter.settings.hosts import check_services
from shunter.settings.values import Argv, Hosts, Names, Seconds, Section


def _check_path_pattern(pattern: str) -> str:
    """Git would accept these, and match nothing."""
    if not pattern.strip() or re.search(r"[\x00-\x1f]", pattern) or ".." in pattern.split("/"):
        raise ValueError(f"{pattern!r} is not a pattern of paths inside the repository")
    return re.sub(r"^(!?)\./", r"\1/", pattern)


PathPatterns = tuple[Annotated[str, AfterValidator(_check_path_pattern)], ...]
"""Paths in a repository, written as the lines of .gitignore are."""
_Author = Annotated[str, StringConstraints(pattern=r"^\w[^<>\n]* <[^<>\s]+>$")]


class RepoSettings(Section):
    """`[repos.NAME]`: a repository that jobs may name."""

    url: str = Field(min_length=1, repr=False)
    """What git fetches from. It may hold a password, so it is never shown."""
    ref: str | None = None
    """Used when a job names none; the remote's default branch if absent."""
    env: dict[str, str] = Field(default={}, repr=False)
    """Variables to set for `setup`, the agent and `verify`."""
    setup: Argv | None = None
    """Run in a checkout before the agent, with the network. What it makes there and in its home is reused."""
    setup_inputs: PathPatterns = ()
    """The files that decide what `setup` makes, such as lock files. It runs again when one of them changes."""
    setup_timeout_seconds: Seconds = 1800
    """The longest that `setup` may run."""
    setup_pass_env: Names = ()
    """Variables that `setup` alone inherits from the worker, such as a registry's token."""
    verify: Argv | None = None
    """Run in the checkout after the agent. The attempt fails if this does."""
    verify_timeout_seconds: Seconds = 600
    """The longest that `verify` may run."""
    verify_pass_env: Names = ()
    """Variables that `verify` inherits from the worker."""
    require_green_base: bool = False
    """Whether a job fails, before any agent is paid, if `verify` fails on the untouched commit."""
    protected: PathPatterns = ()
    """A patch that touches one of these is rejected."""
    hosts: Hosts = ()
    """What its agents and verify may reach from a sandbox, beside the hosts under `[sandbox]`."""
    services: Annotated[Names, AfterValidator(check_services)] = ()
    """Each HOST:PORT, such as a test database, appears on the same port of a sandbox's loopback."""
    allow_hooks: bool = False
    """Whether the agent's CLI may use the repository's own hooks, MCP servers and CLI settings."""
    submodules: bool = True
    """Whether checkouts have their submodules' files. If so, a job fails unpaid when one cannot be fetched."""
    lfs: bool = True
    """Whether checkouts have the data of LFS files, or only pointers. If so, a job fails unpaid without it."""
    allow_publish: bool = False
    """Whether jobs may push branches of their own, and with a `forge`, open pull requests."""
    forge: ForgeSettings | None = None
    """The service that holds its pull requests."""
    commit_author: _Author = "Shunter <shunter@localhost>"
    """Who published commits are by, as `Name <address>`. Some forges refuse an address that they do not know."""
    require_approval: ApprovalStep | None = None
    """The step of every job that waits for an operator, whatever the job asks for."""

    @model_validator(mode="after")
    def _check_commands(self) -> Self:
        if (self.setup_inputs or self.setup_pass_env) and not self.setup:
            raise ValueError("setup_inputs and setup_pass_env need a `setup` command")
        if self.require_green_base and not self.verify:
            raise ValueError("require_green_base needs a `verify` command")
        return self

    @property
    def publishes(self) -> tuple[PublishAs, ...]:
        """The values of `publish` that its jobs may have."""
        if not self.allow_publish:
            return ()
        if self.forge is None:
            return ("branch",)
        return ("branch", "pr")
