"""The reader for a CLI that prints one JSON event a line, and retries by itself."""

import time
from abc import abstractmethod
from dataclasses import replace
from datetime import UTC, datetime

from shunter.model import clock
from shunter.model.failures import Category, Failure
from shunter.model.job import Source
from shunter.text import preview
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.reading.base import BaseReader, exited_with_zero, ran_to_its_end
from shunter_worker.backends.reading.buffers import ObjectLines
from shunter_worker.backends.reading.open_calls import OpenCall, OpenCalls
from shunter_worker.backends.reading.spending import Spending
from shunter_worker.backends.reading.value import Value
from shunter_worker.backends.searches import SearchTally
from shunter_worker.backends.steps import Step, StepType
from shunter_worker.process.types import Ending, Exit, Progress

# Before the agent has done anything, the queue waits better than the CLI: it frees the slot, and can fall back.
# Afterwards, ending the run throws paid work away, so the CLI's own retries get longer.
WAIT_SECONDS_AT_START = 10
WAIT_SECONDS_AT_WORK = 90
RETRIES_AT_WORK = 5
SETTLE_SECONDS = 0.4
"""stdout and stderr race, so a retry counts only once any progress printed beside it has had time to arrive."""
CATCH_UP_SECONDS = 0.1
"""How often the CLI's session files are read."""

_CALL_CHARS = 4096  # of a call's command or path
_NAME_CHARS = 100  # of the same, in a message


class EventReader(BaseReader):
    """A subclass turns each event into steps, and at the terminal one sets `answer` or `failure` and ends the turn."""

    retries_at_start = 2
    """At which of its retries in a row a run that has done nothing yet is ended."""
    outlives_its_turn = False
    """Whether the CLI stays for work that it left in the background, and then takes another turn."""

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self.searches = SearchTally(worked=0)
        self.started = False
        """Whether any event has come."""
        self.started_at = datetime.now(UTC)
        """Whatever a session file has from before this is an earlier run's."""
        self.turn_ended = False
        """Whether the terminal event has come, and no further turn has begun."""
        self.open_calls = OpenCalls(request.cwd)
        """The calls of tools that have not ended."""
        self.spending = Spending(request.backend.prices)
        """A subclass counts into this, and then calls `note_usage`."""
        self.answer = ""
        """The text that is the answer if the run ends well now."""
        self.failure: Failure | None = None
        """The failure that the terminal event reported."""
        self.line_bytes = 3 * request.answer_bytes + 6 * len(request.prompt) + 1024 * 1024
        """The longest line that is read. JSON's escapes lengthen an answer, and a CLI may echo the prompt."""
        self.event_bytes = 0
        """The size of the event that is being taken in."""
        self._lines = ObjectLines(b'"type"', self.line_bytes)
        self._dropped_line = False
        self._left_running: dict[str, OpenCall] = {}  # when the turn ended, and not known to have finished since
        self._is_using_tools = False  # as against writing what may be its answer
        self._stepped = False  # since the last poll
        self._last_step: Step | None = None
        self._caught_up_at = time.monotonic()
        self._has_worked = False
        self._retries_in_a_row = 0
        self._abort_at: float | None = None  # on the monotonic clock, unless progress comes first

    @abstractmethod
    def on_event(self, event: Value) -> None:
        """Take the next of the CLI's events."""

    @abstractmethod
    def catch_up(self) -> None:
        """Take in what the CLI has written to its session files since the last call."""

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
            self.event_bytes = len(line)
            self.on_event(event)

    def poll(self) -> Progress:
        if self.started and not self.answered and time.monotonic() - self._caught_up_at >= CATCH_UP_SECONDS:
            self.catch_up()
            self._caught_up_at = time.monotonic()
        if self.turn_ended or not self.outlives_its_turn:  # other CLIs take their commands with them as they go
            self.open_calls.look()
        progress = super().poll()
        # A command in the background is no sign of life while the model is due to speak: it may be a server.
        is_alive = self._stepped or self.turn_ended or bool(self.open_calls.foreground)
        self._stepped = False
        if progress == "running" and is_alive:
            return "busy"
        return progress

    @property
    def answered(self) -> bool:
        if not self.turn_ended:
            return False
        if self.failure or not self.outlives_its_turn:
            return True
        return not any(call.is_worth_waiting_for for call in self.open_calls.background)

    def emit(self, step: Step) -> None:
        self._stepped = True
        if step.type == "error" and step == self._last_step:  # a CLI states its error, and again as it gives up
            return
        self._last_step = step
        if step.is_tool:
            self._on_tool_step(step)
        elif step.type == "said":
            self._is_using_tools = False
        # An answer that is on its way is paid for, so it is let through. None is while a sub-agent's tool still runs.
        if self._is_using_tools or (step.type == "usage" and self.open_calls.foreground):
            self.enforce_caps()
        super().emit(step)

    def _on_tool_step(self, step: Step) -> None:
        self.open_calls.after(step)
        if not step.background:
            self._is_using_tools = True
        if step.phase != "ended":
            return
        if step.error is None:
            self._left_running.pop(step.call_id, None)
        if step.denied:
            self.warn_denied_call(step)
        if step.type == "searched":
            self._on_search_ended(step)

    def _on_search_ended(self, step: Step) -> None:
        self.searches = self.searches.after(step)
        if step.error is not None:
            self.warn(f"A web search failed: {step.error}")
        looping = self.searches.looping(self.quote)
        if looping and self.request.search:
            self.abort(looping)

    def warn_denied_call(self, step: Step) -> None:
        """Note which call was denied, and why if that is known."""
        action = f"{step.tool} {self._name(step)}" if step.text else step.tool
        self.warn_denied(f"{action} ({step.error})" if step.error else action)

    def _name(self, step: Step) -> str:
        """The call's command or path, short enough for a message."""
        text = self.request.redactor.mask_known(step.text).replace(f"{self.request.seen_cwd}/", "")
        return preview(text, _NAME_CHARS) or step.tool

    def start_call(self, type: StepType, call_id: str, tool: str, text: str, *, background: bool = False) -> None:
        """A tool was called. `text` is what it acts on."""
        text = self.request.redactor.mask_known(text)[:_CALL_CHARS]
        self.emit(Step(type, text, "started", call_id, tool[:_NAME_CHARS], background))

    def move_to_background(self, call_id: str) -> None:
        """The agent goes on without waiting for an open call."""
        step = self.open_calls.get(call_id)
        if step and not step.background:
            self.emit(replace(step, phase="continues", background=True))

    def end_call(
        self,
        call_id: str,
        *,
        error: str | None = None,
        denied: bool = False,
        sources: tuple[Source, ...] = (),
        output: str = "",
        exit_code: int | None = None,
    ) -> None:
        """A call ended. One that is not open is passed over."""
        step = self.open_calls.get(call_id)
        if step:
            self.emit(
                replace(
                    step, phase="ended", error=error, denied=denied, sources=sources, output=output, exit_code=exit_code
                )
            )

    def end_turn(self) -> None:
        """The terminal event has come."""
        self.turn_ended = True
        self._is_using_tools = False
        self._left_running = {call.step.call_id: call for call in self.open_calls.background}
        if self.failure:
            self.emit(Step("error", self.failure.message))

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
        self.emit(Step("retry", failure.message))
        self.stuck_on = failure
        self._retries_in_a_row += weight
        if failure.retry_at:
            wait_seconds = max(wait_seconds, (failure.retry_at - clock.now()).total_seconds())
        if self._abort_at is None and self._has_retried_enough(wait_seconds):
            self._abort_at = time.monotonic() + SETTLE_SECONDS

    def _has_retried_enough(self, next_wait_seconds: float) -> bool:
        if self._has_worked:
            return self._retries_in_a_row >= RETRIES_AT_WORK or next_wait_seconds > WAIT_SECONDS_AT_WORK
        return self._retries_in_a_row >= self.retries_at_start or next_wait_seconds > WAIT_SECONDS_AT_START

    def note_usage(self) -> None:
        """Report the run's total, if `spending` has changed it."""
        total = self.spending.total
        if total and total != self.usage:
            self.usage = total
            self.emit(Step("usage", f"{total.total_tokens:,} tokens", usage=total))

    def enforce_caps(self) -> None:
        """End the run if it has spent more than is left of one of the job's caps."""
        if self.usage is None:
            return
        tokens, tokens_left = self.usage.total_tokens, self.request.max_tokens
        if tokens_left is not None and tokens > tokens_left:
            message = f"Used {tokens:,} tokens, over the {tokens_left:,} left of the job's max_tokens"
            self.abort(Failure.of(Category.LIMIT, message))
        # Without prices only claude has a cost. That is a rough one, and claude keeps to the cap by itself.
        dollars, dollars_left = self.usage.cost_usd or 0, self.request.max_cost_usd
        if self.request.backend.prices and dollars_left is not None and dollars > dollars_left:
            message = f"Cost ${dollars:.4f}, over the ${dollars_left:.4f} left of the job's max_cost_usd"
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
        self.read_last_line()
        if self.failure:
            return self._reported_failure(self.failure, exit)
        lost_the_answer = self._dropped_line and not self.answer
        if lost_the_answer and (self.turn_ended or exit.ending is Ending.EXITED):
            return self.too_long()
        if self.turn_ended:
            return self._answer_unless_work_is_left(exit)
        if exited_with_zero(exit):
            return self._unfinished()
        return None

    def read_last_line(self) -> None:
        """The last event may lack its line break."""
        for line in self._lines.flush():
            self._read_line(line)

    def _answer_unless_work_is_left(self, exit: Exit) -> str | Failure | None:
        unfinished = [self._name(call.step) for call in self._left_running.values() if call.is_work]
        if not unfinished:
            for call in self._left_running.values():
                self.warn(f"Left running by the agent, and ended: {self._name(call.step)}")
            return self.answer
        if self.outlives_its_turn and not ran_to_its_end(exit):
            return None  # it was still waiting for that work, so why it was ended is what matters
        message = f"The agent ended its turn with work still running: {self.quote('; '.join(unfinished))}"
        self.feedback = f"{message}\nWait for every command and sub-agent to finish, or stop it, before you answer."
        hint = "Tell the agent to wait for its commands and sub-agents, or to stop them, before it answers."
        return Failure.of(Category.TRUNCATED_OUTPUT, message, hint=hint)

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
