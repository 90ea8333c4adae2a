"""Reads the events of `codex exec --json`, and what only its session file holds."""

import re

from shunter.model.failures import Category, Failure
from shunter.model.job import Usage
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.codex.files import find_session_file
from shunter_worker.backends.codex.sandbox import BROKEN_SANDBOX
from shunter_worker.backends.events import Searched, SourceFound
from shunter_worker.backends.reading.json_lines import EventReader
from shunter_worker.backends.reading.session_file import SessionFile
from shunter_worker.backends.reading.value import Value
from shunter_worker.process.types import Exit

_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search", "collab_tool_call")
_TOOL_OUTPUT_CHARS = 2000  # how much of a tool's output is searched for the sandbox's words
_COMMAND_FAILED = re.compile(r"exited with code [1-9]")
_DENIED_BY_SANDBOX = re.compile(r"^.{0,200}(?:Read-only file system|Operation not permitted)", re.M)
_REJECTED_TOOL_CALL = re.compile(r"codex_core::tools.{0,80}?((?:patch rejected|command rejected|Rejected\().*)")
_RETRY = re.compile(r"Reconnecting\.\.\. (?:\d+/\d+ \((?P<reason>.*)\)$)?", re.DOTALL)
_WEBSOCKET_URL = re.compile("wss?://")


class CodexReader(EventReader):
    """The answer is the last message of a completed turn."""

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._last_error = ""  # since the last completed item
        self._fell_back_to_https = False
        self._session_file: SessionFile | None = None

    def on_event(self, event: Value) -> None:
        match event["type"].text:
            case "thread.started":
                self.session_id = event["thread_id"].text
            case "item.started" if event["item"]["type"].text in _TOOLS:
                self.note_progress()
            case "item.completed":
                self._on_item(event["item"])
            case "error":
                self._on_error(event["message"].text)
            case "turn.completed":
                self.answered = True
                self.failure = None
                self.usage = _usage(event["usage"])
            case "turn.failed":
                self.answered = True
                self.failure = self._turn_failure(event["error"])

    def stated_outcome(self, exit: Exit) -> str | Failure | None:
        if self._last_error:
            self.stuck_on = self.failure_from(self._last_error)
        outcome = super().stated_outcome(exit)
        reported_usage = self.usage
        self._read_session_file()
        if isinstance(outcome, str) and reported_usage:
            self.usage = reported_usage  # a completed turn's own total comes before the file's
        for rejection in _REJECTED_TOOL_CALL.findall(self.stderr.text):
            self.warn_denied(rejection)
        return outcome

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
        if item_type == "agent_message" and item["phase"].text != "commentary":
            self.answer = item["text"].text
        if item_type in _TOOLS:
            self.answer = ""  # what came before a tool call announced it
            self._on_tool(item)
        if self.request.max_tokens is not None:
            self._read_session_file()

    def _on_tool(self, item: Value) -> None:
        if item["type"].text == "web_search":
            self._on_search(item)
        elif item["status"].text == "declined":
            self.warn_denied(item["command"].text or item["type"].text)
        elif item["status"].text == "failed":
            self._on_failed_tool(item)

    def _on_search(self, item: Value) -> None:
        if item["status"].text == "failed":
            self.emit(Searched(error=item["query"].text))  # codex gives no reason, so the query stands for one
        else:
            self.emit(Searched())
        for source in (*item["results"], *item["action"]["sources"], item["action"]):
            self.emit(SourceFound(source["title"].text, source["url"].text))

    def _on_failed_tool(self, item: Value) -> None:
        broken = BROKEN_SANDBOX.match(item["aggregated_output"].text[:_TOOL_OUTPUT_CHARS])
        if broken:
            self.warn(f"codex's sandbox cannot run commands on this host (see `shunter doctor`): {broken[0]}")
        elif item["type"].text == "file_change":
            paths = ", ".join(change["path"].text for change in item["changes"])
            self.warn(f"An edit was not applied: {paths}")

    def _on_error(self, message: str) -> None:
        retry = _RETRY.match(message)
        if not retry:
            self._last_error = message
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

    def _read_session_file(self) -> None:
        """Only the session's file has the usage of a turn that has not ended well, and what the sandbox denied."""
        if self._session_file is None:
            path = find_session_file(self.request.env, self.session_id)
            if path is None:
                return
            self._session_file = SessionFile(path, b'"payload"')
        for record in self._session_file.new_records():
            payload = record["payload"]
            self.note_usage(_usage(payload["info"]["total_token_usage"]))
            output = payload["output"].text[:_TOOL_OUTPUT_CHARS]
            if _COMMAND_FAILED.search(output):
                denied = _DENIED_BY_SANDBOX.search(output)
                if denied:
                    self.warn_denied(denied[0])


def _usage(tokens: Value) -> Usage | None:
    if not tokens:
        return None
    return Usage(
        input_tokens=tokens["input_tokens"].count,
        output_tokens=tokens["output_tokens"].count,
        cached_tokens=tokens["cached_input_tokens"].count,
    )
