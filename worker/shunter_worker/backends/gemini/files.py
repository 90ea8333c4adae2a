"""Where gemini keeps its settings, login and sessions."""

import re
from collections.abc import Mapping
from pathlib import Path

from shunter.store.host_files import KeptFiles
from shunter_worker.backends.cli_files import home, read_small
from shunter_worker.backends.reading.value import Value

_SESSION_ID = re.compile(r"[\w-]{8,64}")  # it comes from the CLI's output, and goes into a glob
_SELECTED_AUTH_METHOD = re.compile(r'"selected(?:Auth)?Type"\s*:\s*"([\w-]+)"')


def gemini_home(env: Mapping[str, str]) -> Path:
    """The folder that gemini would use in this environment."""
    return home(env, "GEMINI_CLI_HOME") / ".gemini"


def auth_method(folder: Path, env: Mapping[str, str]) -> str:
    """How gemini would sign in, by the name that its settings use."""
    # Its settings may hold comments, so they are searched and not parsed.
    selected = _SELECTED_AUTH_METHOD.search(read_small(folder / "settings.json"))
    if selected:
        return selected[1]
    if env.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    return "gemini-api-key"


def find_session_file(env: Mapping[str, str], cwd: Path, session_id: str) -> Path | None:
    """The file of a session that ran in `cwd`, as gemini saw it. gemini calls it a chat."""
    if not _SESSION_ID.fullmatch(session_id):
        return None
    folder = gemini_home(env)
    projects = Value.parse(read_small(folder / "projects.json"))["projects"]
    project = projects[str(cwd)].text or "*"
    try:
        return next((folder / "tmp").glob(f"{project}/chats/session-*-{session_id[:8]}.jsonl"), None)
    except (OSError, ValueError):
        return None


def files_kept_for(env: Mapping[str, str], cwd: Path) -> list[KeptFiles]:
    """The folders that gemini makes for `cwd`. It names them as it sees fit, and marks each with that path."""
    folder = str(gemini_home(env).absolute())
    marked = rf"\A{re.escape(str(cwd))}\s*\Z"
    return [KeptFiles(folder, f"{parent}/*/.project_root", marked, with_parent=True) for parent in ("tmp", "history")]
