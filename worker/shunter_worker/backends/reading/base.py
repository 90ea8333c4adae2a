"""What all readers share: the bounds on a run, and the way from how it ended to what happened."""

import re
import signal
import time
from abc import ABC, abstractmethod
from datetime import UTC, datetime

from shunter.model.failures import Category, Failure
from shunter.model.job import Source, Usage
from shunter.text import PREVIEW_CHARS, preview
from shunter_worker.backends.base import AgentOutcome, AgentRequest
from shunter_worker.backends.reading.buffers import Ends, well_formed
from shunter_worker.classify import classify, guess
from shunter_worker.process.types import Ending, Exit, Stream

KEPT_BYTES = 16 * 1024
SHORT_STDOUT_BYTES = 2048
"""A failed program's stdout may be its error message if it is this short; a longer one is a half-made answer."""
MOST_NOTES = 100
"""Of warnings, and of sources."""

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SIGNALS = {number.value: number.name for number in signal.Signals}
_SHELL_SIGNALS = {128 + number: number for number in (1, 2, 4, 6, 9, 11, 15)}
# Lines about a tool, a side service or a deprecation say nothing of why the run failed.
_NOISE = re.compile(
    r"^(?:Error executing tool|Error during (?:web search|discovery)|\(node:\d|\(Use `node|\[STARTUP\]"
    r"|WARNING: proceeding|\[claude-code:|Loaded cached credentials|YOLO mode"
    r"|Warning: [\w -]{1,20} support not detected|Ripgrep is not available"
    r"|(?!.*Invalid MCP config)[^\n]{0,60}(?:\br?mcp\b|\bMCP\b|codex_core::tools)).*\n?"
    r"|^Wall time: (?:.*\n?(?!\d{4}-))*",
    re.MULTILINE,
)


class BaseReader(ABC):
    """A subclass takes in stdout and says what a run that ended by itself came to."""

    def __init__(self, request: AgentRequest) -> None:
        self.request = request
        self.answered = False
        self.usage: Usage | None = None
        self.session_id = ""
        self.searches: int | None = None
        self.failed_searches = 0
        self.stdout, self.stderr = Ends(KEPT_BYTES), Ends(KEPT_BYTES)
        self.stuck_on: Failure | None = None
        """What the CLI was last retrying, if it has made no progress since."""
        self._warnings: dict[str, None] = {}
        self._sources: dict[str, Source] = {}
        self._ending: tuple[float, Failure] | None = None
        self._rules = [rule for rule in request.rules if rule.backend in (None, request.name, request.backend.type)]

    @abstractmethod
    def read_stdout(self, data: bytes) -> None: ...

    @abstractmethod
    def outcome(self, exit: Exit) -> str | Failure | None:
        """The answer or the failure that the output states; None if it states neither."""

    def feed(self, stream: Stream, data: bytes) -> None:
        if stream == "stdout":
            self.stdout.add(data)
            self.read_stdout(data)
        else:
            self.stderr.add(data)

    @property
    def should_abort(self) -> bool:
        return not self.answered and self._ending is not None and time.monotonic() >= self._ending[0]

    def give_up(self, failure: Failure) -> None:
        if self._ending is None:
            self._ending = (time.monotonic(), failure)

    def warn(self, warning: str) -> None:
        if len(self._warnings) < MOST_NOTES:
            self._warnings[preview(self._without_secrets(warning))] = None

    def cite(self, title: str, url: str) -> None:
        if len(self._sources) < MOST_NOTES and re.fullmatch(r"https?://[!-~\xa1-\ud7ff]{1,4000}", url):
            self._sources.setdefault(url, Source(title=preview(title or url), url=url))

    def cause(self, text: str, *, category: Category | None = None, status: int | None = None) -> Failure | None:
        text = self._without_secrets(text)
        return classify(text, now=datetime.now(UTC), rules=self._rules, category=category, status=status)

    def quote(self, text: str) -> str:
        return preview(self._without_secrets(text))

    def too_long(self) -> Failure:
        message = f"The answer is over the limit of {self.request.answer_bytes:,} bytes (limits.answer_bytes)"
        return Failure.of(Category.LIMIT, message)

    @property
    def complaints(self) -> str:
        """stderr without its noise."""
        return _NOISE.sub("", self.stderr.text).strip()

    def finish(self, exit: Exit) -> AgentOutcome:
        outcome = self._judge(exit)
        if isinstance(outcome, Failure) and outcome.category is Category.UNKNOWN and exit.ending is not Ending.STOPPED:
            outcome = self._guessed(outcome)
        return AgentOutcome(
            text=outcome if isinstance(outcome, str) else "",
            failure=outcome if isinstance(outcome, Failure) else None,
            usage=self.usage,
            session_id=preview(self.session_id) or None,
            warnings=tuple(self._warnings),
            sources=tuple(self._sources.values()),
            searches=self.searches,
            failed_searches=self.failed_searches,
        )

    def _guessed(self, unknown: Failure) -> Failure:
        topic = guess(unknown.message) or (None if self.answered else guess(self.complaints[-SHORT_STDOUT_BYTES:]))
        if topic is None:
            return unknown
        hint = f"{Failure.of(topic, '').hint} This cause is a guess; a rule under [[rules]] in settings can correct it."
        return Failure.of(topic, unknown.message, hint=hint)

    def _judge(self, exit: Exit) -> str | Failure:
        if exit.ending is Ending.NOT_STARTED:
            start = f"Cannot start {self.request.backend.command[0]!r}: "
            message = start + (exit.detail.removeprefix(start) or "it is not installed")
            hint = "Install it or fix the backend's command; `shunter doctor` checks. `shunter demo` needs no agent."
            return Failure.of(Category.CONFIG, message, hint=hint)
        outcome = self.outcome(exit)
        if outcome is None:
            return self._unexplained(exit) if exit.ending in (Ending.EXITED, Ending.LINGERED) else self._cut_short(exit)
        if isinstance(outcome, Failure):
            return outcome
        answer = well_formed(outcome)
        if len(answer.encode()) > self.request.answer_bytes:
            return self.too_long()
        return answer if answer.strip() else self._empty()

    def _cut_short(self, exit: Exit) -> Failure:
        detail = f": {exit.detail}" if exit.detail else ""
        match exit.ending:
            case Ending.FLOODED:
                return Failure.of(Category.LIMIT, f"Printed more than limits.output_bytes allows{detail}")
            case Ending.SILENT:
                return self.stuck_on or Failure.of(Category.TIMEOUT, f"Timed out in silence{detail}")
            case Ending.TIMED_OUT:
                return self.stuck_on or Failure.of(Category.TIMEOUT, f"Timed out{detail}", retryable=False)
            case Ending.STOPPED if self._ending:
                return self._ending[1]
            case _:
                return self.stuck_on or Failure.of(Category.INTERRUPTED, f"Stopped before it answered{detail}")

    def _empty(self) -> Failure:
        failure = self.cause(self.complaints)
        if failure and failure.category is not Category.EMPTY_OUTPUT:
            return failure
        said = f"; stderr: {self.quote(self.complaints)}" if self.complaints else ""
        return Failure.of(Category.EMPTY_OUTPUT, f"Empty response from {self.request.name}{said}")

    def _unexplained(self, exit: Exit) -> Failure:
        """The program ended by itself, and its output states no outcome."""
        code = exit.code or 0
        if number := -code if code < 0 else _SHELL_SIGNALS.get(code):
            named = self.cause(self.complaints)
            if named and (code > 0 or named.category is Category.CRASHED):
                return named
            return self.stuck_on or Failure.of(Category.CRASHED, f"Killed by {_SIGNALS.get(number, number)}")
        return self.explain(code) if code else self._empty()

    def explain(self, code: int) -> Failure:
        """A failure for an exit code other than zero."""
        printed = self.stdout.text if self.stdout.size <= SHORT_STDOUT_BYTES else ""
        said = self.complaints or printed.strip()
        category = Category.CONFIG if code in (126, 127) else Category.UNKNOWN
        last_words = preview(self._without_secrets(said)[-PREVIEW_CHARS:]) or "no message"
        return self.cause(said) or Failure.of(category, f"Exit code {code}: {last_words}")

    def _without_secrets(self, text: str) -> str:
        """Done before the text is cut, as half a key would escape any later search for the whole."""
        for name, value in self.request.env.items():
            if len(value) >= 8 and _SECRET_NAME.search(name) and not value.isdigit():
                text = text.replace(value, "[redacted]")
        return text
