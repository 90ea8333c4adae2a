"""A repository's instructions to agents, for whichever CLI runs in it.

Each CLI knows only its own file, and some skip even that when the repository's settings are off. So whatever a CLI
would miss goes in its prompt, which switches on no hook and writes nothing in the checkout.
"""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.cli_files import read_small

_FILE_NAMES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md")
_CLI_FOLDERS = {".agents", ".claude", ".codex", ".gemini"}
_OTHER_PROJECTS = ("node_modules", "site-packages", "vendor")  # their instructions are for their own maintainers
_QUOTED_CHARS = 64_000  # every model call pays for these, so the files that do not fit are only named
_LONGEST_PROMPT_CHARS = 1_000_000  # codex refuses a prompt that is not much longer
_MOST_FILES = 200
_IMPORT = re.compile(r"(?<!\S)@([\w./-]{0,200}\w)")
_HEADING = (
    "=== This repository's instructions to agents ===\n"
    "Follow them, whichever agent they were written for. Those in a subfolder apply to the files under it, and those "
    "that list paths apply to these paths. The task above comes first."
)


def instructed(prompt: str, request: AgentRequest, *, loaded: Collection[str]) -> str:
    """`with_instructions` for that run, unless it resumes a conversation that has them already."""
    if request.resumed:
        return prompt
    return with_instructions(prompt, request.cwd, loaded=loaded)


def with_instructions(prompt: str, folder: Path, *, loaded: Collection[str] = ()) -> str:
    """The prompt, and after it the folder's instructions. `loaded` are the paths that the CLI reads by itself."""
    files = _read_all(folder.resolve())
    given = {files[name] for name in loaded if name in files}  # by content, as one is often a link to another
    room = min(_QUOTED_CHARS, _LONGEST_PROMPT_CHARS - len(prompt))
    sections = []
    for name, text in files.items():
        if name in loaded or (text in given and "/" not in name):
            continue
        given.add(text)
        if len(text) <= room:
            room -= len(text)
            sections.append(f"--- {name} ---\n{text}")
        else:
            sections.append(f"--- {name} ---\nRead this file before you work on what it applies to.")
    if not sections:
        return prompt
    return "\n\n".join([prompt, _HEADING, *sections])


def remove_instructions_among(folder: Path, paths: Collection[str]) -> list[str]:
    """Removes those of the paths that a CLI would obey, directly or by an import or a link. Returns them."""
    root = folder.resolve()
    obeyed = {os.path.realpath(root / name) for name in _read_all(root)}
    removed = []
    for name in paths:
        path = root / name
        by_name = path.name in (*_FILE_NAMES, "CLAUDE.local.md") or not _CLI_FOLDERS.isdisjoint(Path(name).parts)
        is_inside = path.parent.resolve().is_relative_to(root)
        if is_inside and (path.is_symlink() or path.is_file()) and (by_name or os.path.realpath(path) in obeyed):
            path.unlink()
            removed.append(name)
    return removed


def _read_all(root: Path) -> dict[str, str]:
    """The text of each file of instructions and of each that it imports, by path, with the most general first."""
    pending = sorted(_find(root), key=lambda path: (_scope_depth(path.relative_to(root)), path))
    files: dict[str, str] = {}
    while pending and len(files) < _MOST_FILES:
        path = pending.pop(0)
        if not _is_project_file(path, root):
            continue
        name = str(path.relative_to(root))
        if name in files:
            continue
        text = read_small(path).strip()
        if text:
            files[name] = text
            imports = [Path(os.path.normpath(path.parent / target)) for target in _IMPORT.findall(text)]
            pending = [*imports, *pending]
    return files


def _find(root: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(root):
        yield from (Path(parent, name) for name in _FILE_NAMES if name in names)
        if ".claude" in folders:
            yield Path(parent, ".claude", "CLAUDE.md")
            yield from Path(parent, ".claude", "rules").rglob("*.md")
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _OTHER_PROJECTS]


def _scope_depth(path: Path) -> int:
    """How far down the folder is that the file speaks for."""
    if ".claude" in path.parts:
        return path.parts.index(".claude")
    return len(path.parts) - 1


def _is_project_file(path: Path, root: Path) -> bool:
    """A link or an import must not send a file of the worker's to the provider."""
    target = Path(os.path.realpath(path))
    if not path.is_relative_to(root) or not target.is_relative_to(root):
        return False
    return ".git" not in target.relative_to(root).parts and os.path.isfile(target)
