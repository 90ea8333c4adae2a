"""Runs Claude Code as `claude -p --output-format stream-json`."""

import base64
import json
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from shunter.settings.backends import BackendSettings
from shunter.store.host_files import KeptFiles
from shunter_worker.backends import mcp, stdin
from shunter_worker.backends.base import Adapter, AgentRequest, Check, Credential, InstalledBackend
from shunter_worker.backends.checks import credential_check, version_check
from shunter_worker.backends.claude.files import files_kept_for
from shunter_worker.backends.claude.needs import needs_of
from shunter_worker.backends.claude.reader import RETRIES, ClaudeReader
from shunter_worker.backends.claude.sessions import ClaudeSessions
from shunter_worker.backends.cli_files import home, key_or_login, login_in, read_small
from shunter_worker.backends.instructions import instructed
from shunter_worker.backends.native_schemas import COMMON_KEYWORDS, Schema, is_object_within, is_plain, subschemas
from shunter_worker.backends.reading.value import Value
from shunter_worker.process.types import Command
from shunter_worker.sandbox.needs import Needs

_CLOUD_SWITCHES = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_KEYS_BY_PRECEDENCE = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
_SCHEMA_KEYWORDS = COMMON_KEYWORDS | {"default", "examples", "minLength", "maxLength", "uniqueItems"}
_SCHEMA_BYTES = 64 * 1024  # it goes in one argument, which Linux caps at 128 KiB
_TOOL_PROPERTY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class Claude(Adapter):
    """The adapter for `type = "claude"`."""

    key_variables: tuple[str, ...] = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    install_hint = "Install it with `npm install -g @anthropic-ai/claude-code`."
    sessions = ClaudeSessions()
    efforts = ("low", "medium", "high", "xhigh", "max")

    def command(self, request: AgentRequest) -> Command:
        defaults = {"CLAUDE_CODE_MAX_RETRIES": str(RETRIES), "DISABLE_AUTOUPDATER": "1"}
        env = {**defaults, **request.env, "TZ": "UTC", "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}

        argv = [*request.backend.command, "-p", "--output-format", "stream-json", "--verbose", *_permissions(request)]
        argv.append("--include-partial-messages")  # the only sign of life in a long reply, and of its true length
        if request.contained:
            env["IS_SANDBOX"] = "1"  # without it, claude refuses to lift its permissions for root
        loaded = ("CLAUDE.md", ".claude/CLAUDE.md") if request.allow_hooks else ()
        prompt = instructed(stdin.not_a_command(request.prompt), request, loaded=loaded)
        if not request.allow_hooks:
            # Beside hooks, a project's settings can name a command that fetches a key, and redirect the API.
            argv += ["--setting-sources", "user", "--settings", '{"disableAllHooks":true}']
        if not request.allow_hooks or request.access == "read-only":
            argv.append("--strict-mcp-config")
        if request.resumed:
            argv += ["--resume", request.resumed.id]
        if request.resumed and request.resumed.is_fork:  # or it would be offered the tools of the other job's access
            argv += ["--system-prompt-snapshot", "off"]
        if request.chosen_model:
            argv += ["--model", request.chosen_model]
        argv += _tuning_flags(request)
        if request.max_cost_usd is not None:
            argv += ["--max-budget-usd", _positive_decimal(request.max_cost_usd)]
        if request.schema is not None and takes_schema(request.schema):
            argv += ["--json-schema", json.dumps(request.schema)]
        else:
            prompt = stdin.with_schema(prompt, request.schema)
        if request.images:
            argv += ["--input-format", "stream-json"]
            prompt = _message_with_images(prompt, request)
        return Command(argv, env, request.cwd, stdin.encode(prompt))

    def reader(self, request: AgentRequest) -> ClaudeReader:
        return ClaudeReader(request)

    def needs(self, backend: BackendSettings, env: Mapping[str, str]) -> Needs:
        return needs_of(env)

    def kept_files(self, request: AgentRequest) -> list[KeptFiles]:
        return files_kept_for(request.env, request.cwd.resolve())

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential:
        folder = home(env, "CLAUDE_CONFIG_DIR", ".claude")
        settings_file = folder / "settings.json"
        settings = Value.parse(read_small(settings_file))
        for switch in _CLOUD_SWITCHES:
            if (settings["env"][switch].text or env.get(switch, "")) not in ("", "0", "false"):
                return Credential(f"the cloud account that {switch} selects", found=True)

        login = login_in(folder / ".credentials.json")
        advice = "run `claude auth login`, or add ANTHROPIC_API_KEY to pass_env"
        for variable in _KEYS_BY_PRECEDENCE:
            if env.get(variable) or settings["env"][variable]:
                return key_or_login(variable, login, advice)
        if settings["apiKeyHelper"]:
            return Credential(f"the key from apiKeyHelper in {settings_file}", found=True)
        if login is None and sys.platform == "darwin":
            login = "any login in the macOS keychain"
        return key_or_login(None, login, advice)

    def checks(self, installed: InstalledBackend) -> Iterator[Check]:
        yield version_check(installed)
        yield credential_check(installed, self)


def takes_schema(schema: Schema) -> bool:
    """Whether claude can be handed the schema. It becomes a tool's input, so it must describe an object."""
    if not is_object_within(schema, _SCHEMA_BYTES):
        return False
    if not all(is_plain(node, _SCHEMA_KEYWORDS) for node, _ in subschemas(schema)):
        return False
    return all(_TOOL_PROPERTY_NAME.fullmatch(name) for name in schema.get("properties", {}))


def _permissions(request: AgentRequest) -> list[str]:
    web_tools = ["WebSearch", "WebFetch"] if request.search else []
    allowed = [*web_tools, *(f"mcp__{name}" for name in request.backend.mcp_servers)]
    if request.access == "unsafe" or (request.access == "edit" and request.contained):
        return ["--permission-mode", "bypassPermissions"]
    if request.access == "edit":
        return ["--permission-mode", "acceptEdits", "--allowedTools", ",".join(["Bash", *allowed])]
    # Naming the tools, and not only the mode, keeps a user's allow rules from letting a write through.
    flags = ["--permission-mode", "dontAsk", "--tools", ",".join(["Read", "Grep", "Glob", *web_tools])]
    if allowed:
        flags += ["--allowedTools", ",".join(allowed)]
    return flags


def _tuning_flags(request: AgentRequest) -> list[str]:
    flags = []
    if request.effort:
        flags += ["--effort", request.effort]
    if request.instructions:
        instructions_file = request.scratch / "instructions.md"
        mcp.write_private(instructions_file, request.instructions)
        flags += ["--append-system-prompt-file", str(instructions_file)]
    servers: dict[str, Any] = {}
    for server in mcp.servers_for(request):
        if server.url:
            servers[server.name] = {"type": "http", "url": server.url, "headers": server.headers}
        else:
            servers[server.name] = {"command": mcp.SHELL, "args": [server.script]}
    if servers:
        config_file = request.scratch / "mcp.json"
        mcp.write_private(config_file, json.dumps({"mcpServers": servers}))
        flags += ["--mcp-config", str(config_file)]
    return flags


def _message_with_images(prompt: str, request: AgentRequest) -> str:
    """The prompt as a line of `--input-format stream-json`."""
    content: list[dict[str, Any]] = []
    for image in request.images:
        data = base64.b64encode(image.content).decode()
        source = {"type": "base64", "media_type": f"image/{image.format}", "data": data}
        content += [{"type": "text", "text": f"The image {image.path}:"}, {"type": "image", "source": source}]
    content.append({"type": "text", "text": prompt})
    return json.dumps({"type": "user", "message": {"role": "user", "content": content}}, ensure_ascii=False) + "\n"


def _positive_decimal(amount: float) -> str:
    """At least a millionth, written without an exponent or trailing zeros."""
    return f"{max(amount, 1e-6):.6f}".rstrip("0").rstrip(".")
