"""Wakes callers when a job changes. One subscription serves every waiter of a process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import redis

from shunter.store.database import PREFIX, Database

_IDLE_SECONDS = 1.0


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
        self._closed.set()

    def _listen(self) -> None:
        while self._still_wanted():
            # `close` shuts the socket under this thread, which redis-py reports in several ways.
            with suppress(redis.RedisError, OSError, ValueError, AttributeError):
                self._relay()
                return
            self._closed.wait(0.2)

    def _relay(self) -> None:
        with self._database.redis.pubsub() as subscription:
            subscription.subscribe(f"{PREFIX}changes")
            while True:
                message = subscription.get_message(timeout=_IDLE_SECONDS)
                if message:
                    # On subscribing, wake everyone: their jobs may have changed just before.
                    self._wake(message["data"] if message["type"] == "message" else None)
                elif not self._still_wanted():
                    return

    def _wake(self, job_id: str | None) -> None:
        with self._lock:
            groups = self._waiters.values() if job_id is None else [self._waiters.get(job_id, [])]
            for group in groups:
                for wake in group:
                    wake()

    def _still_wanted(self) -> bool:
        with self._lock:
            if self._closed.is_set() or not self._waiters:
                self._listener = None
            return self._listener is not None
