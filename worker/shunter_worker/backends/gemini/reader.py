"""Reads both of gemini's output formats: a stream of events, or one JSON document."""

import json
import re
import time
from contextlib import suppress
from itertools import islice

from shunter.model.failures import Category, Failure
from shunter.model.job import Usage
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.cli_files import SessionFile, home, read_small
from shunter_worker.backends.reading.base import KEPT_BYTES
from shunter_worker.backends.reading.buffers import Value
from shunter_worker.backends.reading.json_lines import EventReader
from shunter_worker.process.types import Ending, Exit, Stream

SEARCH_TOOL = "google_web_search"
SEARCH_SECONDS = 120
"""For one call of the search tool, which usually takes a few."""
LOOPING_SEARCH_SECONDS = 3

_EVENTS = ("init", "message", "tool_use", "tool_result", "error", "result")
_EXIT_CODES = {41: Category.AUTH, 53: Category.LIMIT} | dict.fromkeys((42, 44, 52, 55), Category.CONFIG)
_STATUSES = {status % 256: status for status in (400, 401, 402, 403, 404, 429, 499, 500, 502, 503, 504)}
_OBJECT_START = re.compile(r'^[^\n{]{0,80}(\{)\s{0,20}(?:"|\Z)', re.MULTILINE)
_REFUSED_TOOL = re.compile(r'^Error executing tool (\w+): .{0,80}(?:" not found|denied|not allowed)', re.MULTILINE)
_NOTICE = re.compile(rb"Attempt \d+ failed(?s:(?!Attempt \d).){0,3000}?Retrying .*\n|MaxListenersExceededWarning")
_SOURCE = re.compile(r"^\[\d+\] (.*) \((https?://\S+)\)$", re.MULTILINE)
_ADVICE = "\nPlease wait and try again later. To increase your limits"


class GeminiReader(EventReader):
    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._pieces: list[str] = []
        self._answer_chars = 0
        self._document = bytearray()
        self._early_parses = 8
        self._error: tuple[str, int | None] | None = None
        self._unread = b""
        self._searching: set[str] = set()
        self._search_deadline: float | None = None
        self._chat: SessionFile | None = None
        self._tokens: dict[str, Value] = {}

    def feed(self, stream: Stream, data: bytes) -> None:
        super().feed(stream, data)
        if stream == "stderr":
            self._unread = (self._unread + data)[-KEPT_BYTES:]
            end = 0
            for notice in (
                _NOTICE.finditer(self._unread) if b"Retrying" in self._unread or b"MaxL" in self._unread else ()
            ):
                self._on_notice(notice[0].decode(errors="replace"))
                end = notice.end()
            self._unread = self._unread[end:]

    def _on_notice(self, notice: str) -> None:
        if notice.startswith("Attempt"):
            self.retrying(self.failed(notice))
        elif (self._searching or (self.request.search and not self.started)) and len(self._searching) < 5:
            # Out of quota, the search tool asks again without pause or end. Node's leak warning is the only sign.
            self._search_deadline = time.monotonic() + LOOPING_SEARCH_SECONDS

    @property
    def should_abort(self) -> bool:
        if self._search_deadline is not None and time.monotonic() >= self._search_deadline:
            hint = "gemini does this when its search model is out of quota: check the quota, or leave `model` unset."
            message = "Ended a looping search: the search tool never returned"
            self.give_up(Failure.of(Category.TIMEOUT, message, hint=hint, retryable=False))
        return super().should_abort

    def read_stdout(self, data: bytes) -> None:
        super().read_stdout(data)
        if self.started or self.answered:
            self._document.clear()
        elif self.stdout.size > self.line_bytes:
            self.give_up(self.too_long())
        else:
            self._document += data
            if self._early_parses and data.rstrip().endswith(b"}"):
                self._early_parses -= 1
                self._on_document(_find_document(self._document.decode(errors="replace")))

    def is_event(self, value: Value) -> bool:
        return value["type"].text in _EVENTS and value["response"].raw is None

    def on_event(self, event: Value) -> None:
        match event["type"].text:
            case "init":
                self.session_id = event["session_id"].text
            case "message" if event["role"].text == "assistant":
                self.progress()
                self._answer_chars += len(event["content"].text)
                if self._answer_chars > self.request.answer_bytes:
                    self.give_up(self.too_long())
                elif event["content"].text:
                    self._pieces.append(event["content"].text)
            case "tool_use":
                self._on_tool_use(event)
            case "tool_result":
                self._on_tool_result(event)
            case "error":
                self._on_complaint(event["message"].text, fatal=event["severity"].text != "warning")
            case "result":
                self._on_result(event)

    def _on_tool_use(self, event: Value) -> None:
        self.progress()
        self._pieces, self._answer_chars = [], 0  # what came before a tool call announced it
        if event["tool_name"].text == SEARCH_TOOL and len(self._searching) < 1000:
            self._searching.add(event["tool_id"].text)
            self._search_deadline = time.monotonic() + SEARCH_SECONDS

    def _on_tool_result(self, event: Value) -> None:
        self.progress()
        if event["tool_id"].text in self._searching:
            self._searching.remove(event["tool_id"].text)
            self._search_deadline = time.monotonic() + SEARCH_SECONDS if self._searching else None
            error = event["error"]["message"].text or event["output"].text
            self.searched(error=None if event["status"].text == "success" else error)
        if self.request.max_tokens is not None:
            self._read_chat()

    def _on_complaint(self, message: str, *, fatal: bool) -> None:
        if fatal or re.search("loop detected|session turns", message, re.IGNORECASE):
            self._error = (message, None)
        else:
            self.warn(message)

    def _on_result(self, event: Value) -> None:
        self.answered, self.answer = True, "".join(self._pieces)
        if stats := event["stats"]:
            sent = stats["input_tokens"].count
            output = max(stats["output_tokens"].count, stats["total_tokens"].count - sent)  # thoughts are billed too
            self.usage = Usage(input_tokens=sent, output_tokens=output, cached_tokens=stats["cached"].count)
        if event["status"].text != "success":
            self._error = (event["error"]["message"].text, None) if event["error"] else self._error or ("", None)
        elif self._answer_chars > self.request.answer_bytes:
            self.failure = self.too_long()
        elif self._error and self.answer.strip() and not re.search("loop|turns", self._error[0], re.IGNORECASE):
            self.warn(self._error[0])
            self._error = None

    def _on_document(self, document: Value) -> None:
        if not isinstance(document["response"].raw, str) and not document["error"]:
            return
        self.answered, self.answer = True, document["response"].text
        self.session_id = document["session_id"].text or self.session_id
        if models := list(document["stats"]["models"]):
            self.usage = _usage([model["tokens"] for model in models], "prompt", "candidates")
        # Without the tool counts, nothing says whether it searched.
        tools = document["stats"]["tools"]["byName"]
        self.searches = tools[SEARCH_TOOL]["success"].count if isinstance(tools.raw, dict) else None
        self.failed_searches = tools[SEARCH_TOOL]["fail"].count
        for warning in document["warnings"]:
            self._on_complaint(warning.text, fatal=False)
        if error := document["error"]:
            status = error["code"].count
            self._error = (error["message"].text or error.text, status if 400 <= status < 600 else None)

    def outcome(self, exit: Exit) -> str | Failure | None:
        super().read_stdout(b"\n")
        printed = self._document.decode(errors="replace")
        if not self.answered:
            self._on_document(_find_document(printed))
        if not self.answered and exit.ending is Ending.EXITED and exit.code:
            self._on_document(Value({**_error_document(self.stderr.text), "response": None}))
        for tool in _REFUSED_TOOL.findall(self.stderr.text):
            self.warn(f"Denied at {self.request.access} access: {tool}")
        if self.searches or self.usage is None:
            self._read_chat()
        if self._error and (self.answered or exit.ending is Ending.EXITED):
            self.failure = self._failure(*self._error, code=exit.code or 0)
        elif not self.answered and exit.ending is Ending.EXITED and exit.code == 0 and printed.strip():
            return self.cause(self.complaints) or self._malformed(printed)
        return super().outcome(exit)

    def _failure(self, message: str, status: int | None, *, code: int) -> Failure:
        message = message.partition(_ADVICE)[0]
        # Node says only "terminated" for a dropped stream and for a stalled one; the cause is on stderr.
        causes = re.findall(r"\[cause\]: (.*)", self.stderr.text)[-1:]
        failure = self.failed(": ".join([message, *causes]), status=status or _STATUSES.get(code))
        if failure.category is Category.UNKNOWN and code in _EXIT_CODES:
            return self.failed(message, category=_EXIT_CODES[code])
        return failure

    def _malformed(self, printed: str) -> Failure | None:
        if self.stdout.size > self.line_bytes:
            return self.too_long()
        if _find_document(printed).raw is not None or printed.strip() == "null":
            message = f"Invalid response format: no string `response` in {self.quote(printed)}"
            return Failure.of(Category.INVALID_OUTPUT, message)
        if _cut_off(printed):
            return Failure.of(
                Category.TRUNCATED_OUTPUT, f"The output is cut off, so not valid JSON: {self.quote(printed)}"
            )
        if re.fullmatch(r"(?:\s*(?:Loaded cached credentials|Data collection is disabled)\.)+\s*", printed):
            return Failure.of(Category.EMPTY_OUTPUT, f"Empty response from {self.request.name}")
        return Failure.of(Category.INVALID_OUTPUT, f"The output is not valid JSON: {self.quote(printed)}")

    def explain(self, code: int) -> Failure:
        failure = super().explain(code)
        if failure.category in (Category.UNKNOWN, Category.CRASHED) and (code in _EXIT_CODES or code in _STATUSES):
            return self._failure(self.complaints or f"Exit code {code}", None, code=code)
        return failure

    def _read_chat(self) -> None:
        """Only the session's chat file has a search's sources, and the usage of a run that has not ended."""
        if self._chat is None and re.fullmatch(r"[\w-]{8,64}", self.session_id):
            folder = home(self.request.env, "GEMINI_CLI_HOME") / ".gemini"
            project = Value.parse(read_small(folder / "projects.json"))["projects"][str(self.request.cwd.resolve())]
            pattern = f"{project.text or '*'}/chats/session-*-{self.session_id[:8]}.jsonl"
            with suppress(OSError, ValueError, StopIteration):
                self._chat = SessionFile(next((folder / "tmp").glob(pattern)), b'"')
        for record in self._chat.new_records() if self._chat else ():
            if record["tokens"]:
                self._tokens[record["id"].text] = record["tokens"]
            for call in record["toolCalls"]:
                for part in call["result"] if call["name"].text == SEARCH_TOOL else ():
                    listed = part["functionResponse"]["response"]["output"].text.rpartition("\nSources:\n")
                    for title, url in _SOURCE.findall(listed[2] if listed[1] else ""):
                        self.cite(title, url)
        if self._tokens and not (self.answered and self.usage):
            self.spent(_usage(list(self._tokens.values()), "input", "output"))


def _usage(reports: list[Value], sent: str, received: str) -> Usage:
    return Usage(
        input_tokens=sum(report[sent].count + report["tool"].count for report in reports),
        output_tokens=sum(report[received].count + report["thoughts"].count for report in reports),
        cached_tokens=sum(report["cached"].count for report in reports),
    )


def _objects(text: str) -> list[Value]:
    """The outermost JSON objects amid banner lines and logs."""
    found, end = [], 0
    for start in islice(_OBJECT_START.finditer(text), 50):
        if start.start(1) >= end and not start[0][0].isspace():
            with suppress(ValueError, RecursionError):
                value, end = json.JSONDecoder(strict=False).raw_decode(text, start.start(1))
                found.append(Value(value))
    return found


def _find_document(text: str) -> Value:
    objects = _objects(text)
    wanted = (found for found in objects if found["response"].raw is not None or found["error"])
    return next(wanted, objects[0] if objects else Value.parse(text))


def _error_document(stderr: str) -> dict[str, object]:
    """The JSON format's report of a failure, which ends stderr."""
    reports = [found for found in _objects(stderr[stderr.rfind("\n{") + 1 :]) if found["error"]["type"].text]
    return dict(reports[-1].raw) if reports else {}


def _cut_off(text: str) -> bool:
    if not (start := _OBJECT_START.search(text)):
        return False
    body = text[start.start(1) :].rstrip()
    try:
        json.loads(body, strict=False)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or re.fullmatch(r"[\w.\\-]{0,6}", body[error.pos :]) is not None
    except (ValueError, RecursionError):
        pass
    return False
