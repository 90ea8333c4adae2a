"""A worker's private folder, and its attempts' folders inside it."""

import fcntl
import os
import re
import secrets
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from shunter.settings.sections import Settings
from shunter_worker.process import remove_tree

_NAME = re.compile(r"shunter-worker-[0-9a-f]{16}")
_FOLDER_ONLY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True)
class Folder:
    """One attempt's place on disk."""

    cwd: Path
    """New and empty."""
    scratch: Path
    """Outside `cwd`. Whoever needs it creates it."""
    on_exit: ExitStack = field(default_factory=ExitStack, repr=False, compare=False)
    """What else must go with the folder, such as its checkout's use of a mirror."""

    @property
    def home(self) -> Path:
        """A private home for the programs that run in `cwd`. Whoever needs it creates it."""
        return self.cwd.with_name(f"{self.cwd.name}.home")


def new_worker_folder(settings: Settings) -> Path:
    """A name for a worker's folder, to give to its Supervisor as `cleanup`. `Workspaces.start` creates it."""
    parent = settings.work_dir or Path(tempfile.gettempdir())
    return parent.expanduser().resolve() / f"shunter-worker-{secrets.token_hex(8)}"


def create_and_lock(path: Path, lock: int = fcntl.LOCK_EX) -> int:
    """Create the folder and return a descriptor whose lock says that it is in use."""
    while True:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Until it is locked, another worker that is starting may take it for a dead one's and remove it.
        with suppress(FileNotFoundError), ExitStack() as stack:
            descriptor = os.open(path, _FOLDER_ONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, lock)
            if os.path.samestat(os.fstat(descriptor), path.lstat()):
                os.fchmod(descriptor, 0o700)
                stack.pop_all()
                return descriptor


def remove_abandoned(parent: Path) -> None:
    """Remove this user's worker folders that no live worker has locked."""
    with suppress(OSError):
        for name in os.listdir(parent):
            if _NAME.fullmatch(name):
                with suppress(OSError):  # above all when its worker is alive, and so holds the lock
                    _remove_unless_locked(parent / name)


def _remove_unless_locked(path: Path) -> None:
    descriptor = os.open(path, _FOLDER_ONLY)
    try:
        if os.fstat(descriptor).st_uid == os.geteuid():
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_tree(path)
    finally:
        os.close(descriptor)
