"""Every setting and its default. `load_settings` fills them from `shunter.toml` and the environment."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    create_model,
    model_validator,
)

from shunter.errors import unknown_name
from shunter.model.backend_types import BACKEND_TYPES, BackendTypeName
from shunter.model.bounds import AtMost, Instructions, ShortText
from shunter.model.failures import Category
from shunter.model.job import Access, Effort
from shunter.model.kinds import KINDS
from shunter.model.publication import ApprovalStep, PublishAs
from shunter.settings.archive import check_archive_url
from shunter.settings.forge import ForgeSettings
from shunter.settings.hosts import check_hosts, check_networks, check_services
from shunter.settings.mcp import McpServer, ServerName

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

_SANDBOXS_OWN = ("/", "/tmp", "/var/tmp", "/run", "/home", "/home/agent", "/etc")


def _split_at_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value


def _split_at_spaces(value: Any) -> Any:
    if isinstance(value, str):
        return value.split()
    return value


def _expand_policy(value: Any) -> Any:
    if isinstance(value, str):
        name = value.strip().lower()
        if name in POLICIES:
            return POLICIES[name]
    return _split_at_commas(value)


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _check_path_pattern(pattern: str) -> str:
    """Git would accept these, and match nothing."""
    if not pattern.strip() or re.search(r"[\x00-\x1f]", pattern) or ".." in pattern.split("/"):
        raise ValueError(f"{pattern!r} is not a pattern of paths inside the repository")
    return re.sub(r"^(!?)\./", r"\1/", pattern)


def _check_mount(path: Path) -> Path:
    path = Path(os.path.normpath(os.path.expanduser(path)))
    if not path.is_absolute():
        raise ValueError("a mount needs an absolute path")
    if str(path) in _SANDBOXS_OWN or path.parts[1:2] in (("proc",), ("dev",), ("workspace",)):
        raise ValueError(f"a sandbox has a {path} of its own")
    return path


Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=64)]
"""A name that is safe in a Redis key, a path and a list with commas."""
AgentName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=64)]
"""A name that can follow `@` or `$` in a team line."""
Names = Annotated[tuple[str, ...], BeforeValidator(_split_at_commas)]
"""A list, or one text with commas."""
Hosts = Annotated[Names, AfterValidator(check_hosts)]
"""Each is NAME for any port, or NAME:PORT. A star in a name stands for any characters."""
Chain = Annotated[tuple[ShortText, ...], Field(min_length=1), AtMost(32), BeforeValidator(_expand_policy)]
"""Backends in the order in which they are tried: a list, one text with commas, or the name of a policy."""
Argv = Annotated[tuple[str, ...], Field(min_length=1)]
"""A program and its arguments, run without a shell."""
PathPatterns = tuple[Annotated[str, AfterValidator(_check_path_pattern)], ...]
"""Paths in a repository, written as the lines of .gitignore are."""
Seconds = Annotated[float, Field(gt=0, le=YEAR_SECONDS)]
Count = Annotated[int, Field(gt=0)]
_SiteUrl = Annotated[
    str, StringConstraints(pattern=r"^https?://[^\s?#@]+$"), AfterValidator(lambda url: url.rstrip("/"))
]
_Author = Annotated[str, StringConstraints(pattern=r"^\w[^<>\n]* <[^<>\s]+>$")]


class Section(BaseModel):
    """A table of shunter.toml. An unknown key is refused, so that a misspelt one is not silently ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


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

    members: Annotated[tuple[Name, ...], Field(min_length=1), AtMost(32), BeforeValidator(_split_at_commas)]
    """The backends. Their order decides only between those that have never been used."""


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


class Backoff(Section):
    """How often, and how soon, a backend is tried again."""

    attempts: Annotated[int, Field(ge=1, le=100)] = 3
    """Per backend. One gives a passing fault no second chance; many delay the fallback."""
    backoff_seconds: Annotated[float, Field(ge=0, le=86400)] = 10
    """The first pause. It doubles each time."""
    max_backoff_seconds: Seconds = 600
    """Where the doubling stops."""
    jitter: bool = True
    """Adds up to a quarter to each pause, so that jobs which failed together do not return together."""


# A `Backoff` with a table of the same keys for each kind of job. A type checker cannot follow computed fields.
if TYPE_CHECKING:
    _BackoffWithKinds = Backoff
else:
    _BackoffWithKinds = create_model(
        "_BackoffWithKinds", __base__=Backoff, **dict.fromkeys(KINDS, (Backoff, Backoff()))
    )


class RetrySettings(_BackoffWithKinds):
    """`[retry]` for every job, and `[retry.KIND]` for the jobs of one kind."""

    def for_kind(self, kind: str) -> Backoff:
        """`[retry.KIND]` over `[retry]` over the kind's own default. A later release's kind gets `[retry]`."""
        values = self.model_dump(include=set(Backoff.model_fields), exclude_unset=True)
        if kind in KINDS:
            values |= getattr(self, kind).model_dump(exclude_unset=True)
            if KINDS[kind].backoff_seconds is not None:
                values.setdefault("backoff_seconds", KINDS[kind].backoff_seconds)
        return Backoff(**values)


class PolicyOverride(Section):
    """Changes to one row of the policy table; what is absent keeps its default."""

    retry: Literal["backoff", "again", "none"] | None = None
    """Whether the same backend is tried again: after a pause, at once, or not at all."""
    then: Literal["next", "stop"] | None = None
    """What follows the backend's last try: the next backend of the chain, or the job's failure."""
    close_seconds: Annotated[float, Field(ge=0, le=YEAR_SECONDS)] | None = None
    """How long the backend closes when the provider states no reset. Zero never closes it."""
    close_after: Count | None = None
    """How many such failures in a row close the backend."""


class Timeouts(Section):
    """`[timeouts]`: how long a worker waits for the programs that it runs."""

    total_seconds: Seconds = 3600
    """For one attempt, unless the job sets its own."""
    silence_seconds: Seconds = 600
    """Too short ends a long thought or a quiet build; too long holds a slot for a stalled stream."""
    exit_seconds: Seconds = 5
    """How long a CLI may stay after its answer. The answer is kept."""
    git_seconds: Seconds = 600
    """For each git command."""


class Limits(Section):
    """`[limits]`: sizes that keep one job from exhausting Redis or a worker."""

    prompt_bytes: Count = MIB
    """A prompt or a PRD, as UTF-8."""
    schema_bytes: Count = 256 * KIB
    """A job's JSON Schema, as JSON."""
    schema_depth: Annotated[int, Field(gt=0, le=100)] = 64
    """How deeply a schema's objects and arrays may nest."""
    answer_bytes: Count = 16 * MIB
    """An agent's answer."""
    patch_bytes: Count = 16 * MIB
    """The patch of an agent's changes."""
    files_bytes: Annotated[int, Field(gt=0, le=64 * MIB)] = 8 * MIB
    """All the files that one job is given."""
    artifact_bytes: Annotated[int, Field(gt=0, le=256 * MIB)] = 32 * MIB
    """All the files that one job keeps. One that does not fit is left out, and named."""
    checkpoint_bytes: Annotated[int, Field(gt=0, le=256 * MIB)] = 32 * MIB
    """A checkpoint's session and files together, before compression. A larger one is not saved."""
    log_bytes: Count = MIB
    """What is kept of one attempt's output: its head and its tail."""
    output_bytes: Count = 256 * MIB
    """All that one attempt may print before it is ended."""
    repo_cache_bytes: Count = 20 * 1024 * MIB
    """One worker's mirrors of repositories."""
    setup_cache_bytes: Count = 20 * 1024 * MIB
    """What set-ups have made, for all the workers that share a `work_dir`. Too little, and they run again and again."""
    job_file_bytes: Count = 256 * MIB
    """A job file, or all the prompts of a folder. It is read whole, since it is checked before any job is stored."""
    jobs_per_file: Count = 100_000
    """The jobs of one job file, or of one call of `submit_many`."""
    jobs_per_team_line: Count = 64
    """The jobs that one team line may make."""


class SandboxSettings(Section):
    """`[sandbox]`: what confines an agent."""

    mode: Literal["off", "bubblewrap", "container"] = "off"
    """`off` leaves it to each CLI's own sandbox and approvals. `bubblewrap` gives set-up, agent and verify a sandbox
    each. `container` declares that the worker's own container is the boundary, and lifts the CLIs' restrictions."""
    mounts: Annotated[tuple[Annotated[Path, AfterValidator(_check_mount)], ...], BeforeValidator(_split_at_commas)] = ()
    """Shown read-only at the same paths, beside the system's folders and the CLI's own."""
    hosts: Hosts = ()
    """What every agent and verify may reach, beside the backend's provider. Each is also a way for data to leave."""
    private_networks: Annotated[Names, AfterValidator(check_networks)] = ()
    """Networks such as 10.0.0.0/8 that a listed name may resolve to. Without them, only public addresses count."""
    memory_bytes: Count = 8192 * MIB
    """For all the processes of one sandbox. Too low fails builds; too high lets one job starve the others."""
    processes: Annotated[int, Field(gt=0, le=1_000_000)] = 2048
    """Processes and threads at once in one sandbox. A CLI alone has some dozens of threads."""
    disk_bytes: Annotated[int, Field(gt=0, lt=2**62)] = 20 * 1024 * MIB
    """The files that one sandbox makes or changes, in its checkout, its home and its /tmp."""


class WebhookSettings(Section):
    """`[webhooks]`: calling a job's URL when it ends."""

    allowed_hosts: Names = ()
    """`name` for any port, or `name:port`. With none, no job may have a webhook."""
    secret: SecretStr | None = None
    """Signs each call, so that its receiver can tell who sent it."""
    attempts: Annotated[int, Field(ge=1, le=100)] = 10
    """How many calls are made before a webhook is given up on."""
    backoff_seconds: Seconds = 5
    """The pause after the first failed call. Later ones are longer."""
    timeout_seconds: Seconds = 10
    """How long a receiver has to answer."""


class NotifySettings(Section):
    """`[notify]`: messages to operators about the fleet's findings and finished batches."""

    urls: Annotated[tuple[SecretStr, ...], AtMost(16), BeforeValidator(_split_at_spaces)] = ()
    """Apprise URLs: a list, or one text with spaces, since a URL may hold commas. Each gets every message."""
    settle_seconds: Annotated[float, Field(ge=0, le=3600)] = 10
    """How long a trouble must last before it is told, and stay away before it is said to have cleared.

    Too short, and every blip is a message; too long, and the news is late.
    """


class ArchiveSettings(Section):
    """`[archive]`: where the bulk of ended jobs goes, so that Redis need not hold it."""

    url: Annotated[str, AfterValidator(check_archive_url)] | None = None
    """`file://`, `s3://`, `gs://` or `az://`. If absent: a folder under `home` with the embedded Redis, else none."""
    after_seconds: Annotated[float, Field(ge=0, le=YEAR_SECONDS)] = 86400
    """How long after a job's end its prompt, result and patches move. Logs move at once.

    Too short, and callers who collect results need the archive; too long, and Redis must hold them all.
    """
    options: dict[str, SecretStr] = {}
    """obstore's options for a bucket, such as `endpoint`, `access_key_id` and `secret_access_key`."""


class TenantSettings(Section):
    """`[tenants.NAME]`: a service that shares the fleet. A tenant with no table has weight 1 and no limits."""

    weight: Annotated[float, Field(ge=0.001, le=1000)] = 1
    """Its share of the starts while tenants compete. The jobs that have no tenant compete together, with weight 1."""
    max_running: Count | None = None
    """Its attempts at once, across the fleet."""
    max_priority: Annotated[int, Field(ge=0, le=9)] | None = None
    """The highest priority that its jobs may have."""
    max_access: Access | None = None
    """The highest access that its jobs may ask for."""
    repos: Names | None = None
    """The repositories that its jobs may name: any if absent, and none if empty."""
    daily_cost_usd: Annotated[float, Field(gt=0)] | None = None
    """Its jobs wait until midnight UTC once its attempts have cost this much."""
    daily_tokens: Count | None = None
    """The same in tokens."""


class TokenSettings(Section):
    """`[tokens.NAME]`: a caller of the HTTP API."""

    token: SecretStr = Field(min_length=1)
    """What the caller sends as its bearer token."""
    role: Literal["producer", "operator"] = "producer"
    """An operator may also manage the fleet."""
    tenant: Name | None = None
    """Its jobs are this tenant's, and it sees and changes no others. Without one, it sees every job."""


DEFAULT_AGENTS = {
    "pm": AgentSettings(instructions="You are the team's project manager.", aliases=("project_manager",)),
    "ba": AgentSettings(instructions="You are the team's business analyst.", aliases=("business_analyst",)),
    "writer": AgentSettings(instructions="You are the team's technical writer.", aliases=("technical_writer",)),
    "builder-1": AgentSettings(instructions="You are a software engineer on the team."),
    "builder-2": AgentSettings(instructions="You are a software engineer on the team."),
    "reviewer": AgentSettings(instructions="You are the team's code reviewer."),
}
"""The team, unless the settings define their own `[agents]`."""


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
    queues: Annotated[tuple[Name, ...], Field(min_length=1), BeforeValidator(_split_at_commas)] = ("default",)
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
        backends = {name: _with_backend_defaults(name, backend) for name, backend in (built_in | given).items()}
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


def _with_backend_defaults(name: str, backend: Any) -> Any:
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
