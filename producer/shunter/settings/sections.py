"""The whole of shunter.toml, made of the tables beside this file. `load_settings` fills it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    model_validator,
)

from shunter.errors import unknown_name
from shunter.model.backend_types import BACKEND_TYPES
from shunter.model.failures import Category
from shunter.model.job import Access
from shunter.settings.archive import ArchiveSettings
from shunter.settings.backends import BackendSettings, PoolSettings, Rule, with_backend_defaults
from shunter.settings.callers import TenantSettings, TokenSettings
from shunter.settings.limits import Limits, Timeouts
from shunter.settings.messages import NotifySettings, WebhookSettings
from shunter.settings.repos import RepoSettings
from shunter.settings.retry import PolicyOverride, RetrySettings
from shunter.settings.sandbox import SandboxSettings
from shunter.settings.team import DEFAULT_AGENTS, AgentName, AgentSettings
from shunter.settings.values import POLICIES, Chain, Count, Name, Seconds, Section, split_at_commas

_SiteUrl = Annotated[
    str, StringConstraints(pattern=r"^https?://[^\s?#@]+$"), AfterValidator(lambda url: url.rstrip("/"))
]


class Settings(Section):
    """The whole of shunter.toml. A producer needs only `redis_url`; the workers of one queue should agree on all."""

    redis_url: SecretStr | None = None
    """The fleet's Redis; an embedded one under `home` if absent."""
    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=lambda: platformdirs.user_data_path("shunter")
    )
    """Where the embedded Redis keeps its data, and the embedded worker its log."""
    work_dir: Path | None = None
    """Where attempts' folders and the repository cache go; the system's temporary folder if absent."""

    chain: Chain = POLICIES["codex-first"]
    """For a job that names none."""
    max_access: Access = "edit"
    """The highest access that this worker grants to an agent."""
    sandbox: SandboxSettings = SandboxSettings()
    """What confines an agent."""
    backends: dict[Name, BackendSettings] = {}
    """The backends that a chain may name."""
    pools: dict[Name, PoolSettings] = {}
    """Names for groups of them."""
    repos: dict[Name, RepoSettings] = {}
    """The repositories that a job may name."""
    agents: dict[AgentName, AgentSettings] = Field(default=DEFAULT_AGENTS, min_length=1)
    """The team."""
    default_agent: str | None = None
    """Who gets a team line that names nobody."""
    tenants: dict[Name, TenantSettings] = {}
    """The shares and limits of the services that use the fleet."""

    retry: RetrySettings = RetrySettings()
    policy: dict[Category, PolicyOverride] = {}
    """Changes to what follows each category of failure."""
    rules: tuple[Rule, ...] = ()
    timeouts: Timeouts = Timeouts()
    limits: Limits = Limits()
    archive: ArchiveSettings = ArchiveSettings()

    concurrency: Count = 4
    """Agents at once in one worker."""
    queues: Annotated[tuple[Name, ...], Field(min_length=1), BeforeValidator(split_at_commas)] = ("default",)
    """The queues that a worker serves."""
    deadline_seconds: Seconds = 86400
    """For a job that sets no deadline. The producer's value applies."""
    lease_seconds: Annotated[float, Field(ge=1, le=3600)] = 10
    """Too short, and a busy host loses jobs that it is running; too long, and a dead worker's jobs sit idle."""
    outage_seconds: Seconds = 300
    """How long agents run on while Redis is unreachable."""
    drain_seconds: Annotated[float, Field(ge=0, le=86400)] = 60
    """How long a stopping worker lets its jobs finish."""
    probe_seconds: Seconds = 3600
    """The longest that a closed backend goes unprobed, whatever reset it stated."""
    retention_days: Annotated[float, Field(gt=0, le=36500)] = 30
    """How long ended jobs and their logs are kept. The shortest among the workers applies."""

    log_format: Literal["auto", "json", "console"] = "auto"
    """`auto` is JSON unless the log goes to a terminal."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe level that is logged."""

    api_token: SecretStr | None = None
    """An operator's token, named "default"."""
    tokens: dict[Name, TokenSettings] = {}
    """The callers of the HTTP API, by name."""
    webhooks: WebhookSettings = WebhookSettings()
    notify: NotifySettings = NotifySettings()
    flower_auth: SecretStr | None = None
    """`user:password` for Flower. Without it, Flower takes operators' tokens, or serves only loopback."""
    dashboard_url: _SiteUrl | None = None
    """Where operators open the dashboard, for links to it."""
    flower_url: _SiteUrl | None = None
    """Where operators open Flower, for links to it."""

    @property
    def pool_members(self) -> dict[str, tuple[str, ...]]:
        """Each pool's members, by its name."""
        return {name: pool.members for name, pool in self.pools.items()}

    def name_of_folder(self, path: str) -> str | None:
        """The name of the first repository whose URL is the folder at this absolute path, if there is one."""
        for name, repo in self.repos.items():
            if name != path and Path(repo.url).expanduser().resolve() == Path(path):
                return name
        return None

    @model_validator(mode="before")
    @classmethod
    def _complete_backends(cls, values: Any) -> Any:
        """Every CLI is a backend, whether or not the settings mention it."""
        if not isinstance(values, dict):
            return values
        given = values.get("backends", {})
        if not isinstance(given, dict):
            return values  # for pydantic to refuse
        built_in: dict[str, Any] = {name: {} for name, info in BACKEND_TYPES.items() if info.program}
        backends = {name: with_backend_defaults(name, backend) for name, backend in (built_in | given).items()}
        return values | {"backends": backends}

    @model_validator(mode="after")
    def _check_forge_tokens_stay_here(self) -> Self:
        passed_on = {name for backend in self.backends.values() for name in backend.pass_env}
        passed_on.update(name for repo in self.repos.values() for name in (*repo.setup_pass_env, *repo.verify_pass_env))
        for name, repo in self.repos.items():
            if repo.forge and repo.forge.token_env in passed_on:
                raise ValueError(
                    f"{repo.forge.token_env} holds the forge's token of repos.{name}, which must not reach an agent "
                    "or its code: take it out of pass_env, setup_pass_env and verify_pass_env"
                )
        return self

    @model_validator(mode="after")
    def _check_pools(self) -> Self:
        for name, members in self.pool_members.items():
            if name in self.backends:
                raise ValueError(f"pools.{name} has the name of a backend")
            for member in members:
                if member in self.pools:
                    raise ValueError(f"pools.{name}: '{member}' is a pool, and a member must be a backend")
                if member not in self.backends:
                    raise ValueError(f"pools.{name}: {unknown_name('backend', member, self.backends)}")
                if members.count(member) > 1:
                    raise ValueError(f"pools.{name} names '{member}' twice")
        return self

    @model_validator(mode="after")
    def _check_agent_names(self) -> Self:
        names = []
        for name, agent in self.agents.items():
            names += [name, *agent.aliases]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"'{name}' names more than one agent")
        if self.default_agent is not None and self.default_agent not in names:
            raise ValueError(f"default_agent: {unknown_name('agent', self.default_agent, self.agents)}")
        return self
