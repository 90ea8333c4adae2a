"""Which mirrors a worker keeps. One goes as a whole, and only when no attempt is using it."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shunter_worker.process import remove_tree
from shunter_worker.workspace.mirrors import Mirror


class MirrorCache:
    """A worker's mirrors, kept in `folder` and within `limit_bytes` as far as those in use allow."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._mirrors: list[Mirror] = []
        """The least recently used comes first."""

    @contextmanager
    def using(self, url: str, *, again_soon: bool = False) -> Iterator[Mirror]:
        """The repository's mirror, safe from eviction meanwhile. With `again_soon`, leaving does not evict it."""
        with self._lock:
            mirror = self._take(url)
            self._mirrors.append(mirror)
            mirror.users += 1
        try:
            yield mirror
        finally:
            with self._lock:
                mirror.users -= 1
                evicted = self._evict(spare=mirror if again_soon else None)
            for old in evicted:
                remove_tree(old.path)

    def forget(self) -> None:
        """Give up every mirror, because their folder has been removed."""
        with self._lock:
            for mirror in self._mirrors:
                mirror.damaged = True

    def _take(self, url: str) -> Mirror:
        """Take the repository's mirror out of the list, or make a new one."""
        for mirror in self._mirrors:
            if mirror.url == url and not mirror.damaged:
                self._mirrors.remove(mirror)
                return mirror
        return Mirror(url, self._folder / f"{next(self._numbers)}.git")

    def _evict(self, spare: Mirror | None) -> list[Mirror]:
        """Drop and return unused mirrors: the damaged ones, and then the oldest until the rest fit."""
        evicted = []
        excess_bytes = sum(mirror.size_bytes for mirror in self._mirrors) - self._limit_bytes
        for mirror in sorted(self._mirrors, key=lambda mirror: not mirror.damaged):
            if mirror.users:
                continue
            if mirror.damaged or (excess_bytes > 0 and mirror is not spare):
                self._mirrors.remove(mirror)
                excess_bytes -= mirror.size_bytes
                evicted.append(mirror)
        return evicted
