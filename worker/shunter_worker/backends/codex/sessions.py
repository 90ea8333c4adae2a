"""codex's sessions: one file each, in the folder of the day on which it began."""

from datetime import UTC, datetime
from pathlib import Path

from shunter_worker.backends.base import AgentRequest, SessionPlace, Sessions
from shunter_worker.backends.codex.files import codex_home, find_session_file


class CodexSessions(Sessions):
    """A sub-agent is a session of its own, and is not carried along."""

    refusal = "no rollout found|thread/resume"

    def root(self, request: AgentRequest) -> Path:
        return codex_home(request.env) / "sessions"

    def find(self, request: AgentRequest, session_id: str) -> SessionPlace | None:
        transcript = find_session_file(request.env, session_id)
        if transcript is None:
            return None
        return SessionPlace(transcript.parent, transcript)

    def make_folder(self, request: AgentRequest, former_name: str) -> Path:
        """codex looks in every day's folder, and its reader only in the latest."""
        folder = self.root(request) / f"{datetime.now(UTC):%Y/%m/%d}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder
