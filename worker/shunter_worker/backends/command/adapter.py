"""Runs the backend's command as it stands, with the job's access and model in its environment."""

from collections.abc import Iterator, Mapping

from shunter.settings.backends import BackendSettings
from shunter.store.host_files import KeptFiles
from shunter_worker.backends import stdin
from shunter_worker.backends.base import Adapter, AgentRequest, Check, Credential, InstalledBackend
from shunter_worker.backends.command.reader import CommandReader
from shunter_worker.process.types import Command


class AnyCommand(Adapter):
    """The adapter for `type = "command"`."""

    key_variables: tuple[str, ...] = ()
    install_hint = ""
    takes_images = False
    takes_mcp_servers = False

    def command(self, request: AgentRequest) -> Command:
        env = {**request.env, "AGENT_ACCESS": request.access}
        if request.chosen_model:
            env["AGENT_MODEL"] = request.chosen_model
        prompt = stdin.with_schema(request.prompt, request.schema)
        if request.instructions:  # it has no system prompt
            prompt = f"{request.instructions}\n\n{prompt}"
        return Command(request.backend.command, env, request.cwd, stdin.encode(prompt))

    def reader(self, request: AgentRequest) -> CommandReader:
        return CommandReader(request)

    def kept_files(self, request: AgentRequest) -> list[KeptFiles]:
        return []

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential:
        return Credential("whatever the command itself uses", found=True)

    def checks(self, installed: InstalledBackend) -> Iterator[Check]:
        """Running an unknown program, even for its version, could cost money."""
        yield Check(installed.name, "ok", installed.program)
