"""What the Gemini CLI needs in a sandbox."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shunter_worker.backends.cli_files import read_json_settings, read_small
from shunter_worker.backends.gemini.files import auth_method, gemini_home
from shunter_worker.backends.gemini.policies import POLICY_SETTINGS, listed_paths
from shunter_worker.backends.reading.value import Value
from shunter_worker.sandbox.needs import Needs, Provider, entries_of, take_keys

_FOLDER = ".gemini"
_API_URL = "https://generativelanguage.googleapis.com"
_VERTEX_URL = "https://aiplatform.googleapis.com"
_TOKEN_HOSTS = ("oauth2.googleapis.com:443", "www.googleapis.com:443")
_MODEL_PATHS = (
    r"/v1\w*(/publishers/google)?/models/[^/:]+"
    r":(generateContent|streamGenerateContent|countTokens|embedContent|batchEmbedContents)"
)
_KEY_HEADERS = ("x-goog-api-key", "authorization")
_KEY_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_FILE_VARIABLES = (
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GEMINI_SYSTEM_MD",
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
)
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"(.*?)"|'(.*?)'|([^\s#]*))""", re.MULTILINE)


def needs_of(given: Mapping[str, str]) -> Needs:
    """Its .env is moved to its environment, since that file may hold the key."""
    folder = gemini_home(given)
    env = {**_variables_in(folder / ".env"), **given}
    env.pop("GEMINI_CLI_HOME", None)
    settings = read_json_settings(folder / "settings.json")
    method = auth_method(folder, env)
    _select(settings, method)
    keys = take_keys(env, _KEY_VARIABLES)

    provider = None
    hosts: tuple[str, ...] = ()
    logins = {}
    if method in ("gemini-api-key", "gateway"):
        provider = _route(env, "GOOGLE_GEMINI_BASE_URL", _API_URL, keys)
    elif method == "vertex-ai" and "GOOGLE_API_KEY" in keys:
        provider = _route(env, "GOOGLE_VERTEX_BASE_URL", _VERTEX_URL, keys)
    elif method == "vertex-ai":
        hosts = ("*aiplatform.googleapis.com:443", *_TOKEN_HOSTS)
    else:
        hosts = ("cloudcode-pa.googleapis.com:443", *_TOKEN_HOSTS)
        logins = entries_of(folder, _FOLDER, "oauth_creds.json")

    named_files = [Path(env.get(variable, "")) for variable in _FILE_VARIABLES]
    for setting in POLICY_SETTINGS:
        paths = listed_paths(given, setting)
        if paths:
            settings[setting] = list(map(str, paths))  # ~ would now mean the private home
            named_files += paths
    return Needs(
        env=env,
        provider=provider,
        hosts=hosts,
        unneeded_hosts=("play.googleapis.com",),
        written={f"{_FOLDER}/settings.json": json.dumps(settings)},
        copied=entries_of(folder, _FOLDER, "GEMINI.md", "policies", "google_accounts.json"),
        shown=entries_of(folder, _FOLDER, "agents", "skills"),
        logins=logins,
        system_paths=(Path("/etc/gemini-cli"), *filter(Path.is_absolute, named_files)),
    )


def _route(env: dict[str, str], variable: str, usual_url: str, keys: Mapping[str, str]) -> Provider:
    provider = Provider(env.get(variable) or usual_url, _MODEL_PATHS, _KEY_HEADERS, keys)
    env[variable] = provider.inner_url
    return provider


def _select(settings: dict[str, Any], method: str) -> None:
    """With a base URL and no method in its settings, gemini would choose another one."""
    security = Value(settings)["security"]
    auth = {**security["auth"].fields, "selectedType": method}
    settings["security"] = {**security.fields, "auth": auth}


def _variables_in(path: Path) -> dict[str, str]:
    return {name: "".join(spellings) for name, *spellings in _ASSIGNMENT.findall(read_small(path))}
