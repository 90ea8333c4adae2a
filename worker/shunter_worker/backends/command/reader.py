"""Reads a plain program's output: all of stdout is the answer, if the program exits with 0."""

from collections.abc import Iterable

from shunter.model.failures import Failure
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.reading.base import BaseReader, exited_with_zero
from shunter_worker.backends.steps import Step
from shunter_worker.process.types import Ending, Exit, Stream

_LONGEST_LINE_BYTES = 64 * 1024  # a longer one becomes several steps
_MOST_LINES_SAID = 10_000  # a flood has millions; past these, only the last line of each read is a step


class CommandReader(BaseReader):
    """Such a program reports no usage, session or searches. Each line of either stream is a `said` step.

    Those steps are for listeners in the worker. The ones that callers read are the lines of the log.
    """

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._answer = bytearray()
        self._lines_said = 0
        self._unended_lines: dict[Stream, bytes] = {"stdout": b"", "stderr": b""}

    def feed(self, stream: Stream, data: bytes) -> bytes:
        ended, _, unended = (self._unended_lines[stream] + data).rpartition(b"\n")
        if self._lines_said < _MOST_LINES_SAID:
            self._say(ended.split(b"\n"))
        else:
            self._say([ended.rpartition(b"\n")[2]])
        if len(unended) > _LONGEST_LINE_BYTES:
            self._say([unended])
            unended = b""
        self._unended_lines[stream] = unended
        return super().feed(stream, data)

    def _say(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            self._lines_said += 1
            if line.strip():
                self.emit(Step("said", line.decode(errors="replace").rstrip("\r")))

    @property
    def _overflowed(self) -> bool:
        """The last line break is no part of the answer, so it does not count."""
        return self.stdout.size > self.request.answer_bytes + len(b"\r\n")

    def read_stdout(self, data: bytes) -> None:
        if self._overflowed:
            self.abort(self.too_long())
        else:
            self._answer += data

    def stated_outcome(self, exit: Exit) -> str | Failure | None:
        self._say(self._unended_lines.values())
        if self._overflowed and exit.ending is not Ending.FLOODED:
            return self.too_long()
        if exit.ending is Ending.LINGERED or exited_with_zero(exit):
            return self._answer.decode(errors="replace").rstrip("\r\n")
        return None
