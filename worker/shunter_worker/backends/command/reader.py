"""Any program: the prompt on stdin, the answer on stdout, and its troubles on stderr."""

from collections.abc import Mapping

from shunter.model.failures import Failure
from shunter.settings.sections import BackendSettings
from shunter_worker.backends import stdin
from shunter_worker.backends.base import AgentRequest, Credential
from shunter_worker.backends.reading.base import BaseReader
from shunter_worker.process.types import Command, Ending, Exit


class CommandReader(BaseReader):
    def __init__(self, request: AgentRequest) -> None:
        super().__init__(request)
        self._answer = bytearray()

    @property
    def _overflowed(self) -> bool:
        return self.stdout.size > self.request.answer_bytes + len(b"\r\n")

    def read_stdout(self, data: bytes) -> None:
        if self._overflowed:
            self.give_up(self.too_long())
        else:
            self._answer += data

    def outcome(self, exit: Exit) -> str | Failure | None:
        if self._overflowed and exit.ending is not Ending.FLOODED:
            return self.too_long()
        if exit.ending is Ending.LINGERED or (exit.ending is Ending.EXITED and exit.code == 0):
            return self._answer.decode(errors="replace").rstrip("\r\n")
        return None


class AnyCommand:
    key_variables: tuple[str, ...] = ()

    def command(self, request: AgentRequest) -> Command:
        model = request.model or request.backend.model
        env = {**request.env, "AGENT_ACCESS": request.access} | ({"AGENT_MODEL": model} if model else {})
        prompt = stdin.encode(stdin.with_schema(request.prompt, request.schema))
        return Command(request.backend.command, env, request.cwd, prompt)

    def reader(self, request: AgentRequest) -> CommandReader:
        return CommandReader(request)

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential:
        return Credential("whatever the command itself uses", found=True)
