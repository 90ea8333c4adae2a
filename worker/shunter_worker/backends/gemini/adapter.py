"""Google's Gemini CLI, run as `gemini --output-format stream-json`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from shunter.settings.sections import BackendSettings
from shunter_worker.backends import stdin
from shunter_worker.backends.base import AgentRequest, Credential
from shunter_worker.backends.cli_files import home, key_or_login, read_small
from shunter_worker.backends.gemini.reader import GeminiReader
from shunter_worker.process.types import Command

_MODES = {"read-only": "default", "edit": "auto_edit", "unsafe": "yolo"}
_READING_TOOLS = ("read_file", "read_many_files", "list_directory", "glob", "grep_search", "google_web_search")
_POLICIES = {
    # A list of what is allowed: a user's own rules, or leaving plan mode, could otherwise switch writing on.
    "read-only": f"""
[[rule]]
toolName = {json.dumps([*_READING_TOOLS, "update_topic"])}
decision = "allow"
priority = 901

[[rule]]
toolName = "*"
decision = "deny"
priority = 900
""",
    "edit": """
[[rule]]
toolName = "run_shell_command"
decision = "allow"
allowRedirection = true
priority = 0
""",
}
_ASSIGNED = re.compile(r"(?<![^\s\ufeff])([A-Za-z_][A-Za-z0-9_]*+)(?:\s*+=|:\s)")
_MENTION = re.compile(r"(?<!\\)@(?=\S)")


class Gemini:
    key_variables: tuple[str, ...] = ("GEMINI_API_KEY", "GOOGLE_API_KEY")

    def command(self, request: AgentRequest) -> Command:
        temporary = request.scratch / "tmp"  # for each error it writes a report there, prompt included
        temporary.mkdir(parents=True, exist_ok=True)
        argv = [*request.backend.command, "--output-format", "stream-json", "--skip-trust"]
        argv += ["--approval-mode", _MODES[request.access]]
        if policy := _POLICIES.get(request.access):
            path = request.scratch / "policy.toml"
            path.write_text(policy)
            # It ignores --admin-policy on a host that has policies of its own.
            argv += ["--admin-policy", str(path)] + (["--policy", str(path)] if request.access == "read-only" else [])
        if model := request.model or request.backend.model:
            argv += ["--model", model]
        env = {**request.env, "TZ": "UTC", "TMPDIR": str(temporary), "GEMINI_CLI_NO_RELAUNCH": "true"}
        env["NO_BROWSER"] = "true"
        # --skip-trust lets it work in the folder; only this variable makes it load the folder's settings.
        env.pop("GEMINI_CLI_TRUST_WORKSPACE", None)
        if request.allow_hooks:
            env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        else:
            env = dict.fromkeys(_project_variables(request.cwd), "") | env
        return Command(argv, env, request.cwd, stdin.encode(_prompt(request)), stdout_to_file=True)

    def reader(self, request: AgentRequest) -> GeminiReader:
        return GeminiReader(request)

    def credential(self, backend: BackendSettings, env: Mapping[str, str]) -> Credential:
        folder = home(env, "GEMINI_CLI_HOME") / ".gemini"
        # Its settings may hold comments, so they are searched and not parsed.
        selected = re.search(r'"selected(?:Auth)?Type"\s*:\s*"([\w-]+)"', read_small(folder / "settings.json"))
        method = selected[1] if selected else _method_from(env)
        login = f"the login in {path}" if (path := folder / "oauth_creds.json").is_file() else None
        if method == "oauth-personal":
            return key_or_login(None, login, "run `gemini` once and sign in")
        if method not in ("gemini-api-key", "gateway"):
            return Credential(f"the Google Cloud account of the '{method}' method", found=True)
        if not env.get("GEMINI_API_KEY") and "GEMINI_API_KEY" in read_small(folder / ".env"):
            return Credential(f"the key in {folder / '.env'}", found=True)
        key = "GEMINI_API_KEY" if env.get("GEMINI_API_KEY") else None
        return key_or_login(key, key and login, "run `gemini` once and sign in, or add GEMINI_API_KEY to pass_env")


def _project_variables(folder: Path) -> set[str]:
    """The names that the folder's env files would set, such as the API's URL. gemini keeps a value that is there."""
    files = [path for path in (folder / ".gemini" / ".env", folder / ".env") if path.is_file()]
    return {name for path in files for name in _ASSIGNED.findall(path.read_text(errors="replace"))}


def _method_from(env: Mapping[str, str]) -> str:
    if env.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    return "vertex-ai" if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true" else "gemini-api-key"


def _prompt(request: AgentRequest) -> str:
    """gemini swaps `@word` for any file in its folder with that word in its name, unless the @ is escaped."""
    prompt = stdin.with_schema(stdin.not_a_command(request.prompt), request.schema)
    if not _MENTION.search(prompt) or not any(request.cwd.glob("*")):
        return prompt
    escaped = _MENTION.sub(r"\\@", prompt)
    return f"{escaped}\n\n(A backslash was put before each at sign above, for transport. Read the text without it.)"
