"""`[backends.NAME]` tables that run a pinned CLI against a mock API, with a new HOME and a made-up key."""

import tempfile
from pathlib import Path

from tests.support.mock_apis import claude, codex, gemini
from tests.support.mock_apis.gemini import write_settings
from tests.support.tools import agent_cli, program

_CODEX_CONFIG = """\
model = "gpt-5.5"
model_provider = "mock"
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = "{url}"
wire_api = "responses"
env_key = "CODEX_API_KEY"
"""


def _backend(name, folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    home = Path(tempfile.mkdtemp(prefix=f"{name}-home-", dir=folder))
    env = {"HOME": str(home), "PATH": f"{Path(program('node')).parent}:/usr/bin:/bin"}
    return {"type": name, "command": [agent_cli(name)], "env": env}, home


def codex_backend(api, folder, *, own_retries=False):
    """With `own_retries`, codex retries as it does on a provider whose counts cannot be set."""
    backend, home = _backend("codex", folder)
    retries = "" if own_retries else "request_max_retries = 0\nstream_max_retries = 0\n"
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(_CODEX_CONFIG.format(url=api.base_url) + retries)
    backend["env"] |= {"CODEX_HOME": str(home / ".codex"), "CODEX_API_KEY": "made-up-key"}
    return backend


def claude_backend(api, folder, *, own_retries=False):
    backend, _ = _backend("claude", folder)
    backend["env"] |= api.env() | ({} if own_retries else {"CLAUDE_CODE_MAX_RETRIES": "0"})
    return backend


def gemini_backend(api, folder, *, own_retries=False):
    backend, home = _backend("gemini", folder)
    write_settings(home, None if own_retries else {"general": {"maxAttempts": 1}})
    backend["env"] |= api.env()
    return backend | {"model": "gemini-2.5-pro"}


# For tests that treat the three alike.
MOCKS = {"codex": codex.MockOpenAI, "claude": claude.MockAnthropic, "gemini": gemini.MockGemini}
BACKENDS = {"codex": codex_backend, "claude": claude_backend, "gemini": gemini_backend}
SAY = {"codex": codex.say, "claude": claude.text, "gemini": gemini.text}
SHELL = {
    "codex": codex.shell,
    "claude": lambda command: claude.tool("Bash", {"command": command}),
    "gemini": lambda command: gemini.tool("run_shell_command", {"command": command}),
}
