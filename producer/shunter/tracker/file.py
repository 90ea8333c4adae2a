"""The tracker on disk. A reader sees the old file or the new one, and recorded progress is never lost."""

import json
import os
import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shunter.errors import InvalidInput
from shunter.text import decode, preview, read_bytes
from shunter.tracker.checks import InvalidTracker, parse
from shunter.tracker.models import Tracker
from shunter.tracker.progress import holds_progress_on

MAX_BYTES = 1024 * 1024
"""The largest tracker file that is read or written."""
TOO_BIG = "$: is over 1 MiB, the limit for a tracker"
"""The fault of a larger one."""


def locate(repo: Path) -> Path:
    """Where the repository's tracker belongs, whether or not it exists yet."""
    if not os.path.isdir(repo):
        raise InvalidInput(f"The repository is not a folder: {repo}", hint="Give the path of a local checkout.")
    path = repo / ".aprd" / "tracker.json"
    if not Path(os.path.realpath(path)).is_relative_to(repo.resolve()):
        raise InvalidInput(f"{path} leads out of the repository through a symbolic link")
    return path


def encode(tracker: Tracker) -> bytes:
    """The content of the tracker's file."""
    return (tracker.to_json() + "\n").encode()


def load(path: Path) -> Tracker:
    """The tracker in a file. Raises InvalidTracker with every fault, or InvalidInput if the file cannot be read."""
    return parse(read_json(path))


def read_json(path: Path) -> Any:
    """The file's content, not yet checked against the format. It raises as `load` does."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise InvalidTracker([TOO_BIG])
    try:
        return json.loads(decode(raw, "the file"), object_pairs_hook=_without_duplicates)
    except (ValueError, RecursionError) as error:
        raise InvalidTracker([f"$: invalid JSON: {preview(str(error))}"]) from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` would keep only the last value of a repeated key, and saving would then lose the others."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"duplicate key {key!r}")
    return dict(pairs)


def saved(path: Path) -> Tracker | None:
    """The tracker in the file, or None if the file is absent or damaged."""
    if not os.path.isfile(path):
        return None
    try:
        return load(path)
    except InvalidInput:
        return None


def saved_unless_at_risk(path: Path, prd_hash: str) -> Tracker | None:
    """As `saved`, but raises InvalidTracker for a damaged file that holds progress on this PRD.

    A file that cannot be read may hold some too, and raises InvalidInput.
    """
    if not os.path.isfile(path):
        return None
    try:
        return load(path)
    except InvalidTracker as error:
        faults = error.faults
    except InvalidInput:
        faults = ("$: cannot be read as UTF-8 or UTF-16 text",)
    raw = read_bytes(path)
    if not holds_progress_on(raw.decode(json.detect_encoding(raw), errors="replace"), prd_hash):
        return None
    raise InvalidTracker(
        faults,
        headline=f"{path} holds progress, so it was left alone, but it is not a valid tracker",
        hint="Mend its faults, or replace it with --force, which keeps a backup.",
    )


def check_writable(path: Path) -> None:
    """Raises InvalidInput if `save` would fail, so that no agent is paid in vain. Leaves nothing behind."""
    if os.path.lexists(path) and not os.path.isfile(path):
        raise InvalidInput(f"Cannot write {path}: it is not a file")
    folder = path.parent
    if not os.path.lexists(folder):  # `save` will have to make it
        folder = folder.parent
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}") from None


def save(tracker: Tracker, path: Path) -> Path | None:
    """Replaces the file in one step. Returns the old file's backup, if one was needed. Raises OSError."""
    path.parent.mkdir(exist_ok=True)
    backup = None
    with _replacing(path, encode(tracker)):
        if path.exists():
            # Read now, for progress may have been recorded while the agent ran. A damaged file may hold some too.
            old = saved(path)
            if old is None or old.has_progress:
                backup = _back_up(path)
    return backup


def replace(path: Path, content: bytes) -> None:
    """Replaces the file in one step, with no backup. Raises OSError."""
    with _replacing(path, content):
        pass


@contextmanager
def _replacing(path: Path, content: bytes) -> Iterator[None]:
    """The block runs once the content is safely on the disk, and before it takes the file's place."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        yield
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _back_up(path: Path) -> Path:
    stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    backup = path.with_name(f"tracker.{stamp}.bak.json")
    number = 0
    while os.path.lexists(backup):
        number += 1
        backup = path.with_name(f"tracker.{stamp}-{number}.bak.json")
    try:
        backup.hardlink_to(path.resolve())  # needs no space, and cannot be left half written
    except OSError:
        shutil.copy2(path, backup)
    return backup
