"""Runs the Gemini CLI as `gemini --output-format stream-json`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from shunter.settings.backends import BackendSettings
from shunter.store.host_files import KeptFiles
from shunter_worker.backends import stdin
from shunter_worker.backends.base import Adapter, AgentRequest, Check, Credential, InstalledBackend
from shunter_worker.backends.checks import credential_check, version_check
from shunter_worker.backends.cli_files import key_or_login, login_in, read_small
from shunter_worker.backends.gemini.files import auth_method, files_kept_for, gemini_home
from shunter_worker.backends.gemini.needs import needs_of
from shunter_worker.backends.gemini.policies import policy_flags
from shunter_worker.backends.gemini.reader import GeminiReader
from shunter_worker.backends.gemini.run_settings import EFFORTS, IMAGES_COMMAND, IMAGES_FOLDER, variables_for_run
from shunter_worker.backends.gemini.sessions import GeminiSessions
from shunter_worker.backends.instructions import instructed
from shunter_worker.process.types import Command
from shunter_worker.sandbox.needs import Needs

_APPROVAL_MODE_BY_ACCESS = {"read-only": "default", "edit": "auto_edit"}
_ASSIGNED_VARIABLE = re.compile(r"(?<![^\s\ufeff])([A-Za-z_][A-Za-z0-9_]*+)(?:\s*+=|:\s)")
# No policy or approval mode lifts that refusal, and its wording tells the model to wait for a person.
_BUILD_FILES_NOTE = "(Your edit tools refuse build files such as package.json. You may change those with the shell.)"
_FILE_MENTION = re.compile(r"(?<!\\)@(?=\S)")


class Gemini(Adapter):
    """The adapter for `type = "gemini"`."""

    key_variables: tuple[str, ...] = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    install_hint = "Install it with `npm install -g @google/gemini-cli`."
    sessions = GeminiSessions()
    efforts = EFFORTS

    def command(self, request: AgentRequest) -> Command:
        temporary = request.scratch / "tmp"  # for each error it writes a report there, prompt included
        temporary.mkdir(parents=True, exist_ok=True)

        argv = [*request.backend.command, "--output-format", "stream-json", "--skip-trust"]
        if request.access == "unsafe" or (request.access == "edit" and request.contained):
            argv += ["--approval-mode", "yolo"]
        else:
            argv += ["--approval-mode", _APPROVAL_MODE_BY_ACCESS[request.access], *policy_flags(request)]
        if request.resumed:
            argv += ["--resume", request.resumed.id]
        if request.chosen_model:
            argv += ["--model", request.chosen_model]
        env = _environment(request, temporary) | variables_for_run(request)

        prompt = _prompt(request)
        if request.images:  # what follows a command is passed on as it is, at signs included
            argv += ["--include-directories", str(request.scratch / IMAGES_FOLDER)]
            prompt = f"/{IMAGES_COMMAND} \n{prompt}"
        else:
            prompt = _without_file_mentions(prompt, request.cwd)
        return Command(argv, env, request.cwd, stdin.encode(prompt), stdout_to_file=True)

    def reader(self, request: AgentRequest) -> GeminiReader:
        return GeminiReader(request)

    def needs(self, backend: BackendSettings, env: Mapping[str, str]) -> Needs:
        return needs_of(env)

    def kept_files(self, request: AgentRequest) -> list[KeptFiles]:
        return files_kept_for(request.env, request.cwd.resolve())

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential:
        folder = gemini_home(env)
        method = auth_method(folder, env)
        login = login_in(folder / "oauth_creds.json")
        if method == "oauth-personal":
            return key_or_login(None, login, "run `gemini` once and sign in")
        if method not in ("gemini-api-key", "gateway"):
            return Credential(f"the Google Cloud account of the '{method}' method", found=True)

        advice = "run `gemini` once and sign in, or add GEMINI_API_KEY to pass_env"
        if env.get("GEMINI_API_KEY"):
            return key_or_login("GEMINI_API_KEY", login, advice)
        if "GEMINI_API_KEY" in read_small(folder / ".env"):
            return Credential(f"the key in {folder / '.env'}", found=True)
        return key_or_login(None, None, advice)  # these methods never use a login

    def checks(self, installed: InstalledBackend) -> Iterator[Check]:
        yield version_check(installed)
        yield credential_check(installed, self)


def _environment(request: AgentRequest, temporary: Path) -> dict[str, str]:
    env = {**request.env, "TZ": "UTC", "TMPDIR": str(temporary), "GEMINI_CLI_NO_RELAUNCH": "true", "NO_BROWSER": "true"}
    # --skip-trust lets it work in the folder; only this variable makes it load the folder's settings.
    env.pop("GEMINI_CLI_TRUST_WORKSPACE", None)
    if request.allow_hooks:
        env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    else:
        for name in _project_variables(request.cwd):
            env.setdefault(name, "")  # gemini does not replace a variable that is set, even to nothing
    return env


def _project_variables(folder: Path) -> set[str]:
    """The names that the folder's env files would set, such as the API's URL."""
    names: set[str] = set()
    for path in (folder / ".gemini" / ".env", folder / ".env"):
        if path.is_file():
            names.update(_ASSIGNED_VARIABLE.findall(path.read_text(errors="replace")))
    return names


def _prompt(request: AgentRequest) -> str:
    prompt = instructed(stdin.not_a_command(request.prompt), request, loaded=("GEMINI.md",))
    if request.contained and request.access != "read-only" and any(request.cwd.iterdir()):
        prompt += f"\n\n{_BUILD_FILES_NOTE}"
    return stdin.with_schema(prompt, request.schema)


def _without_file_mentions(prompt: str, folder: Path) -> str:
    """gemini swaps `@word` for any file in its folder with that word in its name, unless the @ is escaped."""
    if not _FILE_MENTION.search(prompt) or not any(folder.glob("*")):
        return prompt
    escaped = _FILE_MENTION.sub(r"\\@", prompt)
    return f"{escaped}\n\n(A backslash was put before each at sign above, for transport. Read the text without it.)"
