"""Where codex keeps its settings, login and sessions."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from shunter.store.host_files import KeptFiles
from shunter_worker.backends.cli_files import home

_SESSION_ID = re.compile(r"[\w-]{1,64}")  # it comes from the CLI's output, and goes into a glob


def codex_home(env: Mapping[str, str]) -> Path:
    """The folder that codex would use in this environment."""
    return home(env, "CODEX_HOME", ".codex")


def find_session_file(env: Mapping[str, str], session_id: str) -> Path | None:
    """The file of a session that began today or yesterday. codex calls it a rollout."""
    if not _SESSION_ID.fullmatch(session_id):
        return None
    return next(iter(_recent_files(env, f"*{session_id}.jsonl")), None)


def later_session_files(env: Mapping[str, str], first: Path) -> list[Path]:
    """The files of the sessions that began after that one. A name starts with the time, and its id sorts by time."""
    return [path for path in _recent_files(env, "*.jsonl") if path.name > first.name]


def _recent_files(env: Mapping[str, str], pattern: str) -> list[Path]:
    today = datetime.now(UTC)
    paths: list[Path] = []
    with suppress(OSError):
        for day in (today, today - timedelta(days=1)):
            paths += (codex_home(env) / "sessions" / f"{day:%Y/%m/%d}").glob(pattern)
    return paths


def files_kept_for(env: Mapping[str, str], cwd: Path) -> list[KeptFiles]:
    """The rollouts of a run that is about to start in `cwd`, and their copies in codex's databases."""
    today = datetime.now(UTC)
    return [
        KeptFiles(
            folder=str(codex_home(env).absolute()),
            pattern=f"sessions/{day:%Y/%m/%d}/rollout-*",
            containing=re.escape(f'"cwd":{json.dumps(str(cwd), ensure_ascii=False)}'),
            same_session=["shell_snapshots/{session}*", "thread-writer-locks/{session}*"],
            databases="*.sqlite",
        )
        for day in (today, today + timedelta(days=1))  # midnight may come first
    ]
