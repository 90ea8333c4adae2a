"""The one list of backend types. A type is a line here, and the worker's adapter of the same name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class BackendTypeInfo:
    """What a producer needs to know about a type of backend. How to run it is the adapter's business."""

    program: str | None = None
    """The CLI's executable. A type that has one is also a backend of the same name, without any settings.
    A backend of a type that has none must give its own `command`."""
    prints_events: bool = True
    """Whether its output tells of tools and usage. Otherwise it is plain lines, which are its steps as they stand."""
    reports_cost: bool = False
    """Whether the CLI says what a run cost. A dollar cap on any other needs the backend's `prices`."""
    home_variable: str | None = None
    """Names the folder of the CLI's login and settings. A run inherits it, as it does HOME."""
    steering_variables: str | None = None
    """A regular expression for the variables that choose its account, provider or model.
    A run inherits those only if its settings say so, and the user is warned of the rest."""


BACKEND_TYPES = {
    "codex": BackendTypeInfo(
        program="codex",
        home_variable="CODEX_HOME",
        steering_variables=r"CODEX_(API_KEY|ACCESS_TOKEN|CA_CERTIFICATE|SQLITE_HOME|OSS_\w+)"
        r"|OPENAI_(BASE_URL|ORGANIZATION|PROJECT)",
    ),
    "claude": BackendTypeInfo(
        program="claude",
        reports_cost=True,
        home_variable="CLAUDE_CONFIG_DIR",
        steering_variables=r"ANTHROPIC_\w+|CLOUD_ML_REGION|MAX_THINKING_TOKENS"
        r"|CLAUDE_CODE_(USE_\w+|SKIP_\w+_AUTH|OAUTH_TOKEN|CLIENT_\w+|SUBAGENT_MODEL|MAX_\w+)",
    ),
    "gemini": BackendTypeInfo(
        program="gemini",
        home_variable="GEMINI_CLI_HOME",
        steering_variables=r"GEMINI_(API_KEY\w*|MODEL|SYSTEM_MD|CLI_SYSTEM_\w+|CLI_CUSTOM_HEADERS)"
        r"|GOOGLE_(API_KEY|GENAI_\w+|CLOUD_(PROJECT\w*|LOCATION)|\w+_BASE_URL|APPLICATION_CREDENTIALS)",
    ),
    "command": BackendTypeInfo(prints_events=False),
}

# For pydantic fields that take only these names. A type checker cannot follow a computed Literal.
if TYPE_CHECKING:
    BackendTypeName = str
else:
    BackendTypeName = Literal[tuple(BACKEND_TYPES)]
