"""Where codex keeps its settings, login and sessions."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from shunter_worker.backends.cli_files import home

_SESSION_ID = re.compile(r"[\w-]{1,64}")  # it comes from the CLI's output, and goes into a glob


def codex_home(env: Mapping[str, str]) -> Path:
    """The folder that codex would use in this environment."""
    return home(env, "CODEX_HOME", ".codex")


def find_session_file(env: Mapping[str, str], session_id: str) -> Path | None:
    """The file of a session that began today or yesterday. codex calls it a rollout."""
    if not _SESSION_ID.fullmatch(session_id):
        return None
    today = datetime.now(UTC)
    with suppress(OSError):
        for day in (today, today - timedelta(days=1)):
            folder = codex_home(env) / "sessions" / f"{day:%Y/%m/%d}"
            for path in folder.glob(f"*{session_id}.jsonl"):
                return path
    return None
