"""What codex needs in a sandbox."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from shunter_worker.backends.cli_files import home, read_small
from shunter_worker.backends.codex.files import codex_home
from shunter_worker.backends.reading.value import Value
from shunter_worker.sandbox.needs import Needs, Provider, UnusableSettings, entries_of, stand_in, take_keys

_FOLDER = ".codex"
_API_URL = "https://api.openai.com/v1"
_LOGIN_HOSTS = ("chatgpt.com:443", "auth.openai.com:443")
_MODEL_PATHS = r"/responses(/compact)?|/chat/completions|/models"
_KEY_VARIABLES = ("CODEX_API_KEY", "OPENAI_API_KEY")
_INLINE_KEY = "experimental_bearer_token"
# These name the host's own folders and programs, or its keyring.
_HOST_SETTINGS = ("projects", "notify", "log_dir", "sqlite_home", "cli_auth_credentials_store")
_NAMED_FILES = ("model_instructions_file", "model_catalog_json")
_PROVIDER_OVERRIDE = re.compile(r"(profile|openai_base_url|model_provider|model_providers[\w.-]*)\s*=(.*)", re.DOTALL)


def needs_of(command: Sequence[str], given: Mapping[str, str]) -> Needs:
    """Its config.toml is rewritten, since that is where the provider's URL and key are."""
    folder = codex_home(given)
    env = {name: value for name, value in given.items() if name not in ("CODEX_HOME", "CODEX_SQLITE_HOME")}
    config = _config_for_sandbox(folder / "config.toml")
    command = _move_provider_overrides(command, config)
    custom = _keep_only_chosen_provider(config)
    uses_login = custom is None or bool(custom.get("requires_openai_auth"))
    stored_key = Value.parse(read_small(folder / "auth.json"))["OPENAI_API_KEY"].text
    if uses_login and stored_key and not env.get("CODEX_API_KEY"):
        env["CODEX_API_KEY"] = stored_key
    uses_login = uses_login and not env.get("CODEX_API_KEY")

    if custom is None:
        provider = _route_openai(config, env, uses_login)
    else:
        provider = _route_custom(custom, env, uses_login)
    named_files = [Path(Value(config)[setting].text) for setting in _NAMED_FILES]
    return Needs(
        env=env,
        command=command,
        provider=provider,
        hosts=_LOGIN_HOSTS if uses_login else (),
        unneeded_hosts=("*.chatgpt.com",),
        written={f"{_FOLDER}/config.toml": tomli_w.dumps(config)},
        copied=entries_of(folder, _FOLDER, "rules", "AGENTS.md", "AGENTS.override.md", "hooks.json", "agents"),
        shown=entries_of(home(given, "HOME"), ".", ".agents/skills") | _own_skills(folder),
        logins=entries_of(folder, _FOLDER, "auth.json") if uses_login else {},
        system_paths=(Path("/etc/codex"), *filter(Path.is_absolute, named_files)),
    )


def _config_for_sandbox(path: Path) -> dict[str, Any]:
    try:
        config = tomllib.loads(read_small(path))
    except tomllib.TOMLDecodeError as error:
        raise UnusableSettings(f"{path} is not valid TOML: {error}") from None
    for setting in _HOST_SETTINGS:
        config.pop(setting, None)
    features = config.setdefault("features", {})
    if isinstance(features, dict):
        features.setdefault("plugins", False)  # each new home would fetch them again
    return config


def _move_provider_overrides(command: Sequence[str], config: dict[str, Any]) -> tuple[str, ...]:
    """The command without the `-c KEY=VALUE` that choose a provider. They go into `config`, to be routed with it."""
    kept = [command[0]]
    for argument in command[1:]:
        override = _PROVIDER_OVERRIDE.fullmatch(argument)
        if override is None or kept[-1] not in ("-c", "--config"):
            kept.append(argument)
            continue
        kept.pop()
        *parents, name = override[1].split(".")
        table = config
        for parent in parents:
            table[parent] = Value(table)[parent].fields
            table = table[parent]
        table[name] = _override_value(override[2].strip())
    return tuple(kept)


def _override_value(text: str) -> Any:
    """As codex reads it: TOML, or else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _keep_only_chosen_provider(config: dict[str, Any]) -> dict[str, Any] | None:
    """Returns its table, or None for OpenAI itself. The other providers' tables may hold keys."""
    settings = Value(config)
    name = settings["profiles"][settings["profile"].text]["model_provider"].text or settings["model_provider"].text
    table = settings["model_providers"][name].raw
    config.pop("model_providers", None)
    if not isinstance(table, dict):
        return None
    config["model_providers"] = {name: table}
    return table


def _route_openai(config: dict[str, Any], env: dict[str, str], uses_login: bool) -> Provider | None:
    from_variable = env.pop("OPENAI_BASE_URL", "")
    url = Value(config)["openai_base_url"].text or from_variable
    keys = take_keys(env, _KEY_VARIABLES)
    if uses_login and not url:
        return None
    provider = Provider(url or _API_URL, _MODEL_PATHS, ("authorization",), keys)
    config["openai_base_url"] = provider.inner_url
    return provider


def _route_custom(table: dict[str, Any], env: dict[str, str], uses_login: bool) -> Provider | None:
    settings = Value(table)
    by_header = {header.lower(): str(name) for header, name in settings["env_http_headers"].fields.items()}
    keys = take_keys(env, [*_KEY_VARIABLES, settings["env_key"].text, *by_header.values()])
    if uses_login and not settings["base_url"].text:
        return None
    provider = Provider(settings["base_url"].text or _API_URL, _MODEL_PATHS, ("authorization", *by_header), keys)
    if settings[_INLINE_KEY].text:
        provider = replace(provider, keys={**keys, _INLINE_KEY: table[_INLINE_KEY]})
        table[_INLINE_KEY] = stand_in(_INLINE_KEY)
    table["base_url"] = provider.inner_url
    return provider


def _own_skills(folder: Path) -> dict[str, Path]:
    """One by one, since codex writes its built-in skills beside them."""
    names = [f"skills/{path.name}" for path in folder.glob("skills/[!.]*")]
    return entries_of(folder, _FOLDER, *names)
