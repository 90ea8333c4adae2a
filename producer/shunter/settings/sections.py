"""Every setting and its default. `config.load_settings` fills them from `shunter.toml` and the environment."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    model_validator,
)

from shunter.errors import unknown_name
from shunter.model.failures import Category
from shunter.model.job import Access, Kind

KIB = 1024
MIB = 1024 * KIB
CLI_TYPES = ("codex", "claude", "gemini")
LOCAL_QUEUE_PREFIX = "local-"  # the queue of one command's own embedded worker
POLICIES = {
    "codex-first": ("codex", "claude"),
    "claude-first": ("claude", "codex"),
    "codex-only": ("codex",),
    "claude-only": ("claude",),
}


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _expand_policy(value: Any) -> Any:
    return POLICIES.get(value.strip().lower()) or _split(value) if isinstance(value, str) else value


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=64)]
AgentName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=64)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Chain = Annotated[tuple[str, ...], Field(min_length=1, max_length=32), BeforeValidator(_expand_policy)]
Argv = Annotated[tuple[str, ...], Field(min_length=1)]
Seconds = Annotated[float, Field(gt=0, le=366 * 86400)]
Count = Annotated[int, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class BackendSettings(Section):
    type: Literal["codex", "claude", "gemini", "command"]
    command: Argv
    """The adapter appends its flags; type "command" is run as written."""
    env: dict[str, str] = Field(default={}, repr=False)
    pass_env: Names = ()
    model: str | None = None
    max_concurrency: Count | None = None
    daily_tokens: Count | None = None
    daily_cost_usd: Annotated[float, Field(gt=0)] | None = None


class RepoSettings(Section):
    url: str = Field(min_length=1, repr=False)
    ref: str | None = None
    """Used when a job names none; the remote's default branch if absent."""
    verify: Argv | None = None
    verify_timeout_seconds: Seconds = 600
    verify_pass_env: Names = ()
    allow_hooks: bool = False


class AgentSettings(Section):
    instructions: str = ""
    chain: Chain | None = None
    model: str | None = None
    aliases: tuple[AgentName, ...] = ()


class Rule(Section):
    """A classification rule, tried before the built-in ones."""

    pattern: Annotated[str, Field(min_length=1), AfterValidator(_compiles)]
    category: Category
    hint: str | None = None
    backend: str | None = None
    """A backend's name or type; every backend if absent."""


class Backoff(Section):
    attempts: Annotated[int, Field(ge=1, le=100)] = 3
    """Per backend. One gives a passing fault no second chance; many delay the fallback."""
    backoff_seconds: Annotated[float, Field(ge=0, le=86400)] = 10
    max_backoff_seconds: Seconds = 600
    jitter: bool = True


class RetrySettings(Backoff):
    prompt: Backoff = Backoff()
    search: Backoff = Backoff()
    tracker: Backoff = Backoff()

    def for_kind(self, kind: Kind) -> Backoff:
        """`[retry.KIND]` over `[retry]` over the kind's own default."""
        built_in = {"backoff_seconds": 1} if kind == "search" else {}
        shared = self.model_dump(include=set(Backoff.model_fields), exclude_unset=True)
        return Backoff(**built_in | shared | getattr(self, kind).model_dump(exclude_unset=True))


class PolicyOverride(Section):
    """Changes to one row of the policy table; what is absent keeps its default."""

    retry: Literal["backoff", "again", "none"] | None = None
    then: Literal["next", "stop"] | None = None
    close_seconds: Annotated[float, Field(ge=0, le=366 * 86400)] | None = None
    """How long the backend closes when the provider states no reset. Zero never closes it."""
    close_after: Count | None = None


class Timeouts(Section):
    total_seconds: Seconds = 3600
    """For one attempt, unless the job sets its own."""
    silence_seconds: Seconds = 600
    """Too short ends a long thought or a quiet build; too long holds a slot for a stalled stream."""
    exit_seconds: Seconds = 5
    """How long a CLI may stay after its answer. The answer is kept."""
    git_seconds: Seconds = 600


class Limits(Section):
    prompt_bytes: Count = MIB
    schema_bytes: Count = 256 * KIB
    schema_depth: Annotated[int, Field(gt=0, le=100)] = 64
    answer_bytes: Count = 16 * MIB
    patch_bytes: Count = 16 * MIB
    log_bytes: Count = MIB
    output_bytes: Count = 256 * MIB
    """All that one attempt may print before it is ended."""
    repo_cache_bytes: Count = 20 * 1024 * MIB
    jobs_per_file: Count = 100_000
    jobs_per_team_line: Count = 64


class WebhookSettings(Section):
    allowed_hosts: Names = ()
    secret: SecretStr | None = None
    attempts: Annotated[int, Field(ge=1, le=100)] = 10
    backoff_seconds: Seconds = 5
    timeout_seconds: Seconds = 10


class TokenSettings(Section):
    token: SecretStr = Field(min_length=1)
    role: Literal["producer", "operator"] = "producer"


DEFAULT_AGENTS = {
    "pm": AgentSettings(instructions="You are the team's project manager.", aliases=("project_manager",)),
    "ba": AgentSettings(instructions="You are the team's business analyst.", aliases=("business_analyst",)),
    "writer": AgentSettings(instructions="You are the team's technical writer.", aliases=("technical_writer",)),
    "builder-1": AgentSettings(instructions="You are a software engineer on the team."),
    "builder-2": AgentSettings(instructions="You are a software engineer on the team."),
    "reviewer": AgentSettings(instructions="You are the team's code reviewer."),
}


class Settings(Section):
    redis_url: SecretStr | None = None
    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=lambda: platformdirs.user_data_path("shunter")
    )
    work_dir: Path | None = None
    """Where attempts' folders and the repository cache go; the system's temporary folder if absent."""

    chain: Chain = POLICIES["codex-first"]
    max_access: Access = "edit"
    backends: dict[Name, BackendSettings] = {}
    repos: dict[Name, RepoSettings] = {}
    agents: dict[AgentName, AgentSettings] = Field(default=DEFAULT_AGENTS, min_length=1)
    default_agent: str | None = None

    retry: RetrySettings = RetrySettings()
    policy: dict[Category, PolicyOverride] = {}
    rules: tuple[Rule, ...] = ()
    timeouts: Timeouts = Timeouts()
    limits: Limits = Limits()

    concurrency: Count = 4
    queues: Annotated[tuple[Name, ...], Field(min_length=1), BeforeValidator(_split)] = ("default",)
    deadline_seconds: Seconds = 86400
    lease_seconds: Annotated[float, Field(ge=1, le=3600)] = 10
    """Too short, and a busy host loses jobs that it is running; too long, and a dead worker's jobs sit idle."""
    outage_seconds: Seconds = 300
    """How long agents run on while Redis is unreachable."""
    drain_seconds: Annotated[float, Field(ge=0, le=86400)] = 60
    probe_seconds: Seconds = 3600
    """The longest that a closed backend goes unprobed, whatever reset it stated."""
    retention_days: Annotated[float, Field(gt=0, le=36500)] = 30

    log_format: Literal["auto", "json", "console"] = "auto"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    api_token: SecretStr | None = None
    """An operator's token, named "default"."""
    tokens: dict[Name, TokenSettings] = {}
    webhooks: WebhookSettings = WebhookSettings()
    flower_auth: SecretStr | None = None
    """`user:password`, required for Flower to listen beyond loopback."""

    @model_validator(mode="before")
    @classmethod
    def _complete_backends(cls, values: Any) -> Any:
        """The three CLIs are always defined; a backend's type defaults to its name, and its command to its type."""
        if not isinstance(values, dict) or not isinstance(values.get("backends", {}), dict):
            return values
        backends: dict[str, Any] = {name: {} for name in CLI_TYPES} | values.get("backends", {})
        for name, backend in backends.items():
            if isinstance(backend, dict):
                backends[name] = backend = {"type": name, **backend} if name in (*CLI_TYPES, "command") else backend
                if backend.get("type") in CLI_TYPES:
                    backends[name] = {"command": (backend["type"],), **backend}
        return values | {"backends": backends}

    @model_validator(mode="after")
    def _check_agent_names(self) -> Self:
        names = [name for agent, member in self.agents.items() for name in (agent, *member.aliases)]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"'{repeated}' names more than one agent")
        if self.default_agent is not None and self.default_agent not in names:
            raise ValueError(f"default_agent: {unknown_name('agent', self.default_agent, self.agents)}")
        return self
