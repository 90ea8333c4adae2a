"""What every adapter offers: build the command, read the outcome, and say whether the backend is ready."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from shunter.model.attempt import Usage
from shunter.model.failures import Failure
from shunter.model.job import Access, Source
from shunter.settings.backends import BackendSettings, Rule
from shunter.store.host_files import KeptFiles
from shunter_worker.backends.images import Image
from shunter_worker.backends.steps import StepListener
from shunter_worker.process.types import Command, Exit, Progress, Stream
from shunter_worker.redaction import Redactor
from shunter_worker.sandbox.needs import Needs
from shunter_worker.sandbox.plan import SCRATCH


@dataclass(frozen=True)
class ResumedSession:
    """A session whose files have been put where the CLI will find them."""

    id: str
    """The CLI's own name for it."""
    transcript_bytes: int
    """How much of its transcript is from earlier runs."""
    is_fork: bool = False
    """It is a copy of another job's, whose options may have been others."""


@dataclass(frozen=True)
class AgentRequest:
    """One run of one agent."""

    name: str
    """The backend's name in settings. Several backends may have the same type."""
    backend: BackendSettings
    """That backend's settings."""
    prompt: str
    """All that the agent is told, apart from what the adapter adds for its CLI."""
    env: Mapping[str, str]
    """The allow-listed environment. The adapter adds its own variables."""
    cwd: Path
    """The folder in which the agent works."""
    scratch: Path
    """A folder outside `cwd` for the adapter's own files. It may not exist yet, and goes when the attempt ends."""
    access: Access = "read-only"
    """What the agent may change. The adapter turns it into the CLI's own permissions."""
    model: str | None = None
    """The job's choice of model, which comes before the backend's."""
    instructions: str = ""
    """What to add to the CLI's system prompt."""
    effort: str | None = None
    """One of the adapter's `efforts`, or None to leave it to the CLI."""
    images: Sequence[Image] = ()
    """To be sent with the prompt."""
    schema: Mapping[str, Any] | None = None
    """The answer's JSON Schema. The adapter passes it natively if its CLI can take it, and in the prompt otherwise."""
    search: bool = False
    """Whether the job is a web search: the CLI's search tool is switched on, and a looping search is ended."""
    allow_hooks: bool = False
    """Whether the CLI may load the folder's own settings, which can run commands."""
    contained: bool = False
    """Whether something outside the CLI confines it, so that its own sandbox and approvals are lifted."""
    sandbox_cwd: Path | None = None
    """The path that `cwd` has inside the sandbox, if there is one."""
    resumed: ResumedSession | None = None
    """The conversation to go on with. `prompt` is then its next message, and the CLI has had its instructions."""
    max_cost_usd: float | None = None
    """What is left of the job's cap on cost. It holds for a CLI that can enforce one, or a backend with prices."""
    max_tokens: int | None = None
    """What is left of the job's cap on tokens. The reader ends a run that passes it."""
    silence_seconds: float = 600
    """How long the CLI may print nothing."""
    answer_bytes: int = 16 * 1024 * 1024
    """The longest answer that is accepted, which also bounds the reader's memory."""
    rules: Sequence[Rule] = ()
    """The settings' rules for classifying errors. The reader picks those that apply to this backend."""
    redactor: Redactor = field(default_factory=lambda: Redactor(()))
    """Masks the worker's secrets in the messages and warnings that quote the CLI."""

    @property
    def seen_cwd(self) -> Path:
        """The agent's folder as the CLI names it, in its output and in its own files."""
        return self.sandbox_cwd or self.cwd.resolve()

    @property
    def seen_scratch(self) -> Path:
        """`scratch` as the CLI names it. A sandbox renames paths in arguments, but not in files or in the prompt."""
        return SCRATCH if self.sandbox_cwd else self.scratch

    @property
    def chosen_model(self) -> str | None:
        """The model to ask for, or None to leave the choice to the CLI."""
        return self.model or self.backend.model


@dataclass(frozen=True)
class AgentOutcome:
    """What really happened: an answer that is not blank, or a failure."""

    text: str = ""
    """The agent's final answer. It is empty if there is a failure."""
    failure: Failure | None = None
    """Why there is no answer."""
    feedback: str | None = None
    """What the next attempt should be told, if the failure is the agent's own doing."""
    usage: Usage | None = None
    """What the run used, if the CLI said. A failed run has a cost too."""
    session_id: str | None = None
    """The CLI's own name for the conversation."""
    warnings: tuple[str, ...] = ()
    """What went wrong without ending the run, such as a denied command."""
    sources: tuple[Source, ...] = ()
    """The pages that web searches returned."""
    searches: int | None = None
    """How many web searches worked; None if this backend cannot tell."""
    failed_searches: int = 0
    """How many web searches ended in an error."""
    failed_command: str | None = None
    """What a failed command printed, if there is reason to doubt that the CLI could run commands at all."""


class Reader(Protocol):
    """Reads one run's output as it comes, in bounded memory."""

    def subscribe(self, listener: StepListener) -> None:
        """Have the listener called with each step from now on. The last ones may come during `finish`."""

    def feed(self, stream: Stream, data: bytes) -> bytes:
        """Take the next piece of output, cut at any byte. Returns what is worth keeping in a log."""

    def poll(self) -> Progress:
        """Take in what the CLI shows only outside its output, and say how the run stands."""

    @property
    def session_id(self) -> str:
        """The CLI's own name for the conversation, once it has said."""

    @property
    def usage(self) -> Usage | None:
        """What this run has spent so far, without any earlier run of its session."""

    @property
    def answered(self) -> bool:
        """The terminal event has come and no work is awaited, so the CLI has nothing left to do but exit."""

    @property
    def should_abort(self) -> bool:
        """The run should be ended now: it is stuck in its own retries, looping, or over a limit."""

    def unwritten(self, transcript: bytes) -> str | None:
        """The lines that the session's transcript still lacks of the tools that have ended. None if it cannot tell.

        Any thread may ask.
        """

    def finish(self, exit: Exit) -> AgentOutcome:
        """Say what the run came to. It is called once, after the last of the output."""


@dataclass(frozen=True)
class Credential:
    """Which credential a run would be billed to. It never holds the secret itself."""

    description: str
    """Where the credential is, or how to get one if none was found."""
    found: bool
    """False is no proof that a run would fail, since a login can be kept in a keychain."""
    warning: str | None = None
    """Set if the account that is billed may not be the one that the user expects."""


CheckStatus = Literal["ok", "warning", "error"]


@dataclass(frozen=True)
class Check:
    """One row of `shunter doctor`."""

    name: str
    """What was checked."""
    status: CheckStatus
    """An error makes the command fail; a warning does not."""
    detail: str
    """What was found, and what to do about it."""


@dataclass(frozen=True)
class InstalledBackend:
    """A backend whose program was found on this host."""

    name: str
    """The backend's name in settings."""
    settings: BackendSettings
    """That backend's settings."""
    env: Mapping[str, str]
    """The environment that its runs would get."""
    program: str
    """The path at which its program was found."""
    contained: bool = False
    """Whether its runs would have the CLI's own sandbox lifted."""


@dataclass(frozen=True)
class SessionPlace:
    """Where one session's files are."""

    folder: Path
    """It lies under the adapter's `root`, and may hold other sessions too."""
    transcript: Path
    """The conversation itself, somewhere in that folder. The CLI adds a line of JSON to it for each event."""
    side_folders: tuple[Path, ...] = ()
    """Those in that folder that hold the rest of the session, such as long outputs. They need not exist."""


class Sessions(Protocol):
    """One CLI's sessions. Its adapter's `command` goes on with the one that `AgentRequest.resumed` names."""

    refusal: str
    """What the CLI says, as a regular expression, when it will not resume a session."""
    signed_mark: bytes | None = None
    """A line of a transcript that holds this is signed by the provider, and must not be changed."""

    def root(self, request: AgentRequest) -> Path:
        """The folder in the CLI's home under which it keeps all sessions."""

    def find(self, request: AgentRequest, session_id: str) -> SessionPlace | None:
        """Where that run would keep the session, if it is there. The id is a UUID."""

    def make_folder(self, request: AgentRequest, former_name: str) -> Path:
        """The folder in which that run will look for a session. It was called `former_name` where it was saved."""


class Adapter(Protocol):
    """All that Shunter knows about one type of backend. It keeps no state, since all slots share it."""

    efforts: tuple[str, ...] = ()
    """The levels of effort that the CLI can be given."""
    takes_images: bool = True
    """Whether images can be sent with its prompt."""
    takes_mcp_servers: bool = True
    """Whether it can be given the backend's MCP servers."""

    @property
    def key_variables(self) -> tuple[str, ...]:
        """The environment variables from which the CLI takes a key, the preferred one first."""

    @property
    def install_hint(self) -> str:
        """A sentence on how to install the CLI. It is empty if Shunter cannot know."""

    @property
    def sessions(self) -> Sessions | None:
        """Where the CLI saves a conversation. None if it cannot go on with one."""
        return None

    def command(self, request: AgentRequest) -> Command:
        """What to run. Any file that the command needs is written under `request.scratch`."""

    def reader(self, request: AgentRequest) -> Reader:
        """A new reader for that command's output."""

    def needs(self, backend: BackendSettings, env: Mapping[str, str]) -> Needs:
        """What the CLI needs in a sandbox, given the environment that it would have outside one.

        Its program and that program's installation are found without being named. Raises `UnusableSettings`.
        """
        return Needs(env)

    def obstacle(self, request: AgentRequest) -> Failure | None:
        """Why the run is bound to fail, if that can be found before a model is paid."""
        return None

    def review(self, request: AgentRequest, outcome: AgentOutcome) -> AgentOutcome:
        """The reader's outcome, corrected by what the adapter knows of how it started the CLI."""
        return outcome

    def kept_files(self, request: AgentRequest) -> list[KeptFiles]:
        """What that run will leave in the CLI's home, to be deleted with the job. It is asked before the run."""

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential:
        """Which credential a run would use, found without running the CLI."""

    def checks(self, installed: InstalledBackend) -> Iterator[Check]:
        """The backend's rows in `shunter doctor`. None of them may call a model.

        The row that has the backend's own name says whether it runs here.
        """
