"""Reads the events of `claude -p --output-format stream-json`."""

import json
from collections import deque
from datetime import UTC, datetime, timedelta

from shunter.model import clock
from shunter.model.failures import Category, Failure
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.claude import tools
from shunter_worker.backends.claude.recent_messages import RecentMessages
from shunter_worker.backends.claude.usage import ClaudeUsage
from shunter_worker.backends.reading.buffers import LineFilter
from shunter_worker.backends.reading.json_lines import EventReader
from shunter_worker.backends.reading.open_calls import MOST_OPEN_CALLS
from shunter_worker.backends.reading.value import Value
from shunter_worker.backends.steps import Step
from shunter_worker.classify import plausible
from shunter_worker.process.types import Ending, Exit, Stream

RETRIES = 3
"""How often claude is told to retry a request by itself."""

# Values of the result's fields that settle the cause.
_CATEGORY_BY_CODE = {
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
_CATEGORY_BY_ERROR_TYPE = {
    "authentication_failed": Category.AUTH,
    "billing_error": Category.QUOTA,
    "rate_limit": Category.RATE_LIMIT,
    "overloaded": Category.OVERLOADED,
    "server_error": Category.OVERLOADED,
    "model_not_found": Category.CONFIG,
    "max_output_tokens": Category.TRUNCATED_OUTPUT,
    "error_during_execution": Category.CRASHED,
}
_LOCAL_COMMAND = "local_command"  # our own error type: claude ran the prompt as a command, and asked no model
_LONGEST_RETRY_SECONDS = 86400
_LATEST_EPOCH_SECONDS = 1e10  # a larger number is no time in seconds, and may not fit a datetime
# --include-partial-messages adds these. They are some 300 bytes for every few words, which the whole message repeats.
_PARTIAL_EVENTS = (b'{"type":"stream_event"', b'{"type":"system","subtype":"status","status":"requesting"')


class ClaudeReader(EventReader):
    """The answer is in the last `result` event. Background work that ends after one begins another turn."""

    retries_at_start = RETRIES + 1  # its own last word names the cause better than its retry events do
    outlives_its_turn = True

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._error_type = ""  # of the last assistant message, if that was an error
        self._quota_resets_at: float | None = None  # in seconds since the epoch
        self._last_text = ""
        self._earlier_pieces = ""  # of an answer that was continued after the model's output limit
        self._has_result = False
        self._has_structured_answer = False
        self._has_subagents = False
        self._calls_of_reply: deque[str] = deque(maxlen=MOST_OPEN_CALLS)
        self._denied_calls: set[str] = set()  # whose results have not come yet
        self._foreground_tasks: dict[str, Step] = {}  # by task id. A timeout may yet move one to the background
        self._usage = ClaudeUsage(request, self.spending, self.started_at)
        self._log_filter = LineFilter(*_PARTIAL_EVENTS)
        self._recent = RecentMessages()

    def feed(self, stream: Stream, data: bytes) -> bytes:
        super().feed(stream, data)
        if stream == "stdout":
            return self._log_filter.add(data)
        return data

    def on_event(self, event: Value) -> None:
        self.session_id = event["session_id"].text or self.session_id
        self._recent.note(event, self.event_bytes)
        match event["type"].text:
            case "stream_event":
                self._on_stream_event(event["event"])
            case "assistant":
                self._on_assistant(event)
            case "user":
                self._on_user(event)
            case "system":
                self._on_system(event)
            case "rate_limit_event":
                self._on_rate_limit(event["rate_limit_info"])
            case "result":
                self._on_result(event)

    def unwritten(self, transcript: bytes) -> str | None:
        return self._recent.missing_from(transcript)

    def catch_up(self) -> None:
        if self._has_subagents:
            self._usage.read_subagent_files(self.session_id)
            self.note_usage()

    def stated_outcome(self, exit: Exit) -> str | Failure | None:
        self.read_last_line()
        if exit.ending is Ending.LINGERED and self._has_result:
            self.turn_ended = True  # ending its servers may have begun another turn
        if not self.answered:
            self.catch_up()
            self._usage.count_broken_message()
            self.note_usage()
        return super().stated_outcome(exit)

    def _on_system(self, event: Value) -> None:
        match event["subtype"].text:
            case "init":
                self.turn_ended = False
                for server in event["mcp_servers"]:
                    if server["status"].text in ("failed", "needs-auth"):
                        self.warn(f"claude could not use the MCP server {server['name'].text}, and ran without it")
            case "api_retry":
                self._on_retry(event)
            case "model_fallback":
                self.warn(event["content"].text or "claude switched to another model")
            case "permission_denied" if self.open_calls.get(event["tool_use_id"].text):
                self._denied_calls.add(event["tool_use_id"].text)
            case "task_started":
                self._on_task_started(event)
            case "task_updated":
                self._on_task_changed(event["task_id"].text, event["patch"])
            case "task_notification":
                self._on_task_changed(event["task_id"].text, event)

    def _on_stream_event(self, event: Value) -> None:
        match event["type"].text:
            case "message_start":
                self.enforce_caps()
                self._end_abandoned_calls()
                self._usage.on_message_start(event["message"])
                self.emit(Step("said", "", "continues"))
                self.note_usage()
            case "content_block_delta":
                self._usage.on_piece(event["delta"].first_text("text", "thinking", "partial_json"))
                self.emit(Step("said", event["delta"]["text"].text, "continues"))
            case "message_delta":
                self._usage.on_message_end(event["usage"])
                self.note_usage()

    def _end_abandoned_calls(self) -> None:
        """The model is asked again only when its calls have ended. One from a reply that broke off gets no result."""
        for call_id in self._calls_of_reply:
            self.end_call(call_id, error="The reply that made this call broke off")
        self._calls_of_reply.clear()

    def _on_assistant(self, event: Value) -> None:
        message = event["message"]
        text = tools.joined_text(message["content"])
        from_subagent = bool(event["parent_tool_use_id"])
        self._error_type = _LOCAL_COMMAND if event["local_command_outcome"] else event["error"].text
        if self._error_type:
            self.stuck_on = self.failure_from(text)
            return
        if not event["aborted"]:
            self.note_progress()
        if from_subagent:
            self._has_subagents = True
        else:
            self.turn_ended = False
            self._last_text = text
        if text:
            self.emit(Step("said", text))
        for block in message["content"]:
            if block["type"].text == "tool_use":
                self._on_tool_use(block)
                if not from_subagent:
                    self._calls_of_reply.append(block["id"].text)
        self._usage.on_message(message)
        self.note_usage()

    def _on_tool_use(self, block: Value) -> None:
        self._earlier_pieces = ""  # what came before a tool call announced it
        tool = block["name"].text
        if tool != tools.ANSWER_TOOL:
            self.start_call(tools.step_type(tool), block["id"].text, tool, tools.target(block["input"]))

    def _on_user(self, event: Value) -> None:
        """claude reports tools' results, and its own notes to the model, as the user's messages."""
        from_subagent = bool(event["parent_tool_use_id"])
        for block in event["message"]["content"]:
            if block["text"].text.startswith("Output token limit hit") and not from_subagent:
                self._keep_piece_of_answer()
            else:
                self._on_tool_result(block)

    def _keep_piece_of_answer(self) -> None:
        """The result will hold only what comes after this point."""
        enough_to_be_too_long = self.request.answer_bytes + 1
        self._earlier_pieces = (self._earlier_pieces + self._last_text)[:enough_to_be_too_long]
        self._last_text = ""

    def _on_tool_result(self, block: Value) -> None:
        call_id = block["tool_use_id"].text
        call = self.open_calls.get(call_id)
        content = block["content"].text or tools.joined_text(block["content"])
        is_missing = bool(block["is_error"]) and "No such tool available" in content[:200]
        if call_id in self._denied_calls or is_missing:
            self._denied_calls.discard(call_id)
            self.end_call(call_id, error="", denied=True)
        elif block["is_error"]:
            exit_code, output = tools.split_exit_code(content)
            self.end_call(call_id, error=content, output=output, exit_code=exit_code)
        elif call and call.type == "searched":
            self.end_call(call_id, error=tools.search_error(content), sources=tools.search_sources(content))
        elif call and call.type == "ran":
            self.end_call(call_id, output=content)
        else:
            self.end_call(call_id)

    def _on_task_started(self, event: Value) -> None:
        """A task is a command or a sub-agent. In the background it outlasts the call that began it."""
        task_id = event["task_id"].text
        call = self.open_calls.get(event["tool_use_id"].text) or Step("ran", event["description"].text, tool="task")
        if "agent" in event["task_type"].text:
            call = Step("ran", f"sub-agent: {call.text}", tool=call.tool)
        if event["is_backgrounded"].raw is not False:
            self.start_call("ran", task_id, call.tool, call.text, background=True)
        elif len(self._foreground_tasks) < MOST_OPEN_CALLS:
            self._foreground_tasks[task_id] = call

    def _on_task_changed(self, task_id: str, change: Value) -> None:
        status = change["status"].text
        if change["is_backgrounded"] and task_id in self._foreground_tasks:
            call = self._foreground_tasks.pop(task_id)
            self.start_call("ran", task_id, call.tool, call.text, background=True)
        elif status in ("completed", "failed", "killed", "stopped"):
            self._foreground_tasks.pop(task_id, None)
            self.end_call(task_id, error=None if status == "completed" else status)

    def _on_retry(self, event: Value) -> None:
        status = event["error_status"].count
        wait_seconds = min(event["retry_delay_ms"].count / 1000, _LONGEST_RETRY_SECONDS)
        text = f"API error {status} ({event['error'].text})" if status else "Connection error"
        failure = self.failure_from(f"{text}, and claude kept retrying", status=status or None)
        if status == 429:
            reset = clock.now() + timedelta(seconds=wait_seconds)
            failure = failure.model_copy(update={"retry_at": reset})
        self.note_retry(failure, wait_seconds=wait_seconds)

    def _on_rate_limit(self, limit: Value) -> None:
        if limit["status"].text == "rejected":
            self._quota_resets_at = limit["resetsAt"].number
        else:
            self._quota_resets_at = None

    def _on_result(self, event: Value) -> None:
        self.catch_up()  # so that nothing in this total is counted again later
        self._usage.on_result(event)
        for denial in event["permission_denials"]:
            self.warn_denied_call(Step("ran", tools.target(denial["tool_input"]), tool=denial["tool_name"].text))
        # Telling of a task that has ended can take a turn in which no model is asked.
        is_only_notice = event["origin"]["kind"].text == "task-notification" and event["num_turns"].raw == 0
        if not is_only_notice or self._has_failed(event):
            self._has_result = True
            self.failure = self._result_failure(event) if self._has_failed(event) else None
            self._take_answer(event)
        if self._has_result:
            self.end_turn()
        self.note_usage()

    def _take_answer(self, result: Value) -> None:
        """A later turn's answer replaces an earlier one's, unless it has less of an answer."""
        structured = result["structured_output"].raw
        text = self._earlier_pieces + result["result"].text
        self._earlier_pieces = ""
        if structured is not None:
            self._has_structured_answer = True
            self.answer = json.dumps(structured, ensure_ascii=False, separators=(",", ":"))
        elif text.strip() and not self._has_structured_answer:
            self.answer = text

    def _has_failed(self, result: Value) -> bool:
        return (
            bool(result["is_error"])
            or result["subtype"].text.startswith("error")
            or result["stop_reason"].text == "refusal"
            or self._error_type == _LOCAL_COMMAND
        )

    def _result_failure(self, result: Value) -> Failure:
        codes = [result[field].text for field in ("api_error", "terminal_reason", "subtype", "stop_reason")]
        errors = "\n".join(error.text for error in result["errors"])
        text = result["result"].text or errors or " ".join(codes)
        status = result["api_error_status"].count or None
        failure = self.failure_from(text, category=_first_category(codes, _CATEGORY_BY_CODE), status=status)
        if failure.category is Category.UNKNOWN:
            coarse = _first_category([self._error_type, result["subtype"].text], _CATEGORY_BY_ERROR_TYPE)
            if coarse:
                failure = self.failure_from(text, category=coarse)
        if failure.category is Category.QUOTA:
            return failure.model_copy(update={"retry_at": self._quota_reset() or failure.retry_at})
        return failure

    def _quota_reset(self) -> datetime | None:
        """The reset from claude's own event, which is more exact than the time in its message."""
        if not self._quota_resets_at or self._quota_resets_at >= _LATEST_EPOCH_SECONDS:
            return None
        return plausible(datetime.fromtimestamp(self._quota_resets_at, UTC), clock.now())


def _first_category(names: list[str], categories: dict[str, Category]) -> Category | None:
    for name in names:
        if name in categories:
            return categories[name]
    return None
