"""Steps for an attempt that stored only its output: each line is one."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from shunter.model.steps import AGENT_STAGE, Step, clipped
from shunter.store.steps.released_events import read_event
from shunter.text import counted, strip_escapes

_AGENT_STREAMS = ("stdout", "stderr")
_LINE = re.compile(rb"[^\r\n]*[\r\n]|[^\r\n]+")  # a progress bar ends its lines with a carriage return


class LogEntry(NamedTuple):
    """A stretch of one stream's output."""

    start: int
    stream: str
    data: bytes

    @classmethod
    def parse(cls, stored: str) -> Self:
        """From the form that the log holds."""
        start, stream, text = stored.split(":", 2)
        return cls(int(start), stream, text.encode())

    @property
    def end(self) -> int:
        """The offset of what follows it."""
        return self.start + len(self.data)


def omitted(attempt: int, place: int, amount: str) -> Step:
    """The step that stands for what was dropped."""
    text = f"{amount} omitted (limits.log_bytes)"
    return Step(attempt=attempt, type="omitted", text=text, cursor=f"{attempt}:{place}")


def steps_in_log(entries: Iterable[LogEntry], attempt: int, offset: int) -> Iterator[Step]:
    """The steps in the output from `offset` on."""
    for line in _lines(entries, offset):
        if line.start > offset:
            yield omitted(attempt, line.start, counted(line.start - offset, "byte") + " of output")
        offset = line.end

        text = strip_escapes(line.data.decode(errors="replace")).rstrip()
        step_type, text = read_event(text) or ("said", text)
        if text:
            stage = AGENT_STAGE if line.stream in _AGENT_STREAMS else line.stream
            yield Step(attempt=attempt, type=step_type, text=clipped(text), stage=stage, cursor=f"{attempt}:{offset}")


def _lines(entries: Iterable[LogEntry], offset: int) -> Iterator[LogEntry]:
    """A line also ends where the log does, has a gap, or turns to another stream."""
    unended: LogEntry | None = None
    for entry in entries:
        for found in _LINE.finditer(entry.data, max(0, offset - entry.start)):
            line = LogEntry(entry.start + found.start(), entry.stream, found[0])
            if unended and (unended.end, unended.stream) == (line.start, line.stream):
                line = unended._replace(data=unended.data + line.data)
            elif unended:
                yield unended
            unended = None
            if line.data.endswith((b"\r", b"\n")):
                yield line
            else:
                unended = line
    if unended:
        yield unended
