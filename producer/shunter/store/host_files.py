"""Files that a job's agents left on this host, outside their own folders: above all, the CLIs' saved sessions.

The list is kept on the host, under SHUNTER_HOME, and not in Redis. So nothing in the store can make a host delete a
file, and a host that was away finds out by itself which of its jobs have gone.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from shunter.store.connection import address
from shunter.store.database import Database

_HEAD_BYTES = 8 * 1024
_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_JOBS_PER_LOOKUP = 1000
_SESSION_COLUMNS = """
    SELECT tables.name, columns.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND (columns.name = 'thread_id' OR (tables.name = 'threads' AND columns.name = 'id'))
"""


@dataclass(frozen=True)
class KeptFiles:
    """Files or folders that belong to one attempt alone."""

    folder: str
    """An absolute path."""
    pattern: str
    """A glob within that folder."""
    containing: str = ""
    """If given, a match counts only if this regular expression is found near its start."""
    with_parent: bool = False
    """The match only marks the folder that it is in, and all of that folder goes."""
    same_session: Sequence[str] = ()
    """Globs for more files, in which `{session}` is the UUID in a match's name."""
    databases: str = ""
    """A glob for SQLite files whose rows about that session go too."""


class HostFiles:
    """This host's list, with one small file for each job."""

    def __init__(self, home: Path, database: Database) -> None:
        self._database = database
        store_name = hashlib.sha256(address(database.url).encode()).hexdigest()[:12]
        self._folder = home / "kept" / store_name  # one home may serve several stores
        self._checked: set[str] = set()  # the ids that the store had at the latest look
        self._newest = "0"  # the creation time of the newest job at that look
        self._job_count = 0  # and how many jobs it had up to that one

    def note(self, job_id: str, kept: Sequence[KeptFiles]) -> None:
        """Says what an attempt is about to leave. Said beforehand, it holds even if the worker is killed."""
        if not kept:
            return
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._folder / job_id).open("a") as file:
            # Each starts a new line, in case a killed worker left half of one.
            file.writelines(f"\n{json.dumps(asdict(files))}" for files in kept)

    def remove(self, job_id: str) -> None:
        """Deletes what the job left here. If that raises `OSError`, the job stays on the list."""
        try:
            lines = (self._folder / job_id).read_text().splitlines()
        except FileNotFoundError:
            return
        for line in lines:
            with suppress(json.JSONDecodeError):
                _delete(KeptFiles(**json.loads(line)))
        (self._folder / job_id).unlink(missing_ok=True)

    def removed_jobs(self) -> list[str]:
        """The ids on the list that the store no longer has. Only one thread may call this.

        An id is looked up once, and again only when the store has lost some job.
        """
        if not self._folder.is_dir():
            return []
        listed = set(os.listdir(self._folder))
        [newest] = self._database.pipeline(("GET", "created"))
        newest = newest or "0"
        job_count, still_there = self._database.pipeline(
            ("ZCOUNT", "index:all", 0, newest), ("ZCOUNT", "index:all", 0, self._newest)
        )
        if still_there != self._job_count:
            self._checked = set()
        removed = list(self._missing(sorted(listed - self._checked)))
        self._checked = listed - set(removed)
        self._newest = newest
        self._job_count = job_count
        return removed

    def _missing(self, ids: Sequence[str]) -> Iterator[str]:
        for start in range(0, len(ids), _JOBS_PER_LOOKUP):
            batch = ids[start : start + _JOBS_PER_LOOKUP]
            [scores] = self._database.pipeline(("ZMSCORE", "ids", *batch))
            yield from (job_id for job_id, score in zip(batch, scores, strict=True) if score is None)


def _delete(kept: KeptFiles) -> None:
    folder = Path(kept.folder)
    for match in _matches(folder, kept.pattern):
        if kept.containing and not _has_near_start(match, kept.containing):
            continue
        session = _SESSION_ID.search(match.name)
        if session:  # these first, since only the match leads to them
            _delete_session(kept, session[0])
        _delete_path(match.parent if kept.with_parent else match)


def _delete_session(kept: KeptFiles, session_id: str) -> None:
    folder = Path(kept.folder)
    if kept.databases:
        for database in _matches(folder, kept.databases):
            _delete_rows(database, session_id)
    for pattern in kept.same_session:
        for path in _matches(folder, pattern.format(session=session_id)):
            _delete_path(path)


def _matches(folder: Path, pattern: str) -> list[Path]:
    """An agent can write in the folder, and a link of its making must not lead us out of it."""
    inside = folder.resolve()
    return [match for match in folder.glob(pattern) if match.resolve().is_relative_to(inside)]


def _delete_path(path: Path) -> None:
    with suppress(FileNotFoundError):  # another process of this host was quicker
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _has_near_start(path: Path, pattern: str) -> bool:
    with suppress(FileNotFoundError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(re.search(pattern, file.read(_HEAD_BYTES).decode(errors="replace")))
    return False


def _delete_rows(path: Path, session_id: str) -> None:
    """By column and not by table, because a CLI's tables change from one version to the next."""
    import sqlite3

    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute("PRAGMA secure_delete = ON")  # or the text stays in the file's free pages
            for table, column in database.execute(_SESSION_COLUMNS).fetchall():
                quoted_table = table.replace('"', '""')
                database.execute(f'DELETE FROM "{quoted_table}" WHERE {column} = ?', [session_id])
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise OSError(f"{path}: {error}") from None
