"""Runs codex as `codex exec --json`."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from shunter.settings.sections import BackendSettings
from shunter_worker.backends import stdin
from shunter_worker.backends.base import AgentRequest, Check, Credential, InstalledBackend
from shunter_worker.backends.checks import credential_check, version_check
from shunter_worker.backends.cli_files import if_set, key_or_login, login_in, read_small
from shunter_worker.backends.codex.files import codex_home
from shunter_worker.backends.codex.reader import CodexReader
from shunter_worker.backends.codex.sandbox import sandbox_problem
from shunter_worker.backends.native_schemas import COMMON_KEYWORDS, Schema, is_object_within, is_plain, subschemas
from shunter_worker.backends.reading.value import Value
from shunter_worker.process.types import Command

_SANDBOX_BY_ACCESS = {"read-only": "read-only", "edit": "workspace-write", "unsafe": "danger-full-access"}
_SCHEMA_BYTES = 15_000  # under every cap that OpenAI sets on names and enum values
_SCHEMA_DEPTH = 5


class Codex:
    """The adapter for `type = "codex"`."""

    key_variables: tuple[str, ...] = ("CODEX_API_KEY",)
    install_hint = "Install it with `npm install -g @openai/codex`."

    def command(self, request: AgentRequest) -> Command:
        temporary = request.scratch / "tmp"
        temporary.mkdir(parents=True, exist_ok=True)
        env = {**request.env, "TZ": "UTC", "TMPDIR": str(temporary)}

        argv = [*request.backend.command, "exec", "--json", "--sandbox", _SANDBOX_BY_ACCESS[request.access]]
        argv += ["--skip-git-repo-check", "--cd", str(request.cwd)]
        for override in _config_overrides(request):
            argv += ["-c", override]
        if request.access == "read-only":
            argv.append("--ignore-rules")  # a command that a rule allows runs outside the sandbox
        if request.allow_hooks:
            argv.append("--dangerously-bypass-hook-trust")
        if request.chosen_model:
            argv += ["--model", request.chosen_model]

        prompt = request.prompt
        if _must_distrust_folder(request):
            prompt = stdin.with_pointer(prompt, request.cwd, "AGENTS.md")
        if request.schema is not None and takes_schema(request.schema):
            schema_file = request.scratch / "schema.json"
            schema_file.write_text(json.dumps(request.schema))
            argv += ["--output-schema", str(schema_file)]
        else:
            prompt = stdin.with_schema(prompt, request.schema)
        argv.append("-")  # the prompt is on stdin
        return Command(argv, env, request.cwd, stdin.encode(prompt))

    def reader(self, request: AgentRequest) -> CodexReader:
        return CodexReader(request)

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential:
        folder = codex_home(env)
        config_file = folder / "config.toml"
        config = _read_config(config_file)

        provider_name = config["model_provider"].text
        provider = config["model_providers"][provider_name]
        provider_variable = provider["env_key"].text
        if provider_variable:
            return key_or_login(if_set(provider_variable, env), None, f"add {provider_variable} to pass_env")
        if provider and not provider["requires_openai_auth"]:
            return Credential(f"whatever the provider '{provider_name}' in {config_file} uses", found=True)

        login = login_in(folder / "auth.json")
        if login is None and config["cli_auth_credentials_store"].text in ("keyring", "auto"):
            login = "any login in the system's keyring"
        return key_or_login(if_set("CODEX_API_KEY", env), login, "run `codex login`, or add CODEX_API_KEY to pass_env")

    def checks(self, installed: InstalledBackend) -> Iterator[Check]:
        yield version_check(installed)
        yield credential_check(installed, self)
        problem = sandbox_problem(installed.settings, installed.env)
        if problem:
            yield Check(f"{installed.name} sandbox", "warning", problem)
        else:
            yield Check(f"{installed.name} sandbox", "ok", "it can run commands")


def takes_schema(schema: Schema) -> bool:
    """Whether the schema is in OpenAI's strict subset, the only one that codex can be handed."""
    if not is_object_within(schema, _SCHEMA_BYTES):
        return False
    return all(
        depth <= _SCHEMA_DEPTH and is_plain(node, COMMON_KEYWORDS) and _is_strict(node)
        for node, depth in subschemas(schema)
    )


def _is_strict(node: Schema) -> bool:
    """Every node is typed, every object is closed, and every property is required."""
    if "$ref" in node:
        return len(node) == 1
    types = node.get("type", [])
    if isinstance(types, str):
        types = [types]
    if "object" in types:
        if "properties" not in node or "required" not in node:
            return False
        return sorted(node["required"]) == sorted(node["properties"]) and node.get("additionalProperties") is False
    if "array" in types:
        return "items" in node
    return bool(types) or "anyOf" in node


def _config_overrides(request: AgentRequest) -> list[str]:
    """Settings, in TOML, that come before those of the user's config.toml."""
    overrides = [
        'approval_policy="never"',
        "features.unbounded_connection_retries=false",
        "sandbox_workspace_write.exclude_slash_tmp=true",  # other attempts' folders are there
    ]
    if request.allow_hooks:
        overrides.append(_trust_override(request.cwd, "trusted"))
    else:
        if _must_distrust_folder(request):
            overrides.append(_trust_override(request.cwd, "untrusted"))
        overrides.append("features.hooks=false")
    if request.search:
        overrides.append('web_search="live"')
    return overrides


def _trust_override(folder: Path, level: str) -> str:
    quoted = json.dumps(str(folder.resolve()), ensure_ascii=False)
    return f'projects={{{quoted}={{trust_level="{level}"}}}}'


def _must_distrust_folder(request: AgentRequest) -> bool:
    """True only of a folder with settings of its own, because codex then skips its AGENTS.md too."""
    return not request.allow_hooks and (request.cwd / ".codex").exists()


def _read_config(path: Path) -> Value:
    try:
        return Value(tomllib.loads(read_small(path)))
    except tomllib.TOMLDecodeError:
        return Value()
