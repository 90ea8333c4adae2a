"""What all of `Client`'s methods share: the settings, the connection, and the name of whoever is calling."""

import getpass
import socket
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from pydantic import SecretStr

from shunter.settings.loading import load_settings
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.submission.intake import Intake
from shunter.text import preview

_LONGEST_CALLER_NAME = 100


@dataclass(frozen=True)
class _Connection:
    intake: Intake
    close: Callable[[], object]


class BaseClient:
    """Holds the connection to the store, which it opens on first use."""

    def __init__(self, url: str | None = None, *, settings: Settings | None = None) -> None:
        """`settings` default to those of the environment and the settings file. `url` replaces their Redis URL."""
        if settings is None:
            settings = load_settings()
        if url:
            settings = settings.model_copy(update={"redis_url": SecretStr(url)})
        self.settings = settings
        self._lock = threading.Lock()
        self._connection: _Connection | None = None

    def close(self) -> None:
        """Releases the connection. A later call opens a new one."""
        with self._lock:
            connection = self._connection
            self._connection = None
        if connection:
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _intake(self) -> Intake:
        with self._lock:
            if self._connection is None:
                store = Store(self.settings)
                # A client that is dropped without `close` must still release the store.
                close = weakref.finalize(self, store.close)
                self._connection = _Connection(Intake(self.settings, store), close)
            return self._connection.intake

    @property
    def _store(self) -> Store:
        return self._intake.store


def caller_name(by: str | None) -> str:
    """The name that goes into a job's history or a backend's status."""
    if by:
        return preview(by, _LONGEST_CALLER_NAME)
    host = socket.gethostname()
    try:
        return f"{getpass.getuser()}@{host}"
    except (KeyError, OSError):  # a container's user may have no name
        return host
