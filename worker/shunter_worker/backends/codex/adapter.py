"""Runs codex as `codex exec --json`."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from shunter.model.failures import Category, Failure
from shunter.settings.backends import BackendSettings
from shunter.store.host_files import KeptFiles
from shunter_worker.backends import images, mcp, stdin
from shunter_worker.backends.base import Adapter, AgentOutcome, AgentRequest, Check, Credential, InstalledBackend
from shunter_worker.backends.checks import credential_check, sandbox_check_name, version_check
from shunter_worker.backends.cli_files import if_set, key_or_login, login_in, read_small
from shunter_worker.backends.codex import rules, sandbox
from shunter_worker.backends.codex.files import codex_home, files_kept_for
from shunter_worker.backends.codex.needs import needs_of
from shunter_worker.backends.codex.reader import CodexReader
from shunter_worker.backends.codex.schemas import closed_copy, reopened
from shunter_worker.backends.codex.sessions import CodexSessions
from shunter_worker.backends.instructions import instructed
from shunter_worker.backends.reading.value import Value
from shunter_worker.process.types import Command
from shunter_worker.sandbox.needs import Needs

_MCP_CLIENT = re.compile(r"rmcp_client|required MCP server")
_NO_SANDBOX = "danger-full-access"
_SANDBOX_BY_ACCESS = {"read-only": "read-only", "edit": "workspace-write", "unsafe": _NO_SANDBOX}


class Codex(Adapter):
    """The adapter for `type = "codex"`."""

    key_variables: tuple[str, ...] = ("CODEX_API_KEY",)
    install_hint = "Install it with `npm install -g @openai/codex`."
    sessions = CodexSessions()
    efforts = ("low", "medium", "high", "xhigh")

    def command(self, request: AgentRequest) -> Command:
        temporary = request.scratch / "tmp"
        temporary.mkdir(parents=True, exist_ok=True)
        env = {**request.env, "TZ": "UTC", "TMPDIR": str(temporary)}

        argv = [*request.backend.command, "exec", "--json", "--sandbox", _sandbox_mode(request)]
        argv += ["--skip-git-repo-check", "--cd", str(request.cwd)]
        server_overrides, header_variables = _mcp_overrides(request)
        env |= header_variables
        for override in (*_config_overrides(request), *server_overrides):
            argv += ["-c", override]
        if _sandbox_mode(request) == "read-only":  # a command that a rule allows would run outside the sandbox
            home = codex_home(request.env)
            if rules.has_restrictions(home) and _can_filter_rules(request):
                env["CODEX_HOME"] = str(rules.home_with_restrictions_only(home, request.scratch))
            else:
                argv.append("--ignore-rules")
        if request.allow_hooks:
            argv.append("--dangerously-bypass-hook-trust")
        if request.chosen_model:
            argv += ["--model", request.chosen_model]

        prompt = instructed(request.prompt, request, loaded=_loaded_instructions(request))
        if request.resumed and request.resumed.is_fork and request.instructions:  # it keeps its first ones
            prompt = f"{request.instructions}\n\n{prompt}"
        native_schema = closed_copy(request.schema)
        if native_schema is not None:
            schema_file = request.scratch / "schema.json"
            schema_file.write_text(json.dumps(native_schema))
            argv += ["--output-schema", str(schema_file)]
        else:
            prompt = stdin.with_schema(prompt, request.schema)
        if request.resumed:  # after the flags, some of which `resume` does not take
            argv += ["resume", request.resumed.id]
        argv += [f"--image={path}" for path in images.copies(request.images, request.scratch / "images")]
        argv.append("-")  # the prompt is on stdin
        return Command(argv, env, request.cwd, stdin.encode(prompt))

    def reader(self, request: AgentRequest) -> CodexReader:
        return CodexReader(request)

    def obstacle(self, request: AgentRequest) -> Failure | None:
        mode = _sandbox_mode(request)
        if mode == _NO_SANDBOX:
            return None
        return sandbox.failure_before_run(request, mode)

    def review(self, request: AgentRequest, outcome: AgentOutcome) -> AgentOutcome:
        if outcome.failure:
            return replace(outcome, failure=_blaming_mcp_server(request, outcome.failure))
        mode = _sandbox_mode(request)
        if outcome.failed_command is not None and mode != _NO_SANDBOX:
            failure = sandbox.failure_after_run(request, mode, outcome.failed_command)
            if failure:
                return replace(outcome, text="", failure=failure)
        if mode == "read-only" and rules.has_restrictions(codex_home(request.env)) and not _can_filter_rules(request):
            warning = "codex could not be given the user's rules at read-only access, so they forbade nothing"
            outcome = replace(outcome, warnings=(*outcome.warnings, warning))
        if request.schema is not None and closed_copy(request.schema) is not None:
            return replace(outcome, text=reopened(outcome.text, request.schema))
        return outcome

    def needs(self, backend: BackendSettings, env: Mapping[str, str]) -> Needs:
        return needs_of(backend.command, env)

    def kept_files(self, request: AgentRequest) -> list[KeptFiles]:
        return files_kept_for(request.env, request.cwd.resolve())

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
        if login is None and _uses_keyring(config):
            login = "any login in the system's keyring"
        return key_or_login(if_set("CODEX_API_KEY", env), login, "run `codex login`, or add CODEX_API_KEY to pass_env")

    def checks(self, installed: InstalledBackend) -> Iterator[Check]:
        yield version_check(installed)
        yield credential_check(installed, self)
        if not installed.contained:
            yield _sandbox_check(installed)


def _sandbox_check(installed: InstalledBackend) -> Check:
    name = sandbox_check_name(installed.name)
    probe = sandbox.probe(installed.settings, installed.env)
    if probe.problem:
        return Check(name, "warning", f"it cannot run commands: {probe.problem}. {sandbox.REMEDY}")
    return Check(name, "ok", "it can run commands" if probe.works else "it reports no problem")


def _sandbox_mode(request: AgentRequest) -> str:
    if request.contained:
        return _NO_SANDBOX
    return _SANDBOX_BY_ACCESS[request.access]


def _can_filter_rules(request: AgentRequest) -> bool:
    """The repository's own rules cannot be filtered, and a login in the keyring is filed under the home's path."""
    if request.allow_hooks and (request.cwd / ".codex" / "rules").exists():
        return False
    return not _uses_keyring(_read_config(codex_home(request.env) / "config.toml"))


def _uses_keyring(config: Value) -> bool:
    return config["cli_auth_credentials_store"].text in ("keyring", "auto")


def _loaded_instructions(request: AgentRequest) -> tuple[str, ...]:
    """The files of instructions that codex has read, or that it has been told to pass over."""
    if _must_distrust_folder(request):
        return ()
    return ("AGENTS.override.md", "AGENTS.md")


def _config_overrides(request: AgentRequest) -> list[str]:
    """Settings, in TOML, that come before those of the user's config.toml."""
    overrides = [
        'approval_policy="never"',
        "allow_login_shell=false",  # a login shell would replace the worker's PATH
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
    if request.effort:
        overrides.append(f"model_reasoning_effort={_quoted(request.effort)}")
    if request.instructions:
        users = _read_config(codex_home(request.env) / "config.toml")["developer_instructions"].text
        instructions = f"{users}\n\n{request.instructions}".strip()
        overrides.append(f"developer_instructions={_quoted(instructions)}")
    return overrides


def _mcp_overrides(request: AgentRequest) -> tuple[list[str], dict[str, str]]:
    """The settings for the backend's MCP servers, and the variables from which they take their headers."""
    overrides = []
    variables: dict[str, str] = {}
    for server in mcp.servers_for(request):
        entries = ["required=true", 'default_tools_approval_mode="approve"']
        if server.script:
            entries += [f"command={_quoted(mcp.SHELL)}", f"args=[{_quoted(server.script)}]"]
        if server.url:
            headers = []
            for header, value in server.headers.items():
                variable = f"MCP_SECRET_{len(variables)}"
                variables[variable] = value
                headers.append(f"{_quoted(header)}={_quoted(variable)}")
            entries += [f"url={_quoted(server.url)}", f"env_http_headers={{{','.join(headers)}}}"]
        overrides.append(f"mcp_servers.{server.name}={{{','.join(entries)}}}")
    return overrides, variables


def _blaming_mcp_server(request: AgentRequest, failure: Failure) -> Failure:
    """A server that does not start reads like a fault of the provider's network."""
    if not request.backend.mcp_servers or not _MCP_CLIENT.search(failure.message):
        return failure
    hint = f"Check mcp_servers under [backends.{request.name}]."
    return Failure.of(Category.CONFIG, f"codex could not use an MCP server: {failure.message}", hint=hint)


def _quoted(text: str) -> str:
    """As a string of TOML, which is one of JSON but for one control character."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _trust_override(folder: Path, level: str) -> str:
    quoted = _quoted(str(folder.resolve()))
    return f'projects={{{quoted}={{trust_level="{level}"}}}}'


def _must_distrust_folder(request: AgentRequest) -> bool:
    """True only of a folder with settings of its own, because codex then skips its AGENTS.md too."""
    return not request.allow_hooks and (request.cwd / ".codex").exists()


def _read_config(path: Path) -> Value:
    try:
        return Value(tomllib.loads(read_small(path)))
    except tomllib.TOMLDecodeError:
        return Value()
