"""Reads both of gemini's output formats: a stream of events, or one JSON document."""

import re
import time
from dataclasses import replace
from typing import NamedTuple

from shunter.model.attempt import Usage
from shunter.model.failures import Category, Failure
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.gemini import tools
from shunter_worker.backends.gemini.chats import Chats, sources_in, usage_of
from shunter_worker.backends.gemini.documents import find_document, find_error_document, is_cut_off
from shunter_worker.backends.reading.base import KEPT_BYTES, exited_with_zero
from shunter_worker.backends.reading.json_lines import EventReader
from shunter_worker.backends.reading.value import Value
from shunter_worker.backends.steps import Step
from shunter_worker.process.types import Ending, Exit, Stream

SEARCH_SECONDS = 120
"""For one call of the search tool, which usually takes a few."""
LOOPING_SEARCH_SECONDS = 3
"""What is left for a call that shows signs of looping."""

_MANY_SEARCHES_AT_ONCE = 5  # so many may set off Node's leak warning without any loop
_EARLY_PARSES = 8  # tries at reading a document before the CLI exits; each costs a pass over all of it
_EVENT_TYPES = ("init", "message", "tool_use", "tool_result", "error", "result")
_CATEGORY_BY_EXIT_CODE = {41: Category.AUTH, 53: Category.LIMIT} | dict.fromkeys((42, 44, 52, 55), Category.CONFIG)
# It may exit with an HTTP status, of which the system keeps the low byte.
_STATUS_BY_EXIT_CODE = {status % 256: status for status in (400, 401, 402, 403, 404, 429, 499, 500, 502, 503, 504)}
_REFUSED_TOOL = re.compile(r'^Error executing tool (\w+): .{0,80}(?:" not found|denied|not allowed)', re.MULTILINE)
_NOTICE = re.compile(rb"Attempt \d+ failed(?s:(?!Attempt \d).){0,3000}?Retrying .*\n|MaxListenersExceededWarning")
_FATAL_WARNING = re.compile("loop detected|session turns", re.IGNORECASE)
_SPOILS_THE_ANSWER = re.compile("loop|turns", re.IGNORECASE)
_ONLY_BANNERS = re.compile(r"(?:\s*(?:Loaded cached credentials|Data collection is disabled)\.)+\s*")
_NODE_CAUSE = re.compile(r"\[cause\]: (.*)")
_ADVICE = "\nPlease wait and try again later. To increase your limits"


class _Error(NamedTuple):
    """An error as gemini reported it. It is classified at the end, when the exit code and stderr are known."""

    message: str
    status: int | None = None


class GeminiReader(EventReader):
    """The answer is the text after the last tool call, or the document's `response`."""

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._answer_pieces: list[str] = []
        self._answer_chars = 0
        self._document = bytearray()  # all of stdout, until an event shows that it is a stream
        self._early_parses_left = _EARLY_PARSES
        self._error: _Error | None = None
        self._unread_stderr = b""
        self._search_deadline: float | None = None  # on the monotonic clock
        self._chats = Chats(request, self.started_at)
        self._has_final_usage = False

    def feed(self, stream: Stream, data: bytes) -> bytes:
        if stream == "stderr":
            self._read_notices(data)
        return super().feed(stream, data)

    def catch_up(self) -> None:
        for message in self._chats.new_messages(self.session_id):
            self.searches = self.searches.with_sources(sources_in(message))
            if not self._has_final_usage:
                self.spending.count(message["id"].text, usage_of([message["tokens"]]))
        self.note_usage()
        self._end_finished_commands()

    def _end_finished_commands(self) -> None:
        """gemini never says that a background command has ended."""
        for call in self.open_calls.background:
            if call.is_gone and not self.turn_ended:
                self.end_call(call.step.call_id)

    @property
    def should_abort(self) -> bool:
        if self._search_deadline is not None and time.monotonic() >= self._search_deadline:
            hint = "gemini does this when its search model is out of quota: check the quota, or leave `model` unset."
            message = "Ended a looping search: the search tool never returned"
            self.abort(Failure.of(Category.TIMEOUT, message, hint=hint, retryable=False))
        return super().should_abort

    def read_stdout(self, data: bytes) -> None:
        super().read_stdout(data)
        if self.started or self.answered:
            self._document.clear()
        elif self.stdout.size > self.line_bytes:
            self.abort(self.too_long())
        else:
            self._document += data
            # The CLI may linger after its document, so that is read as soon as it could be whole.
            if self._early_parses_left and data.rstrip().endswith(b"}"):
                self._early_parses_left -= 1
                self._on_document(find_document(self._document.decode(errors="replace")))

    def is_event(self, value: Value) -> bool:
        return value["type"].text in _EVENT_TYPES and value["response"].raw is None

    def on_event(self, event: Value) -> None:
        match event["type"].text:
            case "init":
                self.session_id = event["session_id"].text
            case "message" if event["role"].text == "assistant":
                self._on_text(event["content"].text)
            case "tool_use":
                self._on_tool_use(event)
            case "tool_result":
                self._on_tool_result(event)
            case "error" if event["severity"].text == "warning":
                self._on_warning(event["message"].text)
            case "error":
                self._error = _Error(event["message"].text)
                self.emit(Step("error", self._error.message))
            case "result":
                self._on_result(event)

    def stated_outcome(self, exit: Exit) -> str | Failure | None:
        self.read_last_line()
        printed = self._document.decode(errors="replace")
        exited = exit.ending is Ending.EXITED
        if not self.answered:
            self._on_document(find_document(printed))
        if not self.answered and exited and exit.code:
            self._on_document(find_error_document(self.stderr.text))
        if self.request.backend.mcp_servers and "MCP issues detected" in self.stderr.text:
            self.warn("gemini could not use one of the MCP servers, and does not say which")
        if not self.started:  # a document names no calls
            for tool in _REFUSED_TOOL.findall(self.stderr.text):
                self.warn_denied(tool)
        self.catch_up()
        if self._error and (self.answered or exited):
            self.failure = self._classified(self._error, exit.code or 0)
        elif not self.answered and exited_with_zero(exit) and printed.strip():
            return self.cause(self.complaints) or self._malformed(printed)
        return super().stated_outcome(exit)

    def explain_exit_code(self, code: int) -> Failure:
        failure = super().explain_exit_code(code)
        code_has_meaning = code in _CATEGORY_BY_EXIT_CODE or code in _STATUS_BY_EXIT_CODE
        if code_has_meaning and failure.category in (Category.UNKNOWN, Category.CRASHED):
            return self._classified(_Error(self.complaints or f"Exit code {code}"), code)
        return failure

    def _read_notices(self, data: bytes) -> None:
        """gemini reports its retries only on stderr."""
        unread = (self._unread_stderr + data)[-KEPT_BYTES:]
        read_to = 0
        if b"Retrying" in unread or b"MaxListeners" in unread:  # far quicker than the pattern
            for notice in _NOTICE.finditer(unread):
                self._on_notice(notice[0].decode(errors="replace"))
                read_to = notice.end()
        self._unread_stderr = unread[read_to:]

    def _on_notice(self, notice: str) -> None:
        if notice.startswith("Attempt"):
            self.note_retry(self.failure_from(notice))
            return
        # Out of quota, the search tool asks again without pause or end. Node's leak warning is the only sign.
        may_be_searching = self._open_searches > 0 or (self.request.search and not self.started)
        if may_be_searching and self._open_searches < _MANY_SEARCHES_AT_ONCE:
            self._search_deadline = time.monotonic() + LOOPING_SEARCH_SECONDS

    def _on_text(self, text: str) -> None:
        self.note_progress()
        self.emit(Step("said", text, "continues"))
        self._answer_chars += len(text)
        if self._answer_chars > self.request.answer_bytes:
            self.abort(self.too_long())
        elif text:
            self._answer_pieces.append(text)

    def _end_text(self) -> str:
        """All that the model has said since its last call of a tool."""
        text = "".join(self._answer_pieces)
        if text:
            self.emit(Step("said", text))
        return text

    def _on_tool_use(self, event: Value) -> None:
        self.note_progress()
        self._end_text()
        self._answer_pieces = []  # what came before a tool call announced it
        self._answer_chars = 0
        tool = event["tool_name"].text
        self.start_call(tools.step_type(tool), event["tool_id"].text, tool, tools.target(event["parameters"]))
        if tool == tools.SEARCH_TOOL:
            self._search_deadline = time.monotonic() + SEARCH_SECONDS

    def _on_tool_result(self, event: Value) -> None:
        self.note_progress()
        call_id = event["tool_id"].text
        open_searches = self._open_searches
        if tools.went_to_background(event):
            self.move_to_background(call_id)
        elif event["status"].text == "success":
            call = self.open_calls.get(call_id)
            is_command = call is not None and call.type == "ran"
            self.end_call(call_id, output=event["output"].text if is_command else "")
        else:
            error = event["error"]["message"].text or event["output"].text
            self.end_call(call_id, error=error, denied=tools.is_denial(event["error"]))
        if not self._open_searches:
            self._search_deadline = None
        elif self._open_searches < open_searches:
            self._search_deadline = time.monotonic() + SEARCH_SECONDS
        self.catch_up()

    @property
    def _open_searches(self) -> int:
        return sum(step.type == "searched" for step in self.open_calls.foreground)

    def _settle_usage(self, total: Usage) -> None:
        """gemini's own total has its sub-agents and side calls in it, and no earlier run."""
        self._has_final_usage = True
        self.spending.settle(total)
        self.note_usage()

    def _on_warning(self, message: str) -> None:
        if _FATAL_WARNING.search(message):
            self._error = _Error(message)
        else:
            self.warn(message)

    def _on_result(self, event: Value) -> None:
        self.answer = self._end_text()
        self.open_calls.look(at_once=True)
        self._end_finished_commands()
        self.end_turn()
        if event["stats"]:
            self._settle_usage(_usage_of_stream(event["stats"]))
        if event["status"].text != "success":
            if event["error"] or self._error is None:
                self._error = _Error(event["error"]["message"].text)
                self.emit(Step("error", self._error.message))
        elif self._answer_chars > self.request.answer_bytes:
            self.failure = self.too_long()
        elif self._error and self.answer.strip() and not _SPOILS_THE_ANSWER.search(self._error.message):
            self.warn(self._error.message)  # it got over the error, and answered
            self._error = None

    def _on_document(self, document: Value) -> None:
        error = document["error"]
        if not isinstance(document["response"].raw, str) and not error:
            return
        self.end_turn()
        self.answer = document["response"].text
        self.emit(Step("said", self.answer))
        self.session_id = document["session_id"].text or self.session_id
        reports = [model["tokens"] for model in document["stats"]["models"]]
        if reports:
            self._settle_usage(usage_of(reports, "prompt", "candidates"))
        self._count_searches(document["stats"]["tools"]["byName"])
        for warning in document["warnings"]:
            self._on_warning(warning.text)
        if error:
            code = error["code"].count
            status = code if 400 <= code < 600 else None
            self._error = _Error(error["message"].text or error.text, status)

    def _classified(self, error: _Error, exit_code: int) -> Failure:
        message = error.message.partition(_ADVICE)[0]
        # Node says only "terminated" for a dropped stream and for a stalled one; the cause is on stderr.
        last_cause = _NODE_CAUSE.findall(self.stderr.text)[-1:]
        status = error.status or _STATUS_BY_EXIT_CODE.get(exit_code)
        failure = self.failure_from(": ".join([message, *last_cause]), status=status)
        if failure.category is Category.UNKNOWN and exit_code in _CATEGORY_BY_EXIT_CODE:
            return self.failure_from(message, category=_CATEGORY_BY_EXIT_CODE[exit_code])
        return failure

    def _malformed(self, printed: str) -> Failure:
        """What is wrong with output that is neither a stream of events nor a document."""
        if self.stdout.size > self.line_bytes:
            return self.too_long()
        if find_document(printed).raw is not None or printed.strip() == "null":
            message = f"Invalid response format: no string `response` in {self.quote(printed)}"
            return Failure.of(Category.INVALID_OUTPUT, message)
        if is_cut_off(printed):
            message = f"The output is cut off, so not valid JSON: {self.quote(printed)}"
            return Failure.of(Category.TRUNCATED_OUTPUT, message)
        if _ONLY_BANNERS.fullmatch(printed):
            return Failure.of(Category.EMPTY_OUTPUT, f"Empty response from {self.request.name}")
        return Failure.of(Category.INVALID_OUTPUT, f"The output is not valid JSON: {self.quote(printed)}")

    def _count_searches(self, calls_by_tool: Value) -> None:
        """A document has only totals, and without those nothing says whether it searched."""
        searches = calls_by_tool[tools.SEARCH_TOOL]
        worked = searches["success"].count if isinstance(calls_by_tool.raw, dict) else None
        self.searches = replace(self.searches, worked=worked, failed=searches["fail"].count)


def _usage_of_stream(stats: Value) -> Usage:
    input_tokens = stats["input_tokens"].count
    # Thoughts are billed as output, but only the total counts them.
    output_tokens = max(stats["output_tokens"].count, stats["total_tokens"].count - input_tokens)
    return Usage(input_tokens=input_tokens, output_tokens=output_tokens, cached_tokens=stats["cached"].count)
