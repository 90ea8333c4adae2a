"""Anthropic's Claude Code, run as `claude -p --output-format stream-json`."""

import json
import re
import sys
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from shunter.model.failures import Category, Failure
from shunter.model.job import Usage
from shunter.settings.sections import BackendSettings
from shunter_worker.backends import stdin
from shunter_worker.backends.base import AgentRequest, Credential
from shunter_worker.backends.cli_files import home, key_or_login, read_small
from shunter_worker.backends.reading.buffers import Value
from shunter_worker.backends.reading.json_lines import EventReader
from shunter_worker.classify import plausible
from shunter_worker.process.types import Command

RETRIES = 3

# Values of the result's fields that settle the cause.
_CODES = {
    "usage_limit_reached": Category.QUOTA,
    "connection_failed": Category.NETWORK,
    "unexpected_response": Category.NETWORK,
    "request_timeout": Category.TIMEOUT,
    "prompt_too_long": Category.CONTEXT_OVERFLOW,
    "refusal": Category.REFUSED,
    "error_max_turns": Category.LIMIT,
    "error_max_budget_usd": Category.LIMIT,
    "error_max_structured_output_retries": Category.INVALID_OUTPUT,
    "aborted_tools": Category.CRASHED,
    "aborted_streaming": Category.CRASHED,
}
# Coarser ones, for when the error's text names no cause.
_KINDS = {
    "authentication_failed": Category.AUTH,
    "billing_error": Category.QUOTA,
    "rate_limit": Category.RATE_LIMIT,
    "overloaded": Category.OVERLOADED,
    "server_error": Category.OVERLOADED,
    "model_not_found": Category.CONFIG,
    "max_output_tokens": Category.TRUNCATED_OUTPUT,
    "error_during_execution": Category.CRASHED,
}
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_NO_SUCH_TOOL = re.compile(r"No such tool available: (\w{1,80})")
_LINKS = re.compile(r"^Links: (\[.*\])$", re.MULTILINE)


class ClaudeReader(EventReader):
    retries_at_start = RETRIES + 1  # its own last word names the cause better than its retry events do

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._error_kind = ""
        self._resets_at: float | None = None
        self._said = self._continued = ""
        self._searching: set[str] = set()
        self._message_id = ""
        self._before_message = Usage()

    def on_event(self, event: Value) -> None:
        self.session_id = event["session_id"].text or self.session_id
        match event["type"].text:
            case "assistant":
                self._on_assistant(event)
            case "user":
                self._on_user(event)
            case "system" if event["subtype"].text == "api_retry":
                self._on_retry(event)
            case "system" if event["subtype"].text == "model_fallback":
                self.warn(event["content"].text or "claude switched to another model")
            case "rate_limit_event":
                limit = event["rate_limit_info"]
                self._resets_at = limit["resetsAt"].number if limit["status"].text == "rejected" else None
            case "result":
                self._on_result(event)

    def _on_assistant(self, event: Value) -> None:
        message = event["message"]
        text = "".join(block["text"].text for block in message["content"])
        self._error_kind = "local_command" if event["local_command_outcome"] else event["error"].text
        if self._error_kind:
            self.stuck_on = self.failed(text)
            return
        if not event["aborted"]:
            self.progress()
        self._count(message)
        self._said = text
        for block in message["content"]:
            if block["type"].text == "tool_use":
                self._continued = ""
                if block["name"].text == "WebSearch" and len(self._searching) < 1000:
                    self._searching.add(block["id"].text[:200])

    def _count(self, message: Value) -> None:
        """Each block of a message is an event that repeats the message's usage."""
        if not (tokens := message["usage"]):
            return
        if message["id"].text != self._message_id:
            self._message_id, self._before_message = message["id"].text, self.usage or Usage()
        before, usage = self._before_message, _usage([tokens])
        self.spent(
            Usage(
                input_tokens=before.input_tokens + usage.input_tokens,
                output_tokens=before.output_tokens + usage.output_tokens,
                cached_tokens=before.cached_tokens + usage.cached_tokens,
            )
        )

    def _on_user(self, event: Value) -> None:
        for block in event["message"]["content"]:
            content = block["content"].text or "".join(part["text"].text for part in block["content"])
            if block["text"].text.startswith("Output token limit hit") and not event["parent_tool_use_id"]:
                # The result will hold only what comes after this point.
                self._continued = (self._continued + self._said)[: self.request.answer_bytes + 1]
                self._said = ""
            elif block["tool_use_id"].text in self._searching:
                self._searching.remove(block["tool_use_id"].text)
                self._on_search(content, failed=bool(block["is_error"]))
            elif block["is_error"] and (missing := _NO_SUCH_TOOL.search(content[:200])):
                self.warn(f"Denied at {self.request.access} access: {missing[1]}")

    def _on_search(self, content: str, *, failed: bool) -> None:
        links = [link for found in _LINKS.findall(content) for link in Value.parse(found)]
        for link in links:
            self.cite(link["title"].text, link["url"].text)
        error = re.search(r"^(?:Web search error|API Error).*", content, re.MULTILINE)
        self.searched(error=content if failed else error[0] if error and not links else None)

    def _on_retry(self, event: Value) -> None:
        status, wait_seconds = event["error_status"].count, min(event["retry_delay_ms"].count / 1000, 86400)
        text = f"API error {status} ({event['error'].text})" if status else "Connection error"
        failure = self.failed(f"{text}, and claude kept retrying", status=status or None)
        if status == 429:
            reset = datetime.now(UTC) + timedelta(seconds=wait_seconds)
            failure = failure.model_copy(update={"retry_at": reset})
        self.retrying(failure, wait_seconds=wait_seconds)

    def _on_result(self, event: Value) -> None:
        self.answered = True
        reported = list(event["modelUsage"]) or [event["usage"]]
        if any(reported) or event["total_cost_usd"]:
            self.usage = _usage(reported, event["total_cost_usd"].number)
        for denial in event["permission_denials"]:
            self.warn(f"Denied at {self.request.access} access: {denial['tool_name'].text}")
        failed = event["is_error"] or event["subtype"].text.startswith("error") or self._error_kind == "local_command"
        self.failure = self._failure(event) if failed or event["stop_reason"].text == "refusal" else None
        structured = event["structured_output"].raw
        if structured is not None:
            self.answer = json.dumps(structured, ensure_ascii=False, separators=(",", ":"))
        else:
            self.answer = self._continued + event["result"].text

    def _failure(self, event: Value) -> Failure:
        codes = [event[field].text for field in ("api_error", "terminal_reason", "subtype", "stop_reason")]
        text = event["result"].text or "\n".join(error.text for error in event["errors"]) or " ".join(codes)
        category = next((_CODES[code] for code in codes if code in _CODES), None)
        failure = self.failed(text, category=category, status=event["api_error_status"].count or None)
        kind = _KINDS.get(self._error_kind) or _KINDS.get(event["subtype"].text)
        if failure.category is Category.UNKNOWN and kind:
            failure = self.failed(text, category=kind)
        if failure.category is Category.QUOTA and self._resets_at and self._resets_at < 1e10:
            reset = plausible(datetime.fromtimestamp(self._resets_at, UTC), datetime.now(UTC))
            return failure.model_copy(update={"retry_at": reset or failure.retry_at})
        return failure


def _usage(reports: list[Value], cost_usd: float | None = None) -> Usage:
    def total(*spellings: str) -> int:
        return sum(report[name].count for report in reports for name in spellings)

    cached = total("cache_read_input_tokens", "cacheReadInputTokens")
    fresh = total("input_tokens", "inputTokens", "cache_creation_input_tokens", "cacheCreationInputTokens")
    output = total("output_tokens", "outputTokens")
    return Usage(input_tokens=fresh + cached, output_tokens=output, cached_tokens=cached, cost_usd=cost_usd)


class Claude:
    key_variables: tuple[str, ...] = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")

    def command(self, request: AgentRequest) -> Command:
        argv = [*request.backend.command, "-p", "--output-format", "stream-json", "--verbose", *_permissions(request)]
        env = {"CLAUDE_CODE_MAX_RETRIES": str(RETRIES), "DISABLE_AUTOUPDATER": "1", **request.env}
        env |= {"TZ": "UTC", "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
        prompt = stdin.not_a_command(request.prompt)
        if not request.allow_hooks:
            # Beside hooks, a project's settings can name a command that fetches a key, and redirect the API.
            argv += ["--setting-sources", "user", "--settings", '{"disableAllHooks":true}']
            prompt = stdin.with_pointer(prompt, request.cwd, "CLAUDE.md", ".claude/CLAUDE.md")
        if not request.allow_hooks or request.access == "read-only":
            argv.append("--strict-mcp-config")
        if model := request.model or request.backend.model:
            argv += ["--model", model]
        if request.max_cost_usd is not None:
            argv += ["--max-budget-usd", f"{max(request.max_cost_usd, 1e-6):.6f}".rstrip("0").rstrip(".")]
        if request.schema is not None and stdin.claude_takes(request.schema):
            argv += ["--json-schema", json.dumps(request.schema)]
        else:
            prompt = stdin.with_schema(prompt, request.schema)
        return Command(argv, env, request.cwd, stdin.encode(prompt))

    def reader(self, request: AgentRequest) -> ClaudeReader:
        return ClaudeReader(request)

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential:
        if cloud := next((name for name in _CLOUDS if env.get(name, "") not in ("", "0", "false")), None):
            return Credential(f"the cloud account that {cloud} selects", found=True)
        folder = home(env, "CLAUDE_CONFIG_DIR", ".claude")
        settings = Value.parse(read_small(folder / "settings.json"))
        login = f"the login in {path}" if (path := folder / ".credentials.json").is_file() else None
        order = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
        key = next((name for name in order if env.get(name) or settings["env"][name]), None)
        if key is None and settings["apiKeyHelper"]:
            return Credential(f"the key from apiKeyHelper in {folder / 'settings.json'}", found=True)
        if key is None and login is None and sys.platform == "darwin":
            login = "any login in the macOS keychain"
        return key_or_login(key, login, "run `claude auth login`, or add ANTHROPIC_API_KEY to pass_env")


def _permissions(request: AgentRequest) -> list[str]:
    web = ["WebSearch", "WebFetch"] if request.search else []
    if request.access == "unsafe":
        return ["--permission-mode", "bypassPermissions"]
    if request.access == "edit":
        return ["--permission-mode", "acceptEdits", "--allowedTools", ",".join(["Bash", *web])]
    # Naming the tools, and not only the mode, keeps a user's allow rules from letting a write through.
    allowed = ["--allowedTools", ",".join(web)] if web else []
    return ["--permission-mode", "dontAsk", "--tools", ",".join(["Read", "Grep", "Glob", *web]), *allowed]
