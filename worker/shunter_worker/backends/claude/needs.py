"""What Claude Code needs in a sandbox."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shunter_worker.backends.cli_files import home, read_json_settings, read_small
from shunter_worker.backends.reading.value import Value
from shunter_worker.sandbox.needs import Needs, Provider, entries_of, take_keys
from shunter_worker.sandbox.plan import HOME

_FOLDER = ".claude"
_API_URL = "https://api.anthropic.com"
_API_HOST = "api.anthropic.com:443"
_LOGIN_HOSTS = (_API_HOST, "platform.claude.com:443", "console.anthropic.com:443", "claude.ai:443")
_CLOUD_HOSTS = {
    "CLAUDE_CODE_USE_BEDROCK": ("bedrock*.*.amazonaws.com:443", "sts.*amazonaws.com:443"),
    "CLAUDE_CODE_USE_VERTEX": ("*aiplatform.googleapis.com:443", "oauth2.googleapis.com:443"),
    "CLAUDE_CODE_USE_FOUNDRY": ("*.services.ai.azure.com:443", "login.microsoftonline.com:443"),
}
_MODEL_PATHS = r"/v1/messages(/count_tokens)?|/v1/models(/[^/]+)?"
_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_LOGIN_FOLDER_VARIABLE = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
_LOGIN_FOLDER = ".claude-login"
_KEPT_STATE = ("mcpServers", "oauthAccount")  # the rest of .claude.json is the history of other projects


def needs_of(given: Mapping[str, str]) -> Needs:
    """The variables in its settings come before its environment, so they are moved there to be treated alike."""
    folder = home(given, "CLAUDE_CONFIG_DIR", _FOLDER)
    settings = read_json_settings(folder / "settings.json")
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", **given, **_take_variables(settings)}
    env.pop("CLAUDE_CONFIG_DIR", None)
    login_folder = env.pop(_LOGIN_FOLDER_VARIABLE, "")
    state = Value.parse(read_small(home(given, "CLAUDE_CONFIG_DIR") / ".claude.json"))
    if state["primaryApiKey"].text and not any(map(env.get, _KEY_VARIABLES)):
        env["ANTHROPIC_API_KEY"] = state["primaryApiKey"].text

    keys = take_keys(env, _KEY_VARIABLES)
    url = env.get("ANTHROPIC_BASE_URL")
    provider = None
    if keys or url:
        provider = Provider(url or _API_URL, _MODEL_PATHS, ("x-api-key", "authorization"), keys)
        env["ANTHROPIC_BASE_URL"] = provider.inner_url

    hosts = [host for switch, hosts in _CLOUD_HOSTS.items() if _is_on(env.get(switch, "")) for host in hosts]
    logins = {}
    if not keys and not hosts:
        hosts += _LOGIN_HOSTS
        logins = entries_of(folder, _FOLDER, ".credentials.json")
        if login_folder:  # a folder that holds nothing else can be shared whole, with claude's lock on the login
            logins = {_LOGIN_FOLDER: Path(login_folder).absolute()}
            env[_LOGIN_FOLDER_VARIABLE] = str(HOME / _LOGIN_FOLDER)

    kept_state = {name: state[name].raw for name in _KEPT_STATE if state[name]}
    cloud_login = Path(env.get("GOOGLE_APPLICATION_CREDENTIALS", ""))
    return Needs(
        env=env,
        provider=provider,
        hosts=tuple(hosts),
        unneeded_hosts=(_API_HOST, "*.datadoghq.com", "statsig.anthropic.com"),
        written={f"{_FOLDER}/settings.json": json.dumps(settings), ".claude.json": json.dumps(kept_state)},
        copied=entries_of(folder, _FOLDER, "CLAUDE.md", "rules"),
        shown=entries_of(folder, _FOLDER, "agents", "commands", "skills", "output-styles", "hooks"),
        logins=logins,
        system_paths=(Path("/etc/claude-code"), *filter(Path.is_absolute, [cloud_login])),
    )


def _take_variables(settings: dict[str, Any]) -> dict[str, str]:
    variables = settings.pop("env", None)
    if not isinstance(variables, dict):
        return {}
    return {name: str(value) for name, value in variables.items()}


def _is_on(switch: str) -> bool:
    return switch not in ("", "0", "false")
