"""An attempt's steps on their way to the store: redacted, clipped, and in bounded memory however many there are."""

import shlex
import threading
from collections import deque
from collections.abc import Callable
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from shunter.model.attempt import Usage
from shunter.model.steps import clipped
from shunter.text import strip_escapes
from shunter_worker.backends.codex.rollouts import PATCH_TOOL
from shunter_worker.backends.reading.open_calls import MOST_OPEN_CALLS
from shunter_worker.backends.steps import Step
from shunter_worker.backends.surrogates import well_formed
from shunter_worker.process import Command, Ending, Exit
from shunter_worker.redaction import Redactor

# A command's verdict is usually at its end.
_OUTPUT_HEAD_CHARS = 300
_OUTPUT_TAIL_CHARS = 900


class StepLog:
    """The attempt's thread adds to it, and another thread ships it. `now` gives the time on Redis's clock.

    Steps are numbered, so the store can tell a repeat, and a reader a gap. If more than `limit_bytes` of them wait to
    be shipped, the middle is dropped, as the store would drop it.
    """

    def __init__(self, redactor: Redactor, limit_bytes: int, now: Callable[[], datetime]) -> None:
        self._redactor = redactor
        self._half_limit_bytes = limit_bytes // 2
        self._now = now
        self._call_numbers = count(1)
        self._open_calls: dict[str, int] = {}  # by the CLI's id

        self._lock = threading.RLock()  # guards everything below
        self._last_number = 0
        self._head: deque[tuple[int, bytes]] = deque()
        self._head_room_bytes = self._half_limit_bytes
        self._latest: deque[tuple[int, bytes]] = deque()
        self._latest_bytes = 0
        self._usage: tuple[str, Usage | None] | None = None  # not yet added, since a newer total may replace it

    def add(self, step: Step, cwd: Path) -> None:
        """Takes a step of the agent, which knows its folder as `cwd`."""
        if step.type == "usage":
            with self._lock:
                self._usage = (step.text, step.usage)
        elif step.phase == "continues":
            return
        elif step.is_tool:
            self._add_call(step, f"{cwd}/")
        elif step.text.strip():
            self._keep({"type": step.type, "text": clipped(self._readable(step.text))})

    def add_program(self, stage: str, command: Command, exit: Exit | None = None, output: str = "") -> None:
        """Takes the start, or with `exit` the end, of a program other than the agent."""
        fields: dict[str, Any] = {
            "type": "ran",
            "text": clipped(self._readable(shlex.join(command.argv))),
            "stage": stage,
            "call": self._call_number(stage, has_ended=exit is not None),
        }
        if exit is None:
            fields["running"] = True
        elif exit.ending is Ending.EXITED:
            fields |= {"exit_code": exit.code, "failed": not exit.succeeded, "output": self._excerpt(output)}
        else:
            fields |= {"failed": True, "output": self._excerpt(f"{output}\n{exit.detail}")}
        self._keep(fields)

    def unsent(self) -> tuple[bytes, int]:
        """The steps that the store may not have, in its form, and what to give `mark_sent` once it has them."""
        with self._lock:
            if self._usage:
                text, usage = self._usage
                self._usage = None
                self._keep({"type": "usage", "text": text, "usage": usage})
            return b"".join(row for _, row in (*self._head, *self._latest)), self._last_number

    def mark_sent(self, last_number: int) -> None:
        """Forgets the steps up to this one."""
        with self._lock:
            while self._head and self._head[0][0] <= last_number:
                self._head.popleft()
            while self._latest and self._latest[0][0] <= last_number:
                self._drop_oldest_of_latest()

    def _add_call(self, step: Step, folder: str) -> None:
        has_ended = step.phase == "ended"
        if not step.text and step.tool == "write_stdin":  # codex only looks in on a command
            return
        text = clipped(self._readable(step.text))
        targets = text.split(", ") if step.tool == PATCH_TOOL else [text]
        if step.type != "ran":
            targets = [target.removeprefix(folder) for target in targets]
        fields: dict[str, Any] = {
            "type": step.type,
            "text": ", ".join(targets) or self._readable(step.tool),
            "tool": self._readable(step.tool),
            "call": self._call_number(step.call_id, has_ended=has_ended),
        }
        if step.type == "edited":
            fields["paths"] = targets
        if not has_ended:
            fields["running"] = True
        if step.error is not None or step.exit_code:
            fields["failed"] = True
        output = step.output or step.error or ""
        if step.denied:
            output = f"Denied. {output}"
        self._keep(fields | {"output": self._excerpt(output), "exit_code": step.exit_code})

    def _call_number(self, call_id: str, *, has_ended: bool) -> int:
        number = self._open_calls.pop(call_id, None) or next(self._call_numbers)
        if not has_ended:
            self._open_calls[call_id] = number
        if len(self._open_calls) > MOST_OPEN_CALLS:
            del self._open_calls[next(iter(self._open_calls))]
        return number

    def _keep(self, fields: dict[str, Any]) -> None:
        stored = {name: value for name, value in fields.items() if value is not None}
        data = to_json({"at": round(self._now().timestamp(), 3), **stored})
        with self._lock:
            self._last_number += 1
            row = b"\n%d %b" % (self._last_number, data)
            if self._head_room_bytes > 0:
                self._head.append((self._last_number, row))
                self._head_room_bytes -= len(row)
                return
            self._latest.append((self._last_number, row))
            self._latest_bytes += len(row)
            while self._latest_bytes - len(row) > self._half_limit_bytes:
                self._drop_oldest_of_latest()

    def _drop_oldest_of_latest(self) -> None:
        _, row = self._latest.popleft()
        self._latest_bytes -= len(row)

    def _excerpt(self, output: str) -> str | None:
        text = self._readable(output)
        left_out = len(text) - _OUTPUT_HEAD_CHARS - _OUTPUT_TAIL_CHARS
        if left_out <= 0:
            return text or None
        return f"{text[:_OUTPUT_HEAD_CHARS]}\n[{left_out:,} characters omitted]\n{text[-_OUTPUT_TAIL_CHARS:]}"

    def _readable(self, text: str) -> str:
        """Done before a text is cut, as half a key would escape any later search for the whole."""
        return self._redactor.mask_all(strip_escapes(well_formed(text))).strip("\r\n")
