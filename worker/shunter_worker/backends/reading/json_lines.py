"""The reader for a CLI that prints one JSON event a line, and retries by itself."""

import time
from abc import abstractmethod
from datetime import UTC, datetime

from shunter.model.failures import Category, Failure
from shunter.model.job import Usage
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.reading.base import BaseReader, exited_with_zero, ran_to_its_end
from shunter_worker.backends.reading.buffers import ObjectLines
from shunter_worker.backends.reading.value import Value
from shunter_worker.backends.searches import SearchTally
from shunter_worker.process.types import Ending, Exit

# Before the agent has done anything, the queue waits better than the CLI: it frees the slot, and can fall back.
# Afterwards, ending the run throws paid work away, so the CLI's own retries get longer.
WAIT_SECONDS_AT_START = 10
WAIT_SECONDS_AT_WORK = 90
RETRIES_AT_WORK = 5
SETTLE_SECONDS = 0.4
"""stdout and stderr race, so a retry counts only once any progress printed beside it has had time to arrive."""
MOST_OPEN_CALLS = 1000
"""How many tool calls a reader remembers while it waits for their results."""


class EventReader(BaseReader):
    """A subclass reads each event, and sets `answered` with `answer` or `failure` at the terminal one."""

    retries_at_start = 2
    """At which of its retries in a row a run that has done nothing yet is ended."""

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self.searches = SearchTally(worked=0)
        self.started = False
        """Whether any event has come."""
        self.answer = ""
        """The text that is the answer if the run ends well now."""
        self.failure: Failure | None = None
        """The failure that the terminal event reported."""
        self.line_bytes = 3 * request.answer_bytes + 6 * len(request.prompt) + 1024 * 1024
        """The longest line that is read. JSON's escapes lengthen an answer, and a CLI may echo the prompt."""
        self._lines = ObjectLines(b'"type"', self.line_bytes)
        self._dropped_line = False
        self._has_worked = False
        self._retries_in_a_row = 0
        self._abort_at: float | None = None  # on the monotonic clock, unless progress comes first

    @abstractmethod
    def on_event(self, event: Value) -> None:
        """Take the next of the CLI's events."""

    def is_event(self, value: Value) -> bool:
        """Whether a line of JSON is one of the CLI's events."""
        return bool(value["type"].text)

    def read_stdout(self, data: bytes) -> None:
        for line in self._lines.add(data):
            self._read_line(line)

    def _read_line(self, line: bytes | None) -> None:
        if line is None:
            self.answer = ""  # the dropped line may have replaced it
            self._dropped_line = True
            return
        event = Value.parse(line)
        if self.is_event(event):
            self.started = True
            self.on_event(event)

    @property
    def should_abort(self) -> bool:
        if super().should_abort:
            return True
        if self.answered or self._abort_at is None:
            return False
        return time.monotonic() >= self._abort_at

    def note_progress(self) -> None:
        """The provider is answering, so any retries before this are forgotten."""
        self._has_worked = True
        self._retries_in_a_row = 0
        self._abort_at = None
        self.stuck_on = None

    def note_retry(self, failure: Failure, *, wait_seconds: float = 0, weight: int = 1) -> None:
        """The CLI is about to try again. `weight` is how many retries this one counts for."""
        self.stuck_on = failure
        self._retries_in_a_row += weight
        if failure.retry_at:
            wait_seconds = max(wait_seconds, (failure.retry_at - datetime.now(UTC)).total_seconds())
        if self._abort_at is None and self._has_retried_enough(wait_seconds):
            self._abort_at = time.monotonic() + SETTLE_SECONDS

    def _has_retried_enough(self, next_wait_seconds: float) -> bool:
        if self._has_worked:
            return self._retries_in_a_row >= RETRIES_AT_WORK or next_wait_seconds > WAIT_SECONDS_AT_WORK
        return self._retries_in_a_row >= self.retries_at_start or next_wait_seconds > WAIT_SECONDS_AT_START

    def note_usage(self, total: Usage | None) -> None:
        """Record the run's total so far, and end the run if that is over the job's cap."""
        if total is None:
            return
        self.usage = total
        cap = self.request.max_tokens
        if cap is not None and total.total_tokens > cap:
            message = f"Used {total.total_tokens:,} tokens, over the {cap:,} left of the job's max_tokens"
            self.abort(Failure.of(Category.LIMIT, message))

    def failure_from(self, text: str, *, category: Category | None = None, status: int | None = None) -> Failure:
        """The failure that the CLI's own error event names, which is `unknown` if no rule knows its words."""
        failure = self.cause(text, category=category, status=status)
        if failure is None:
            return Failure.of(Category.UNKNOWN, self.quote(text) or "The CLI failed and gave no reason")
        if failure.category is Category.EMPTY_OUTPUT:
            return failure.model_copy(update={"message": f"Empty response: {failure.message}"})
        return failure

    def stated_outcome(self, exit: Exit) -> str | Failure | None:
        for line in self._lines.flush():
            self._read_line(line)
        if self.failure:
            return self._reported_failure(self.failure, exit)
        lost_the_answer = self._dropped_line and not self.answer
        if lost_the_answer and (self.answered or exit.ending is Ending.EXITED):
            return self.too_long()
        if self.answered:
            return self.answer
        if exited_with_zero(exit):
            return self._unfinished()
        return None

    def _reported_failure(self, reported: Failure, exit: Exit) -> Failure | None:
        # A CLI that is told to stop reports that as its failure; why it was told is what matters.
        if not ran_to_its_end(exit) and reported.category in (Category.UNKNOWN, Category.CRASHED):
            return None
        if reported.category is Category.UNKNOWN:
            return self.cause(self.complaints) or reported
        return reported

    def _unfinished(self) -> Failure | None:
        """Exit 0 with no terminal event."""
        printed = self.stdout.text
        if not printed.strip():
            return None
        named = self._cause_beside_the_events()
        if named:
            return named
        last_line = printed.rstrip().rpartition("\n")[2]
        if not self.started and not last_line.startswith('{"'):
            return Failure.of(Category.INVALID_OUTPUT, f"The output is not valid JSON: {self.quote(printed)}")
        if not last_line.endswith("}"):
            return Failure.of(Category.TRUNCATED_OUTPUT, "The output was cut off in the middle of an event")
        return Failure.of(Category.CRASHED, "Exited before it finished its turn")

    def explain_exit_code(self, code: int) -> Failure:
        if not self.started:
            return super().explain_exit_code(code)
        crashed = Failure.of(Category.CRASHED, f"Exit code {code} before it finished its turn")
        return self._cause_beside_the_events() or crashed

    def _cause_beside_the_events(self) -> Failure | None:
        """The cause that stderr names, else the one that the CLI was retrying."""
        return self.cause(self.complaints) or self.stuck_on
