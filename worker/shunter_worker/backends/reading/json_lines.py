"""The reader for a CLI that prints one JSON event a line, retries by itself, and can search the web."""

import time
from abc import abstractmethod
from datetime import UTC, datetime

from shunter.model.failures import Category, Failure
from shunter.model.job import Usage
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.reading.base import BaseReader
from shunter_worker.backends.reading.buffers import Lines, Value
from shunter_worker.process.types import Ending, Exit

# Before the agent has done anything, the queue waits better than the CLI: it frees the slot, and can fall back.
# Afterwards, ending the run throws paid work away, so the CLI's own retries get longer.
WAIT_SECONDS_AT_START = 10
WAIT_SECONDS_AT_WORK = 90
RETRIES_AT_WORK = 5
SETTLE_SECONDS = 0.4
"""stdout and stderr race, so a retry counts only once any progress printed beside it has had time to arrive."""
MOST_SEARCHES = 50
MOST_FAILED_SEARCHES = 5
"""With none that worked."""


class EventReader(BaseReader):
    retries_at_start = 2
    """At which of its retries in a row a run that has done nothing yet is ended."""

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self.searches = 0
        self.started = False
        self.answer = ""
        self.failure: Failure | None = None
        # JSON's escapes make a line longer than the answer in it, and gemini echoes the prompt.
        self.line_bytes = 3 * request.answer_bytes + 6 * len(request.prompt) + 1024 * 1024
        self._lines = Lines(rb"\{", b'"type"', self.line_bytes)
        self._dropped_line = False
        self._worked = False
        self._retries = 0
        self._stuck_from: float | None = None

    @abstractmethod
    def on_event(self, event: Value) -> None: ...

    def is_event(self, value: Value) -> bool:
        return bool(value["type"].text)

    def read_stdout(self, data: bytes) -> None:
        for line in self._lines.add(data):
            self._read_line(line)

    def _read_line(self, line: bytes | None) -> None:
        if line is None:
            self.answer, self._dropped_line = "", True
        elif self.is_event(event := Value.parse(line)):
            self.started = True
            self.on_event(event)

    @property
    def should_abort(self) -> bool:
        stuck = self._stuck_from is not None and time.monotonic() >= self._stuck_from
        return super().should_abort or (stuck and not self.answered)

    def progress(self) -> None:
        """The provider is answering."""
        self._worked, self._retries, self.stuck_on, self._stuck_from = True, 0, None, None

    def retrying(self, failure: Failure, *, wait_seconds: float = 0, weight: int = 1) -> None:
        """The CLI is about to try again. `weight` is how many retries this one counts for."""
        self.stuck_on = failure
        self._retries += weight
        if failure.retry_at:
            wait_seconds = max(wait_seconds, (failure.retry_at - datetime.now(UTC)).total_seconds())
        most_retries = RETRIES_AT_WORK if self._worked else self.retries_at_start
        longest_wait = WAIT_SECONDS_AT_WORK if self._worked else WAIT_SECONDS_AT_START
        if self._stuck_from is None and (self._retries >= most_retries or wait_seconds > longest_wait):
            self._stuck_from = time.monotonic() + SETTLE_SECONDS

    def spent(self, usage: Usage | None) -> None:
        """Record the run's total so far."""
        self.usage = usage or self.usage
        if usage and (cap := self.request.max_tokens) is not None and usage.total_tokens > cap:
            message = f"Used {usage.total_tokens:,} tokens, over the {cap:,} left of the job's max_tokens"
            self.give_up(Failure.of(Category.LIMIT, message))

    def searched(self, *, error: str | None = None) -> None:
        if error is None:
            self.searches = (self.searches or 0) + 1
        else:
            self.failed_searches += 1
            self.warn(f"A web search failed: {error}")
        if not self.request.search:
            return
        if self.failed_searches >= MOST_FAILED_SEARCHES and not self.searches:
            message = f"Ended a looping search after {self.failed_searches} failures: {self.quote(error or '')}"
            self.give_up(Failure.of(Category.UNKNOWN, message, hint="Check that this account and model can search."))
        elif (self.searches or 0) + self.failed_searches > MOST_SEARCHES:
            message = f"Ended a looping search after {MOST_SEARCHES} searches"
            self.give_up(Failure.of(Category.LIMIT, message, hint="Ask a narrower question."))

    def failed(self, text: str, *, category: Category | None = None, status: int | None = None) -> Failure:
        """The failure that the CLI's own error event names."""
        failure = self.cause(text, category=category, status=status)
        if failure and failure.category is Category.EMPTY_OUTPUT:
            return failure.model_copy(update={"message": f"Empty response: {failure.message}"})
        return failure or Failure.of(Category.UNKNOWN, self.quote(text) or "The CLI failed and gave no reason")

    def outcome(self, exit: Exit) -> str | Failure | None:
        for line in self._lines.flush():
            self._read_line(line)
        if self.failure:
            # A CLI that is told to stop reports that as its failure; why it was told is what matters.
            unknown = self.failure.category is Category.UNKNOWN
            stopped = exit.ending not in (Ending.EXITED, Ending.LINGERED)
            if stopped and (unknown or self.failure.category is Category.CRASHED):
                return None
            return (unknown and self.cause(self.complaints)) or self.failure
        if self._dropped_line and not self.answer and (self.answered or exit.ending is Ending.EXITED):
            return self.too_long()
        if self.answered:
            return self.answer
        return self._unfinished() if exit.ending is Ending.EXITED and exit.code == 0 else None

    def _unfinished(self) -> Failure | None:
        """Exit 0 with no terminal event."""
        printed = self.stdout.text
        if not printed.strip():
            return None
        if named := self.cause(self.complaints) or self.stuck_on:
            return named
        last_line = printed.rstrip().rpartition("\n")[2]
        if not self.started and not last_line.startswith('{"'):
            return Failure.of(Category.INVALID_OUTPUT, f"The output is not valid JSON: {self.quote(printed)}")
        if not last_line.endswith("}"):
            return Failure.of(Category.TRUNCATED_OUTPUT, "The output was cut off in the middle of an event")
        return Failure.of(Category.CRASHED, "Exited before it finished its turn")

    def explain(self, code: int) -> Failure:
        if not self.started:
            return super().explain(code)
        crashed = Failure.of(Category.CRASHED, f"Exit code {code} before it finished its turn")
        return self.cause(self.complaints) or self.stuck_on or crashed
