"""Reads the events of `claude -p --output-format stream-json`."""

import json
import re
from datetime import UTC, datetime, timedelta

from shunter.model.failures import Category, Failure
from shunter.model.job import Usage
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.events import Searched, SourceFound
from shunter_worker.backends.reading.json_lines import MOST_OPEN_CALLS, EventReader
from shunter_worker.backends.reading.value import Value
from shunter_worker.classify import plausible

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
_ID_CHARS = 200
_NO_SUCH_TOOL = re.compile(r"No such tool available: (\w{1,80})")
_SEARCH_LINKS = re.compile(r"^Links: (\[.*\])$", re.MULTILINE)
_SEARCH_ERROR = re.compile(r"^(?:Web search error|API Error).*", re.MULTILINE)


class ClaudeReader(EventReader):
    """The answer is in the `result` event."""

    retries_at_start = RETRIES + 1  # its own last word names the cause better than its retry events do

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._error_type = ""  # of the last assistant message, if that was an error
        self._quota_resets_at: float | None = None  # in seconds since the epoch
        self._last_text = ""
        self._earlier_pieces = ""  # of an answer that was continued after the model's output limit
        self._open_searches: set[str] = set()
        self._message_id = ""
        self._usage_before_message = Usage()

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
                self._on_rate_limit(event["rate_limit_info"])
            case "result":
                self._on_result(event)

    def _on_assistant(self, event: Value) -> None:
        message = event["message"]
        text = _joined_text(message["content"])
        self._error_type = _LOCAL_COMMAND if event["local_command_outcome"] else event["error"].text
        if self._error_type:
            self.stuck_on = self.failure_from(text)
            return
        if not event["aborted"]:
            self.note_progress()
        self._count_usage(message)
        self._last_text = text
        for block in message["content"]:
            if block["type"].text == "tool_use":
                self._on_tool_use(block)

    def _on_tool_use(self, block: Value) -> None:
        self._earlier_pieces = ""  # what came before a tool call announced it
        if block["name"].text == "WebSearch" and len(self._open_searches) < MOST_OPEN_CALLS:
            self._open_searches.add(block["id"].text[:_ID_CHARS])

    def _count_usage(self, message: Value) -> None:
        """Each block of a message is an event that repeats the message's usage."""
        if not message["usage"]:
            return
        if message["id"].text != self._message_id:
            self._message_id = message["id"].text
            self._usage_before_message = self.usage or Usage()
        before = self._usage_before_message
        added = _usage([message["usage"]])
        self.note_usage(
            Usage(
                input_tokens=before.input_tokens + added.input_tokens,
                output_tokens=before.output_tokens + added.output_tokens,
                cached_tokens=before.cached_tokens + added.cached_tokens,
            )
        )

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
        content = block["content"].text or _joined_text(block["content"])
        call_id = block["tool_use_id"].text
        if call_id in self._open_searches:
            self._open_searches.remove(call_id)
            self._on_search(content, failed=bool(block["is_error"]))
        elif block["is_error"]:
            missing = _NO_SUCH_TOOL.search(content[:200])
            if missing:
                self.warn_denied(missing[1])

    def _on_search(self, content: str, *, failed: bool) -> None:
        links = [link for listed in _SEARCH_LINKS.findall(content) for link in Value.parse(listed)]
        for link in links:
            self.emit(SourceFound(link["title"].text, link["url"].text))
        # The provider's error can also come as the text of a result that is not marked as one.
        error_line = _SEARCH_ERROR.search(content)
        if failed:
            self.emit(Searched(error=content))
        elif error_line and not links:
            self.emit(Searched(error=error_line[0]))
        else:
            self.emit(Searched())

    def _on_retry(self, event: Value) -> None:
        status = event["error_status"].count
        wait_seconds = min(event["retry_delay_ms"].count / 1000, _LONGEST_RETRY_SECONDS)
        text = f"API error {status} ({event['error'].text})" if status else "Connection error"
        failure = self.failure_from(f"{text}, and claude kept retrying", status=status or None)
        if status == 429:
            reset = datetime.now(UTC) + timedelta(seconds=wait_seconds)
            failure = failure.model_copy(update={"retry_at": reset})
        self.note_retry(failure, wait_seconds=wait_seconds)

    def _on_rate_limit(self, limit: Value) -> None:
        if limit["status"].text == "rejected":
            self._quota_resets_at = limit["resetsAt"].number
        else:
            self._quota_resets_at = None

    def _on_result(self, event: Value) -> None:
        self.answered = True
        reports = list(event["modelUsage"]) or [event["usage"]]
        if any(reports) or event["total_cost_usd"]:
            self.usage = _usage(reports, event["total_cost_usd"].number)
        for denial in event["permission_denials"]:
            self.warn_denied(denial["tool_name"].text)
        self.failure = self._result_failure(event) if self._has_failed(event) else None
        structured = event["structured_output"].raw
        if structured is not None:
            self.answer = json.dumps(structured, ensure_ascii=False, separators=(",", ":"))
        else:
            self.answer = self._earlier_pieces + event["result"].text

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
        return plausible(datetime.fromtimestamp(self._quota_resets_at, UTC), datetime.now(UTC))


def _joined_text(blocks: Value) -> str:
    return "".join(block["text"].text for block in blocks)


def _first_category(names: list[str], categories: dict[str, Category]) -> Category | None:
    for name in names:
        if name in categories:
            return categories[name]
    return None


def _usage(reports: list[Value], cost_usd: float | None = None) -> Usage:
    """The sum of the reports. Those of a message are in snake case, and those of a model in camel case."""

    def total(*spellings: str) -> int:
        return sum(report[name].count for report in reports for name in spellings)

    cached = total("cache_read_input_tokens", "cacheReadInputTokens")
    fresh = total("input_tokens", "inputTokens", "cache_creation_input_tokens", "cacheCreationInputTokens")
    output = total("output_tokens", "outputTokens")
    return Usage(input_tokens=fresh + cached, output_tokens=output, cached_tokens=cached, cost_usd=cost_usd)
