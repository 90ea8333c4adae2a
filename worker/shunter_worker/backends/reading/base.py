"""What all readers share: the bounds on a run, and the way from how it ended to what happened."""

import re
import signal
from abc import ABC, abstractmethod

from shunter.model import clock
from shunter.model.attempt import Usage
from shunter.model.failures import Category, Failure
from shunter.text import PREVIEW_CHARS, preview
from shunter_worker.backends.base import AgentOutcome, AgentRequest
from shunter_worker.backends.notices import answer_is_notice, complaint_beside_events
from shunter_worker.backends.reading.buffers import HeadAndTail
from shunter_worker.backends.searches import SearchTally
from shunter_worker.backends.shell import ShellWatch
from shunter_worker.backends.steps import Step, StepListener
from shunter_worker.backends.surrogates import well_formed
from shunter_worker.classify import classify, guess
from shunter_worker.process.types import SHELL_CANNOT_RUN, Ending, Exit, Progress, Stream

KEPT_BYTES = 16 * 1024
"""How much of each end of stdout and of stderr is kept, to explain a failure."""
SHORT_STDOUT_BYTES = 2048
"""A failed program's stdout may be its error message if it is this short; a longer one is a half-made answer."""
MOST_WARNINGS = 100
"""Later warnings are not kept."""

_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}
# A shell or a wrapper script reports its child's death by a signal as 128 plus the signal's number.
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


def ran_to_its_end(exit: Exit) -> bool:
    """Whether the program had done all that it was going to do, as against being cut short."""
    return exit.ending in (Ending.EXITED, Ending.LINGERED)


def exited_with_zero(exit: Exit) -> bool:
    """Whether the program ended by itself, and claimed success."""
    return exit.ending is Ending.EXITED and exit.code == 0


class BaseReader(ABC):
    """A subclass takes in stdout, and says what outcome it states. This class explains every other ending."""

    def __init__(self, request: AgentRequest) -> None:
        self.request = request
        self.usage: Usage | None = None
        """The run's total so far."""
        self.feedback: str | None = None
        """What the next attempt should be told, if this one's failure is the agent's own doing."""
        self.listeners: list[StepListener] = []
        """Each is given every step."""
        self.session_id = ""
        """The CLI's own name for the conversation, once it has said."""
        self.searches = SearchTally()
        """What the steps so far say of web searches."""
        self.stdout = HeadAndTail(KEPT_BYTES)
        self.stderr = HeadAndTail(KEPT_BYTES)
        self.stuck_on: Failure | None = None
        """What the CLI was last retrying, if it has made no progress since."""
        self._warnings: dict[str, None] = {}  # a set that keeps its order
        self._shell = ShellWatch(request.env)
        self.subscribe(self._shell.on_step)
        self._abort_reason: Failure | None = None
        self._rules = [rule for rule in request.rules if rule.backend in (None, request.name, request.backend.type)]

    @abstractmethod
    def read_stdout(self, data: bytes) -> None:
        """Take the next piece of stdout, cut at any byte."""

    @abstractmethod
    def stated_outcome(self, exit: Exit) -> str | Failure | None:
        """The answer or the failure that the output states; None if it states neither."""

    def subscribe(self, listener: StepListener) -> None:
        self.listeners.append(listener)

    def feed(self, stream: Stream, data: bytes) -> bytes:
        if stream == "stdout":
            self.stdout.add(data)
            self.read_stdout(data)
        else:
            self.stderr.add(data)
        return data

    def poll(self) -> Progress:
        if self.answered:
            return "answered"
        if self.should_abort:
            return "stop"
        return "running"

    @property
    def answered(self) -> bool:
        return False

    @property
    def should_abort(self) -> bool:
        return self._abort_reason is not None and not self.answered

    def unwritten(self, transcript: bytes) -> str | None:
        """The lines that the session's transcript still lacks. Most CLIs print too little to tell."""
        return None

    def finish(self, exit: Exit) -> AgentOutcome:
        text, failure = "", None
        outcome = self._answer_or_failure(exit)
        if isinstance(outcome, str):
            text = outcome
        elif outcome.category is Category.UNKNOWN and exit.ending is not Ending.STOPPED:
            failure = self._with_guessed_category(outcome)
        else:
            failure = outcome
        return AgentOutcome(
            text=text,
            failure=failure,
            feedback=self.feedback,
            usage=self.usage,
            session_id=preview(self.session_id) or None,
            warnings=tuple(self._warnings),
            sources=self.searches.sources,
            searches=self.searches.worked,
            failed_searches=self.searches.failed,
        )

    def emit(self, step: Step) -> None:
        """Report something that happened in the run."""
        for listener in self.listeners:
            listener(step)

    def abort(self, reason: Failure) -> None:
        """Ask for the run to be ended. The first reason given becomes its failure."""
        if self._abort_reason is None:
            self._abort_reason = reason

    def warn(self, warning: str) -> None:
        """Note something that went wrong without ending the run."""
        if len(self._warnings) < MOST_WARNINGS:
            self._warnings[self.quote(warning)] = None

    def warn_denied(self, action: str) -> None:
        """Note that the job's access level kept the agent from doing something."""
        self.warn(f"Denied at {self.request.access} access: {action}")

    def cause(self, text: str, *, category: Category | None = None, status: int | None = None) -> Failure | None:
        """The failure that an error's text names, or None. `category` and `status` come from structured fields."""
        return classify(self._masked(text), now=clock.now(), rules=self._rules, category=category, status=status)

    def quote(self, text: str) -> str:
        """The start of some output, fit to be part of a message."""
        return preview(self._masked(text))

    def too_long(self) -> Failure:
        """The failure for an answer over the limit."""
        message = f"The answer is over the limit of {self.request.answer_bytes:,} bytes (limits.answer_bytes)"
        return Failure.of(Category.LIMIT, message)

    @property
    def complaints(self) -> str:
        """stderr without its noise."""
        return _NOISE.sub("", self.stderr.text).strip()

    def explain_exit_code(self, code: int) -> Failure:
        """The failure of a run that stated no outcome, and exited with a code other than zero."""
        error_text = self.complaints
        if not error_text and self.stdout.size <= SHORT_STDOUT_BYTES:
            error_text = self.stdout.text.strip()
        named = self.cause(error_text)
        if named:
            return named
        category = Category.CONFIG if code in SHELL_CANNOT_RUN else Category.UNKNOWN
        # Once its start is cut off, nothing could tell that a key is one, so all that looks like one is masked now.
        ending = preview(self.request.redactor.mask_all(error_text)[-PREVIEW_CHARS:]) or "no message"
        return Failure.of(category, f"Exit code {code}: {ending}")

    def _answer_or_failure(self, exit: Exit) -> str | Failure:
        if exit.ending is Ending.NOT_STARTED:
            return self._not_started(exit)
        outcome = self.stated_outcome(exit)
        if outcome is None and ran_to_its_end(exit):
            return self._unexplained(exit)
        if outcome is None:
            return self._cut_short(exit)
        if isinstance(outcome, Failure):
            return self._plain_complaint(exit) or outcome
        if self._shell.failure:
            return self._shell.failure
        answer = well_formed(outcome)
        if len(answer.encode()) > self.request.answer_bytes:
            return self.too_long()
        if not answer.strip():
            return self._empty()
        if answer_is_notice(answer, self.request.prompt, self.usage):
            return self.cause(answer) or answer
        return answer

    def _plain_complaint(self, exit: Exit) -> Failure | None:
        """A CLI that exits with 0 and no terminal event may have said why in plain text."""
        if self.answered or not exited_with_zero(exit):
            return None
        complaint = complaint_beside_events(self.stdout.text)
        if complaint is None:
            return None
        return self.cause(complaint)

    def _not_started(self, exit: Exit) -> Failure:
        prefix = f"Cannot start {self.request.backend.command[0]!r}: "
        reason = exit.detail.removeprefix(prefix) or "it is not installed"
        hint = "Install it or fix the backend's command; `shunter doctor` checks. `shunter demo` needs no agent."
        return Failure.of(Category.CONFIG, prefix + reason, hint=hint)

    def _cut_short(self, exit: Exit) -> Failure:
        """The program was ended. If it was stuck in its own retries, their cause says more than the ending does."""
        detail = f": {exit.detail}" if exit.detail else ""
        if exit.ending is Ending.FLOODED:
            return Failure.of(Category.LIMIT, f"Printed more than limits.output_bytes allows{detail}")
        if exit.ending is Ending.STOPPED and self._abort_reason:
            return self._abort_reason
        if self.stuck_on:
            return self.stuck_on
        if exit.ending is Ending.SILENT:
            return Failure.of(Category.TIMEOUT, f"Timed out in silence{detail}")
        if exit.ending is Ending.TIMED_OUT:
            return Failure.of(Category.TIMEOUT, f"Timed out{detail}", retryable=False)
        return Failure.of(Category.INTERRUPTED, f"Stopped before it answered{detail}")

    def _empty(self) -> Failure:
        complaints = self.complaints
        named = self.cause(complaints)
        if named and named.category is not Category.EMPTY_OUTPUT:
            return named
        message = f"Empty response from {self.request.name}"
        if complaints:
            message += f"; stderr: {self.quote(complaints)}"
        return Failure.of(Category.EMPTY_OUTPUT, message)

    def _unexplained(self, exit: Exit) -> Failure:
        """The program ended by itself, and its output states no outcome."""
        if not exit.code:
            return self._empty()
        if exit.code < 0:
            return self._killed(-exit.code, certain=True)
        if exit.code in _SHELL_SIGNALS:
            return self._killed(_SHELL_SIGNALS[exit.code], certain=False)
        return self.explain_exit_code(exit.code)

    def _killed(self, signal_number: int, *, certain: bool) -> Failure:
        """A code above 128 may also be the program's own, so then any cause on stderr is believed."""
        named = self.cause(self.complaints)
        if named and (named.category is Category.CRASHED or not certain):
            return named
        if self.stuck_on:
            return self.stuck_on
        return Failure.of(Category.CRASHED, f"Killed by {_SIGNAL_NAMES.get(signal_number, signal_number)}")

    def _with_guessed_category(self, unknown: Failure) -> Failure:
        category = guess(unknown.message)
        if category is None and not self.answered:
            category = guess(self.complaints[-SHORT_STDOUT_BYTES:])
        if category is None:
            return unknown
        usual_hint = Failure.of(category, "").hint
        hint = f"{usual_hint} This cause is a guess; a rule under [[rules]] in settings can correct it."
        return Failure.of(category, unknown.message, hint=hint)

    def _masked(self, text: str) -> str:
        """Done before the text is cut, as half a key would escape any later search for the whole."""
        return self.request.redactor.mask_known(text)
