"""Wakes callers when a job changes. One subscription serves every waiter of a process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import redis

from shunter.store.database import PREFIX, Database

_IDLE_SECONDS = 1.0  # after this long with no news, the thread checks whether anyone still waits
_RECONNECT_SECONDS = 0.2
_POLL_SECONDS = 0.5


class ChangeListener:
    """A wake-up can be spurious, and one can be missed during an outage: waiters read the job again either way."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._waiters: dict[str, list[Callable[[], object]]] = {}
        self._listener: threading.Thread | None = None
        self._closed = threading.Event()

    @contextmanager
    def watching(self, job_id: str, wake: Callable[[], object]) -> Iterator[None]:
        """Calls `wake` whenever the job changes. It is called from another thread, and must not block."""
        with self._lock:
            self._waiters.setdefault(job_id, []).append(wake)
            if not (self._listener and self._listener.is_alive()):
                self._listener = threading.Thread(target=self._listen, name="shunter-changes", daemon=True)
                self._listener.start()
        try:
            yield
        finally:
            with self._lock:
                self._waiters[job_id].remove(wake)
                if not self._waiters[job_id]:
                    del self._waiters[job_id]

    def close(self) -> None:
        """Tells the listening thread to end."""
        self._closed.set()

    def _listen(self) -> None:
        while self._still_wanted():
            # `close` shuts the socket under this thread, which redis-py reports in several ways.
            with suppress(redis.RedisError, OSError, ValueError, AttributeError):
                try:
                    self._relay()
                except redis.exceptions.NoPermissionError:
                    self._poll()
                return
            self._closed.wait(_RECONNECT_SECONDS)

    def _relay(self) -> None:
        """Passes changes on to their waiters, until there are no waiters left."""
        with self._database.redis.pubsub() as subscription:
            subscription.subscribe(f"{PREFIX}changes")
            while True:
                message = subscription.get_message(timeout=_IDLE_SECONDS)
                if message is None:
                    if not self._still_wanted():
                        return
                elif message["type"] == "message":
                    self._wake(message["data"])
                else:  # the subscription has just begun, and any job may have changed before it did
                    self._wake_all()

    def _poll(self) -> None:
        """For a Redis user whose ACL does not allow the channel."""
        while self._still_wanted():
            self._wake_all()
            self._closed.wait(_POLL_SECONDS)

    def _wake(self, job_id: str) -> None:
        with self._lock:
            for wake in self._waiters.get(job_id, []):
                wake()

    def _wake_all(self) -> None:
        with self._lock:
            for waiters in self._waiters.values():
                for wake in waiters:
                    wake()

    def _still_wanted(self) -> bool:
        """If not, the thread resigns under the lock, so that the next waiter is sure to start a new one."""
        with self._lock:
            if self._closed.is_set() or not self._waiters:
                self._listener = None
            return self._listener is not None
