"""`Store` with memory in place of Redis. All that lies above `Database` is the real code."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.changes import ChangeListener
from shunter.store.database import Database
from shunter.testing.memory.keys import Keys
from shunter.testing.memory.lifecycle import Lifecycle
from shunter.testing.memory.scripts import Scripts

_POLL_SECONDS = 0.01


class _Server:
    """What the store asks of Redis about Redis itself."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def time(self) -> tuple[int, int]:
        return divmod(round(self._keys.now() * 1e6), 1_000_000)

    def info(self) -> dict[str, Any]:
        return {}


class MemoryDatabase(Database):
    """Each call is atomic, as in Redis."""

    def __init__(self, settings: Settings) -> None:
        self.url = "memory://"
        self.lock = threading.RLock()
        self.keys = Keys()
        self.lifecycle = Lifecycle(self.keys, settings.pool_members)
        self.work: Callable[[], None] = lambda: None
        """Called around each call, since the clock or the call may have made a job ready."""
        self.redis: Any = _Server(self.keys)
        self._scripts = Scripts(self.keys, self.lifecycle, settings)

    def pipeline(self, *commands: tuple[Any, ...]) -> list[Any]:
        with self._turn():
            return [self.keys.command(*command) for command in commands]

    def close(self) -> None:
        """The jobs stay, as they would in Redis."""

    def _evaluate(self, script: str, args: tuple[str | bytes | float, ...], *, raw: bool) -> Any:
        if not hasattr(self._scripts, script):
            raise NotImplementedError(f"FakeClient has no stand-in for the script {script}")
        with self._turn():
            return getattr(self._scripts, script)(*args)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self.work()
        with self.lock:
            yield
        self.work()


class _PollingListener(ChangeListener):
    """A delay ends without any call, so waiters look again often."""

    def _listen(self) -> None:
        while self._still_wanted():
            self._wake_all()
            self._closed.wait(_POLL_SECONDS)


class MemoryStore(Store):
    """It opens no connection, and starts no server."""

    def __init__(self, settings: Settings, database: MemoryDatabase) -> None:
        self._embedded = None
        self.url = database.url
        self._assemble(settings, database)
        self.changes = _PollingListener(database)
