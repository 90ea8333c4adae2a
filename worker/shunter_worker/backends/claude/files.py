"""Where Claude Code keeps its sessions."""

import re
from collections.abc import Mapping
from pathlib import Path

from shunter.store.host_files import KeptFiles
from shunter_worker.backends.cli_files import home

LONGEST_SLUG = 200
"""claude cuts a longer one here, and adds a hash."""
_SAME_SESSION = ("*/{session}*",)  # such as its to-do lists and its copies of edited files


def slug_of(cwd: Path) -> str:
    """The name of the project folder that claude makes for `cwd`, before any cut."""
    return re.sub("[^A-Za-z0-9]", "-", str(cwd))


def files_kept_for(env: Mapping[str, str], cwd: Path) -> list[KeptFiles]:
    """The project folder that claude makes for `cwd`, and what it keeps elsewhere of the sessions there."""
    folder = str(home(env, "CLAUDE_CONFIG_DIR", ".claude").absolute())
    slug = slug_of(cwd)
    if len(slug) > LONGEST_SLUG:
        sessions = f"projects/{slug[:LONGEST_SLUG]}*/*.jsonl"
        return [KeptFiles(folder, sessions, re.escape(f'{cwd}"'), with_parent=True, same_session=_SAME_SESSION)]
    return [
        KeptFiles(folder, f"projects/{slug}/*.jsonl", same_session=_SAME_SESSION),
        KeptFiles(folder, f"projects/{slug}"),
    ]
