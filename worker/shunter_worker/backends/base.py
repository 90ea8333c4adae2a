"""What every adapter offers: build the command, read the outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from shunter.model.failures import Failure
from shunter.model.job import Access, Source, Usage
from shunter.settings.sections import BackendSettings, Rule
from shunter_worker.process.types import Command, Exit, Stream
from shunter_worker.redaction import Redactor


@dataclass(frozen=True)
class AgentRequest:
    """One run of one agent."""

    name: str
    backend: BackendSettings
    prompt: str
    env: Mapping[str, str]
    """The allow-listed environment. The adapter adds its own variables."""
    cwd: Path
    scratch: Path
    """A folder outside `cwd` for the adapter's own files. It may not exist yet, and goes when the attempt ends."""
    access: Access = "read-only"
    model: str | None = None
    schema: Mapping[str, Any] | None = None
    """The adapter passes it natively if its CLI can take it, and in the prompt otherwise."""
    search: bool = False
    allow_hooks: bool = False
    max_cost_usd: float | None = None
    max_tokens: int | None = None
    silence_seconds: float = 600
    answer_bytes: int = 16 * 1024 * 1024
    rules: Sequence[Rule] = ()
    redactor: Redactor = field(default_factory=lambda: Redactor(()))
    """Masks the worker's secrets in the messages and warnings that quote the CLI."""


@dataclass(frozen=True)
class AgentOutcome:
    """What really happened: an answer that is not blank, or a failure."""

    text: str = ""
    failure: Failure | None = None
    usage: Usage | None = None
    session_id: str | None = None
    warnings: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    searches: int | None = None
    """How many web searches worked; None if this backend cannot tell."""
    failed_searches: int = 0


class Reader(Protocol):
    """Reads one run's output as it comes, in bounded memory."""

    def feed(self, stream: Stream, data: bytes) -> None: ...

    @property
    def answered(self) -> bool:
        """The terminal event has come, so the CLI has nothing left to do but exit."""

    @property
    def should_abort(self) -> bool:
        """The run should be ended now: it is stuck in its own retries, looping, or over a limit."""

    def finish(self, exit: Exit) -> AgentOutcome: ...


@dataclass(frozen=True)
class Credential:
    """Which credential a run would be billed to. It never holds the secret itself."""

    description: str
    found: bool
    warning: str | None = None


class Adapter(Protocol):
    @property
    def key_variables(self) -> tuple[str, ...]:
        """The environment variables from which the CLI takes a key, the preferred one first."""

    def command(self, request: AgentRequest) -> Command: ...

    def reader(self, request: AgentRequest) -> Reader: ...

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential: ...
