"""Steps as lines for a person to read."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from shunter.cli import output, views
from shunter.client.reading import LOG_POLL_SECONDS
from shunter.client.sync import Client
from shunter.errors import ShunterError
from shunter.model.job import Job
from shunter.model.steps import AGENT_STAGE, Step

_LABEL_WIDTH = 9
_INDENT = " " * _LABEL_WIDTH
_STYLES = {"ran": "cyan", "edited": "green", "retry": "yellow", "omitted": "yellow", "error": "red", "said": ""}
_LIVE_OUTPUT_LINES = 5


class StepPrinter:
    """Gives `write` each text with its style. With `output_lines`, only the end of a command's output is shown."""

    def __init__(self, write: Callable[[str, str], None], output_lines: int | None = None) -> None:
        self._write = write
        self._output_lines = output_lines
        self._last: Step | None = None
        self._usage: Step | None = None

    def show(self, step: Step) -> None:
        """Every line is labelled or indented, so that an agent's words cannot pass for Shunter's."""
        if step.type == "usage":
            self._usage = step
            return
        if not self._ends_last_shown(step):
            label = step.type if step.stage == AGENT_STAGE else step.stage
            self._labelled(label, step.text, _STYLES.get(step.type, "dim"))
        self._last = step
        if step.output:
            self._labelled("", self._excerpt(step.output), "dim")
        if step.exit_code:
            self._labelled("", f"exit code {step.exit_code}", "red")
        elif step.failed:
            self._labelled("", "failed", "red")

    def end_attempt(self) -> None:
        """Shows what the attempt used. Only the last total is worth a line."""
        if self._usage:
            self._labelled("usage", self._usage.text, "dim")
        self._usage = None

    def _ends_last_shown(self, step: Step) -> bool:
        last = self._last
        return last is not None and last.running and (last.attempt, last.call) == (step.attempt, step.call)

    def _excerpt(self, text: str) -> str:
        lines = text.split("\n")
        if self._output_lines is None or len(lines) <= self._output_lines:
            return text
        return "\n".join(["…", *lines[-self._output_lines :]])

    def _labelled(self, label: str, text: str, style: str) -> None:
        self._write(f"{label} ".ljust(_LABEL_WIDTH) + text.replace("\n", "\n" + _INDENT), style)


class LiveSteps:
    """Shows a job's steps on stderr while a command waits for it."""

    def __init__(self, client: Client, job: Job) -> None:
        """It begins with the attempt that is running, or else the next."""
        self._client = client
        self._job_id = job.id
        self._printer = StepPrinter(output.note, _LIVE_OUTPUT_LINES)
        ended_attempts = sum(attempt.ended_at is not None for attempt in job.attempts)
        self._cursor = f"{ended_attempts + 1}:0"
        self._lock = threading.Lock()
        self._attempts_announced = 0

    @contextmanager
    def following(self) -> Iterator[None]:
        """Shows new steps until the block ends. The store announces none, so a thread polls for them."""
        done = threading.Event()

        def poll() -> None:
            while not done.wait(LOG_POLL_SECONDS):
                with self._lock:
                    self._show_new()

        thread = threading.Thread(target=poll, name="shunter-steps", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()

    def progress(self, job: Job, shown: int, *, named: bool) -> None:
        """Like `views.progress`, with each attempt's steps between the lines that tell of its start and its end."""
        with self._lock:
            for place in range(shown, len(job.history)):
                self._show_new()
                self._printer.end_attempt()
                views.progress(job, place, until=place + 1, named=named)
                told_until = job.history[place].at
                self._attempts_announced = sum(attempt.started_at <= told_until for attempt in job.attempts)

    def _show_new(self) -> None:
        with suppress(ShunterError):  # the wait itself reports an outage
            for step in self._client.steps(self._job_id, after=self._cursor):
                if step.attempt > self._attempts_announced:
                    return
                self._printer.show(step)
                self._cursor = step.cursor
