"""OpenAI's codex, run as `codex exec --json`."""

import json
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from shunter.model.failures import Category, Failure
from shunter.model.job import Usage
from shunter.settings.sections import BackendSettings
from shunter.text import preview
from shunter_worker.backends import stdin
from shunter_worker.backends.base import AgentRequest, Credential
from shunter_worker.backends.cli_files import SessionFile, home, key_or_login, read_small
from shunter_worker.backends.reading.buffers import Value
from shunter_worker.backends.reading.json_lines import EventReader
from shunter_worker.process.types import Command, Exit

_SANDBOXES = {"read-only": "read-only", "edit": "workspace-write", "unsafe": "danger-full-access"}
_BROKEN_SANDBOX = re.compile(r"^bwrap: .*|^.{0,80}(?:error running landlock|sandbox-exec: sandbox_apply).*", re.M)
_DENIED = re.compile(r"^.{0,200}(?:Read-only file system|Operation not permitted)", re.M)
_REJECTED = re.compile(r"codex_core::tools.{0,80}?((?:patch rejected|command rejected|Rejected\().*)")
_RETRY = re.compile(r"Reconnecting\.\.\. (?:\d+/\d+ \((.*)\)$)?", re.DOTALL)
_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search", "collab_tool_call")


class CodexReader(EventReader):
    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._last_error = ""
        self._fell_back = False
        self._rollout: SessionFile | None = None

    def on_event(self, event: Value) -> None:
        match event["type"].text:
            case "thread.started":
                self.session_id = event["thread_id"].text
            case "item.started" if event["item"]["type"].text in _TOOLS:
                self.progress()
            case "item.completed":
                self._on_item(event["item"])
            case "error":
                self._on_error(event["message"].text)
            case "turn.completed":
                self.answered, self.failure = True, None
                self.usage = _usage(event["usage"])
            case "turn.failed":
                self.answered = True
                message = event["error"]["message"].text or event["error"].text or self._last_error
                self.failure = self.failed(message)
                if self.failure.category is Category.UNKNOWN and isinstance(Value.parse(message).raw, dict):
                    self.failure = self.failed(message, status=400)  # the one status whose body codex prints bare

    def _on_item(self, item: Value) -> None:
        kind = item["type"].text
        if kind == "error":
            self._fell_back |= item["message"].text.startswith("Falling back from WebSockets")
            return
        self._last_error = ""
        self.progress()
        if kind == "agent_message" and item["phase"].text != "commentary":
            self.answer = item["text"].text
        if kind in _TOOLS:
            self.answer = ""  # what came before a tool call announced it
            self._on_tool(item)
        if self.request.max_tokens is not None:
            self._read_rollout()

    def _on_tool(self, item: Value) -> None:
        status, output = item["status"].text, item["aggregated_output"].text[:2000]
        if item["type"].text == "web_search":
            self.searched(error=item["query"].text if status == "failed" else None)
            for source in (*item["results"], *item["action"]["sources"], item["action"]):
                self.cite(source["title"].text, source["url"].text)
        elif status == "failed" and (broken := _BROKEN_SANDBOX.match(output)):
            self.warn(f"codex's sandbox cannot run commands on this host (see `shunter doctor`): {broken[0]}")
        elif status == "declined":
            self.warn(f"Denied at {self.request.access} access: {item['command'].text or item['type'].text}")
        elif status == "failed" and item["type"].text == "file_change":
            self.warn(f"An edit was not applied: {', '.join(change['path'].text for change in item['changes'])}")

    def _on_error(self, message: str) -> None:
        if not (retry := _RETRY.match(message)):
            self._last_error = message
            return
        self.answer = ""  # it came from a reply that broke off
        failure = self.failed(retry[1] or message)
        # Trouble with its WebSocket is not the provider's: after five quick tries codex falls back to HTTPS.
        over_https = "Connection failed: error sending request" in message or self._fell_back
        if not over_https and (re.search("wss?://", message) or failure.category is Category.NETWORK):
            self.retrying(failure, weight=0)
        else:
            # On a 429 it sleeps for the Retry-After, which may be an hour, and does not say so.
            hidden_wait = failure.category is Category.RATE_LIMIT and failure.retry_at is None
            self.retrying(failure, weight=2 if hidden_wait else 1)

    def _read_rollout(self) -> None:
        """Only the session's file has the usage of a turn that has not ended well, and what the sandbox denied."""
        if self._rollout is None and re.fullmatch(r"[\w-]{1,64}", self.session_id):
            sessions = home(self.request.env, "CODEX_HOME", ".codex") / "sessions"
            days = (sessions / f"{datetime.now(UTC) - timedelta(days=ago):%Y/%m/%d}" for ago in (0, 1))
            with suppress(OSError, StopIteration):
                path = next(path for day in days for path in day.glob(f"*{self.session_id}.jsonl"))
                self._rollout = SessionFile(path, b'"payload"')
        for record in self._rollout.new_records() if self._rollout else ():
            self.spent(_usage(record["payload"]["info"]["total_token_usage"]))
            output = record["payload"]["output"].text[:2000]
            if re.search(r"exited with code [1-9]", output) and (denied := _DENIED.search(output)):
                self.warn(f"Denied at {self.request.access} access: {denied[0]}")

    def outcome(self, exit: Exit) -> str | Failure | None:
        if self._last_error:
            self.stuck_on = self.failed(self._last_error)
        outcome = super().outcome(exit)
        reported = self.usage if isinstance(outcome, str) else None
        self._read_rollout()
        self.usage = reported or self.usage
        for rejection in _REJECTED.findall(self.stderr.text):
            self.warn(f"Denied at {self.request.access} access: {rejection}")
        return outcome


def _usage(tokens: Value) -> Usage | None:
    if not tokens:
        return None
    return Usage(
        input_tokens=tokens["input_tokens"].count,
        output_tokens=tokens["output_tokens"].count,
        cached_tokens=tokens["cached_input_tokens"].count,
    )


class Codex:
    key_variables: tuple[str, ...] = ("CODEX_API_KEY",)

    def command(self, request: AgentRequest) -> Command:
        temporary = request.scratch / "tmp"
        temporary.mkdir(parents=True, exist_ok=True)
        argv = [*request.backend.command, "exec", "--json", "--sandbox", _SANDBOXES[request.access]]
        argv += ["--skip-git-repo-check", "--cd", str(request.cwd)]
        argv += [part for override in _overrides(request) for part in ("-c", override)]
        if request.access == "read-only":
            argv.append("--ignore-rules")  # a command that a rule allows runs outside the sandbox
        if request.allow_hooks:
            argv.append("--dangerously-bypass-hook-trust")
        if model := request.model or request.backend.model:
            argv += ["--model", model]
        prompt = request.prompt
        if _distrusted(request):
            prompt = stdin.with_pointer(prompt, request.cwd, "AGENTS.md")
        if request.schema is not None and stdin.codex_takes(request.schema):
            (request.scratch / "schema.json").write_text(json.dumps(request.schema))
            argv += ["--output-schema", str(request.scratch / "schema.json")]
        else:
            prompt = stdin.with_schema(prompt, request.schema)
        env = {**request.env, "TZ": "UTC", "TMPDIR": str(temporary)}
        return Command([*argv, "-"], env, request.cwd, stdin.encode(prompt))

    def reader(self, request: AgentRequest) -> CodexReader:
        return CodexReader(request)

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential:
        folder = home(env, "CODEX_HOME", ".codex")
        config = Value()
        with suppress(tomllib.TOMLDecodeError):
            config = Value(tomllib.loads(read_small(folder / "config.toml")))
        name = config["model_provider"].text
        provider = config["model_providers"][name]
        if variable := provider["env_key"].text:
            return key_or_login(variable if env.get(variable) else None, None, f"add {variable} to pass_env")
        if provider and not provider["requires_openai_auth"]:
            return Credential(f"whatever the provider '{name}' in {folder / 'config.toml'} uses", found=True)
        login = f"the login in {folder / 'auth.json'}" if (folder / "auth.json").is_file() else None
        if config["cli_auth_credentials_store"].text in ("keyring", "auto"):
            login = login or "any login in the system's keyring"
        key = "CODEX_API_KEY" if env.get("CODEX_API_KEY") else None
        return key_or_login(key, login, "run `codex login`, or add CODEX_API_KEY to pass_env")


def _overrides(request: AgentRequest) -> list[str]:
    overrides = [
        'approval_policy="never"',
        "features.unbounded_connection_retries=false",
        "sandbox_workspace_write.exclude_slash_tmp=true",  # other attempts' folders are there
    ]
    if request.allow_hooks or _distrusted(request):
        folder = json.dumps(str(request.cwd.resolve()), ensure_ascii=False)
        overrides.append(f'projects={{{folder}={{trust_level="{"trusted" if request.allow_hooks else "untrusted"}"}}}}')
    if not request.allow_hooks:
        overrides.append("features.hooks=false")
    if request.search:
        overrides.append('web_search="live"')
    return overrides


def _distrusted(request: AgentRequest) -> bool:
    """Said only of a folder with settings of its own, because codex then skips its AGENTS.md too."""
    return not request.allow_hooks and (request.cwd / ".codex").exists()


def sandbox_problem(backend: BackendSettings, env: Mapping[str, str]) -> str | None:
    """Why codex's sandbox cannot run a command on this host, or None if it can. No model is called."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                [*backend.command, "sandbox", "--", "true"],
                env={**env, "TMPDIR": folder},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"`codex sandbox` did not run: {preview(str(error))}"
    if done.returncode == 0:
        return None
    said = done.stderr.decode(errors="replace").strip()
    broken = _BROKEN_SANDBOX.search(said)
    return preview(broken[0] if broken else said.rpartition("\n")[2]) or f"exit code {done.returncode}"
