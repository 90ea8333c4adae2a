"""Reads the events of `codex exec --json`, and what only its session file holds."""

import re
import shlex
from dataclasses import replace

from shunter.model.failures import Category, Failure
from shunter.model.job import Source
from shunter_worker.backends.base import AgentOutcome, AgentRequest
from shunter_worker.backends.codex.denials import sandbox_denial
from shunter_worker.backends.codex.rollouts import PATCH_TOOL, SHELL_TOOL, Rollouts
from shunter_worker.backends.codex.sandbox import BROKEN_SANDBOX, CommandTally
from shunter_worker.backends.reading.json_lines import EventReader
from shunter_worker.backends.reading.value import Value
from shunter_worker.backends.steps import Step
from shunter_worker.process.types import Exit

_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search", "collab_tool_call")
_TOOL_OUTPUT_CHARS = 2000  # how much of a tool's output is searched for the sandbox's words
_SUBAGENT_AT_WORK = ("pending_init", "running")
_MCP_START_FAILED = re.compile(r"required MCP servers failed to initialize.*")
_REJECTED_TOOL_CALL = re.compile(r"codex_core::tools.{0,80}?((?:patch rejected|command rejected|Rejected\().*)")
_RETRY = re.compile(r"Reconnecting\.\.\. (?:\d+/\d+ \((?P<reason>.*)\)$)?", re.DOTALL)
_WEBSOCKET_URL = re.compile("wss?://")


class CodexReader(EventReader):
    """The answer is the last message of a completed turn."""

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._last_error = ""  # since the last completed item
        self._fell_back_to_https = False
        self._commands = CommandTally()
        self.subscribe(self._tally_denial)
        self._rollouts = Rollouts(self, "")
        self._reported_usage = Value()

    def finish(self, exit: Exit) -> AgentOutcome:
        outcome = super().finish(exit)
        return replace(outcome, failed_command=self._commands.doubtful_output)

    def _tally_denial(self, step: Step) -> None:
        """A sandbox that cannot start may read as a denial, for which codex prints no event."""
        if step.denied:
            self._commands.note(step.error or "")

    def on_event(self, event: Value) -> None:
        match event["type"].text:
            case "thread.started":
                self.session_id = event["thread_id"].text
                self._rollouts = Rollouts(self, self.session_id)
            case "item.started" if event["item"]["type"].text in _TOOLS:
                self.note_progress()
                self._start_tool(event["item"])
            case "item.completed":
                self._on_item(event["item"])
            case "error":
                self._on_error(event["message"].text)
            case "turn.completed":
                self.failure = None
                self._reported_usage = event["usage"]
                self._end_turn()
            case "turn.failed":
                self.failure = self._turn_failure(event["error"])
                self._end_turn()

    def catch_up(self) -> None:
        self._rollouts.read()

    def stated_outcome(self, exit: Exit) -> str | Failure | None:
        self.read_last_line()
        if self._last_error:
            self.stuck_on = self.failure_from(self._last_error)
        self.catch_up()
        if self._reported_usage:
            self.spending.settle(self._rollouts.total(self._reported_usage))
            self.note_usage()
        if not self._rollouts.found:  # which would name each call too
            for rejection in _REJECTED_TOOL_CALL.findall(self.stderr.text):
                self.warn_denied(rejection)
        broken_servers = _MCP_START_FAILED.search(self.stderr.text)
        if broken_servers and not self.turn_ended:  # its reason may read like a fault of the provider's network
            return Failure.of(Category.CONFIG, self.quote(broken_servers[0]))
        return super().stated_outcome(exit)

    def _end_turn(self) -> None:
        """codex now kills the commands and sub-agents that are still running."""
        self.catch_up()
        for step in self.open_calls.foreground:
            if step.tool == SHELL_TOOL:
                self.move_to_background(step.call_id)
        self.open_calls.look(at_once=True)
        self.end_turn()

    def _turn_failure(self, error: Value) -> Failure:
        message = error["message"].text or error.text or self._last_error
        failure = self.failure_from(message)
        if failure.category is Category.UNKNOWN and isinstance(Value.parse(message).raw, dict):
            return self.failure_from(message, status=400)  # the one status whose body codex prints bare
        return failure

    def _on_item(self, item: Value) -> None:
        item_type = item["type"].text
        if item_type == "error":
            if item["message"].text.startswith("Falling back from WebSockets"):
                self._fell_back_to_https = True
            return
        self._last_error = ""
        self.note_progress()
        if item_type == "agent_message":
            self.emit(Step("said", item["text"].text))
            if item["phase"].text != "commentary":
                self.answer = item["text"].text
        if item_type in _TOOLS:
            self._end_tool(item)
            self.catch_up()
            self._end_stopped_subagents(item)

    def _start_tool(self, item: Value) -> None:
        self.answer = ""  # what came before a tool call announced it
        call_id = item["id"].text
        match item["type"].text:
            case "command_execution":
                self.start_call("ran", call_id, SHELL_TOOL, _unwrapped(item["command"].text))
            case "file_change":
                self.start_call("edited", call_id, PATCH_TOOL, _paths(item))
            case "web_search":
                self.start_call("searched", call_id, "web_search", item["query"].text)
            case _:
                self.start_call("ran", call_id, item["tool"].text, item.first_text("prompt", "server"))

    def _end_tool(self, item: Value) -> None:
        call_id = item["id"].text
        if self.open_calls.get(call_id) is None:
            self._start_tool(item)
        status = item["status"].text
        if item["type"].text == "web_search":
            # codex gives no reason for a failed search, so the query stands for one.
            error = item["query"].text if status == "failed" else None
            self.end_call(call_id, error=error, sources=_sources(item))
            return
        if status == "failed":
            self._on_failed_tool(item)
        if item["type"].text in ("command_execution", "file_change"):
            output = item["aggregated_output"].text[:_TOOL_OUTPUT_CHARS]
            self._commands.note(output if status == "failed" else None)
        denial = self._denial(item)
        error = denial
        if error is None and status == "failed":
            error = ""
        exit_code = None
        if item["exit_code"].number is not None:
            exit_code = item["exit_code"].count
        printed = item["aggregated_output"].text
        self.end_call(call_id, error=error, denied=denial is not None, output=printed, exit_code=exit_code)

    def _denial(self, item: Value) -> str | None:
        output = item["aggregated_output"].text
        if item["status"].text == "declined":
            return ""
        if BROKEN_SANDBOX.match(output[:_TOOL_OUTPUT_CHARS]):
            return None
        return sandbox_denial(self.request, _unwrapped(item["command"].text), item["exit_code"].count, output)

    def _end_stopped_subagents(self, item: Value) -> None:
        """A sub-agent's own file does not tell being stopped by the agent from being killed as codex exits."""
        was_stopped = item["tool"].text.startswith(("close", "interrupt"))
        for thread_id, state in item["agents_states"].fields.items():
            if was_stopped or Value(state)["status"].text not in _SUBAGENT_AT_WORK:
                self.end_call(thread_id)

    def _on_failed_tool(self, item: Value) -> None:
        broken = BROKEN_SANDBOX.match(item["aggregated_output"].text[:_TOOL_OUTPUT_CHARS])
        if broken:
            self.warn(f"A command reported that a sandbox did not start: {broken[0]}")
        elif item["type"].text == "file_change":
            self.warn(f"An edit was not applied: {_paths(item)}")

    def _on_error(self, message: str) -> None:
        retry = _RETRY.match(message)
        if not retry:
            self._last_error = message
            self.emit(Step("error", message))
            return
        self.answer = ""  # it came from a reply that broke off
        failure = self.failure_from(retry["reason"] or message)
        self.note_retry(failure, weight=self._retry_weight(message, failure))

    def _retry_weight(self, message: str, failure: Failure) -> int:
        over_https = self._fell_back_to_https or "Connection failed: error sending request" in message
        if not over_https and (_WEBSOCKET_URL.search(message) or failure.category is Category.NETWORK):
            # Trouble with its WebSocket is not the provider's: after five quick tries codex falls back to HTTPS.
            return 0
        if failure.category is Category.RATE_LIMIT and failure.retry_at is None:
            # On a 429 it sleeps for the Retry-After, which may be an hour, and does not say so.
            return 2
        return 1


def _unwrapped(command: str) -> str:
    """The command as the model wrote it, without the `bash -c` that codex puts around it."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    if len(words) == 3 and words[1] in ("-c", "-lc"):
        return words[2]
    return command


def _paths(file_change: Value) -> str:
    return ", ".join(change["path"].text for change in file_change["changes"])


def _sources(search: Value) -> tuple[Source, ...]:
    pages = (*search["results"], *search["action"]["sources"], search["action"])
    return tuple(Source(title=page["title"].text, url=page["url"].text) for page in pages if page["url"])
