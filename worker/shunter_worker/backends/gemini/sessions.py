"""gemini's sessions: a chat and two folders, in a project's folder that gemini names as it sees fit."""

import secrets
from pathlib import Path

from shunter_worker.backends.base import AgentRequest, SessionPlace, Sessions
from shunter_worker.backends.gemini.files import find_session_file, gemini_home


class GeminiSessions(Sessions):
    """gemini resumes only the sessions of the project that it runs in."""

    refusal = "Error resuming session"

    def root(self, request: AgentRequest) -> Path:
        return gemini_home(request.env) / "tmp"

    def find(self, request: AgentRequest, session_id: str) -> SessionPlace | None:
        chat = find_session_file(request.env, request.seen_cwd, session_id)
        if chat is None:
            return None
        project = chat.parent.parent
        return SessionPlace(project, chat, (chat.parent / session_id, project / f"tool-outputs/session-{session_id}"))

    def make_folder(self, request: AgentRequest, former_name: str) -> Path:
        """gemini takes for its own a folder that is marked with its path, whatever the folder's name."""
        folder = self.root(request) / former_name
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            folder = self.root(request) / f"resumed-{secrets.token_hex(8)}"
            folder.mkdir()
        (folder / ".project_root").write_text(str(request.seen_cwd))
        return folder
