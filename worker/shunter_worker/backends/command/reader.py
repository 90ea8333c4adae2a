"""Reads a plain program's output: all of stdout is the answer, if the program exits with 0."""

from shunter.model.failures import Failure
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.reading.base import BaseReader, exited_with_zero
from shunter_worker.process.types import Ending, Exit


class CommandReader(BaseReader):
    """Such a program reports no usage, session or searches."""

    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._answer = bytearray()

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
        if self._overflowed and exit.ending is not Ending.FLOODED:
            return self.too_long()
        if exit.ending is Ending.LINGERED or exited_with_zero(exit):
            return self._answer.decode(errors="replace").rstrip("\r\n")
        return None
