"""Claude Code's sessions: a transcript and a folder, both named by the id, in the project's folder."""

from pathlib import Path

from shunter_worker.backends.base import AgentRequest, SessionPlace, Sessions
from shunter_worker.backends.claude.files import LONGEST_SLUG, slug_of
from shunter_worker.backends.cli_files import home


class ClaudeSessions(Sessions):
    """claude resumes a session from any project's folder."""

    refusal = "No conversation found|Failed to resume"
    signed_mark = b'"signature":'

    def root(self, request: AgentRequest) -> Path:
        return home(request.env, "CLAUDE_CONFIG_DIR", ".claude") / "projects"

    def find(self, request: AgentRequest, session_id: str) -> SessionPlace | None:
        transcript = self._project_folder(request) / f"{session_id}.jsonl"
        if not transcript.exists():  # a home may have thousands of projects, so they are searched last
            transcript = next(self.root(request).glob(f"*/{session_id}.jsonl"), transcript)
        if not transcript.exists():
            return None
        return SessionPlace(transcript.parent, transcript, (transcript.with_suffix(""),))

    def make_folder(self, request: AgentRequest, former_name: str) -> Path:
        folder = self._project_folder(request)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _project_folder(self, request: AgentRequest) -> Path:
        return self.root(request) / slug_of(request.seen_cwd)[:LONGEST_SLUG]
