"""What all of `Client`'s methods share: the settings, the connection, and the name of whoever is calling."""

import copy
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
from shunter.submission.tenant_limits import check_tenant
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
        self._tenant: str | None = None
        self._whole: BaseClient | None = None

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

    def _for_tenant(self, tenant: str | None) -> Self:
        """A client on the same connection whose jobs are the tenant's, and which sees and changes no others.

        Every method is held to that, since it reaches Redis only through `_intake` and `_store`.
        """
        check_tenant(self._tenant, tenant)
        if tenant is None or self._tenant is not None:
            return self
        narrowed = copy.copy(self)
        narrowed._tenant = tenant
        narrowed._whole = self
        narrowed._connection = None
        return narrowed

    @property
    def _intake(self) -> Intake:
        if self._whole and self._tenant:
            return self._whole._intake.for_tenant(self._tenant)
        with self._lock:
            if self._connection is None:
                store = self._open_store()
                # A client that is dropped without `close` must still release the store.
                close = weakref.finalize(self, store.close)
                self._connection = _Connection(Intake(self.settings, store), close)
            return self._connection.intake

    @property
    def _store(self) -> Store:
        return self._intake.store

    def _open_store(self) -> Store:
        return Store(self.settings)


def caller_name(by: str | None) -> str:
    """The name that goes into a job's history or a backend's status."""
    if by:
        return preview(by, _LONGEST_CALLER_NAME)
    host = socket.gethostname()
    try:
        return f"{getpass.getuser()}@{host}"
    except (KeyError, OSError):  # a container's user may have no name
        return host
