"""The host's saved set-ups.

No program ever runs in the cache, and no checkout shares a file with it: each gets a whole copy. Copying is slow, so
spare copies are made while agents run, and taking one is a rename.
"""

import functools
import json
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

from shunter.settings.sections import Settings
from shunter_worker.process import Bounds, Command, Ending, Supervisor, remove_tree
from shunter_worker.workspace.errors import WorkspaceError, stopped
from shunter_worker.workspace.folders import Folder
from shunter_worker.workspace.git import GitOutput
from shunter_worker.workspace.host_cache import Entry, HostCache
from shunter_worker.workspace.manager import Workspaces
from shunter_worker.workspace.setups import files
from shunter_worker.workspace.setups.manifest import Manifest

log = structlog.get_logger()

_ORIGINAL = "original"
_SPARES = ("spare-1", "spare-2")  # an attempt takes one for the agent and one for verify
_MANIFEST = "manifest.json"
_COPY_SECONDS = 3600


class SetUpCache:
    """One for each worker. Its folder is beside the worker's own, so that a rename can cross between them."""

    def __init__(self, settings: Settings, supervisor: Supervisor, workspaces: Workspaces) -> None:
        self.folder = workspaces.root.with_name(f"shunter-setups-{os.geteuid()}")
        self._cache = HostCache(self.folder, settings.limits.setup_cache_bytes)
        self._supervisor = supervisor
        self._workspaces = workspaces
        self._background = ThreadPoolExecutor(settings.concurrency, thread_name_prefix="shunter-setups")
        self._closed = threading.Event()

    def close(self) -> None:
        """Give up the work in the background."""
        self._closed.set()
        self._background.shutdown(cancel_futures=True)

    @contextmanager
    def using(self, key: str) -> Iterator[Entry]:
        """The key's entry, which may be empty. It is safe from eviction meanwhile."""
        try:
            with self._cache.using(key) as entry:
                yield entry
        finally:
            self._later(self._cache.evict)

    def read(self, entry: Entry) -> Manifest | None:
        """None unless a set-up is saved there."""
        with suppress(FileNotFoundError, ValueError):
            if entry.size_bytes:
                return Manifest.model_validate(json.loads((entry.path / _MANIFEST).read_text()))
        return None

    def is_intact(self, entry: Entry, manifest: Manifest) -> bool:
        """False if something has changed the saved files, such as a cleaner of temporary folders."""
        return _matches(entry.path / _ORIGINAL, manifest)

    def save(
        self,
        entry: Entry,
        source: Path,
        describe: Callable[[Path], Manifest],
        should_stop: Callable[[], bool],
        *,
        with_spares: bool,
    ) -> Manifest:
        """Fill the entry. `source` is copied, as a set-up may have left hard links to files that are not ours."""
        entry.mark_empty()
        for name in (_ORIGINAL, *_SPARES):
            remove_tree(entry.path / name)
        original = entry.path / _ORIGINAL
        self._copy(source, original, should_stop)
        manifest = describe(original)
        (entry.path / _MANIFEST).write_text(json.dumps(manifest.model_dump()))  # a name may not be UTF-8
        copies = 1
        if with_spares:
            copies += len(_SPARES)
        entry.mark_filled(copies * files.size_bytes(original))
        self._later(self._cache.evict)
        return manifest

    def take_copy(self, entry: Entry, manifest: Manifest, target: Path, should_stop: Callable[[], bool]) -> bool:
        """Put a private copy at `target`. False if the saved files are no longer what the set-up made."""
        for name in _SPARES:
            with suppress(FileNotFoundError):
                (entry.path / name).rename(target)
                if _matches(target, manifest):
                    return True
                remove_tree(target)
        if not self.is_intact(entry, manifest):
            return False
        self._copy(entry.path / _ORIGINAL, target, should_stop)
        return True

    def make_spares_later(self, entry: Entry) -> None:
        """Replace, in the background, the spare copies that were taken."""
        self._later(lambda: self._make_spares(entry.path.name))

    def remove_later(self, folder: Folder) -> None:
        """Take a folder's files away at once, since deleting as many as a set-up makes would hold its job up."""
        for path in (folder.cwd, folder.home):
            with suppress(OSError):  # the folder's own removal deals with it
                trash = path.rename(self._workspaces.root / f"trash-{secrets.token_hex(8)}")
                self._later(functools.partial(remove_tree, trash))

    def _make_spares(self, key: str) -> None:
        with self._cache.using(key) as entry, entry.taking_turns("spares", self._closed.is_set):
            for name in _SPARES:
                if entry.size_bytes and not (entry.path / name).exists():
                    with self._workspaces.folder() as staging:  # half a copy goes with a worker that dies
                        self._copy(entry.path / _ORIGINAL, staging.cwd / name, self._closed.is_set)
                        (staging.cwd / name).rename(entry.path / name)
        self._cache.evict()

    def _copy(self, source: Path, target: Path, should_stop: Callable[[], bool]) -> None:
        """cp keeps times and the hard links within a tree, and shares blocks where the file system can."""
        command = Command(["cp", "-a", str(source), str(target)], {"PATH": os.defpath, "LC_ALL": "C"}, Path("/"))
        output = GitOutput(should_stop, limit_bytes=0)
        exit = self._supervisor.run(command, Bounds(_COPY_SECONDS), output)
        if exit.ending is Ending.STOPPED:
            raise stopped()
        if not exit.succeeded:
            complaint = output.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            reason = complaint.rpartition(": ")[2] or exit.detail
            raise WorkspaceError.of(f"Cannot copy what set-up made: {reason}", retryable=True)

    def _later(self, task: Callable[[], None]) -> None:
        def run() -> None:
            try:
                task()
            except (OSError, WorkspaceError) as error:  # the next job is only slower for it
                if not self._closed.is_set():
                    log.warning("setup_cache_upkeep_failed", error=str(error))

        with suppress(RuntimeError):  # the worker is stopping, or the host allows no more threads
            self._background.submit(run)


def _matches(root: Path, manifest: Manifest) -> bool:
    try:
        return files.fingerprint(root) == manifest.fingerprint
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False
