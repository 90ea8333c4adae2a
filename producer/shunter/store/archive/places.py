"""A folder or an object store, behind the same four calls. Each job has a folder of its own there, named by its id."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from shunter.errors import ArchiveUnavailable
from shunter.text import preview

_CLIENT_OPTIONS = {"connect_timeout": timedelta(seconds=3), "timeout": timedelta(seconds=120)}
_LONGEST_SILENCE = timedelta(seconds=10)
# A failed move is tried again anyway, and a reader should hear of an outage soon.
_RETRIES = {"max_retries": 2, "retry_timeout": timedelta(seconds=5)}


class Place(Protocol):
    """Every call raises `ArchiveUnavailable` if the place cannot be used."""

    url: str

    def put(self, job_id: str, name: str, data: bytes) -> None:
        """Returns once the object would survive a power cut."""

    def get(self, job_id: str, name: str) -> bytes | None:
        """None if there is no such object."""

    def names(self, job_id: str) -> list[str]:
        """The job's objects, whole or not."""

    def delete(self, job_id: str, name: str | None = None) -> None:
        """Deletes one of the job's objects, or all. One that is already gone is no error."""


def open_place(url: str, options: Mapping[str, str]) -> Place:
    """The place that a checked URL names. Nothing is read or written yet."""
    if url.startswith("file:"):
        return Folder(url)
    return Bucket(url, options)


class Folder:
    """Not obstore's own folder, which neither syncs a file to disk nor lists what a killed writer left."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._root = Path(unquote(urlsplit(url).path))

    def create(self) -> None:
        """Makes the folder, for this user alone. To share it, make it beforehand."""
        with self._translated():
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def exists(self) -> bool:
        """Whether this host has the folder."""
        return os.path.isdir(self._root)

    def put(self, job_id: str, name: str, data: bytes) -> None:
        with self._folder_of(job_id) as folder:
            folder.mkdir(exist_ok=True)
            with (folder / name).open("wb") as file:
                file.write(data)
            for path in (folder / name, folder, self._root):
                _sync(path)

    def get(self, job_id: str, name: str) -> bytes | None:
        with self._folder_of(job_id) as folder, suppress(FileNotFoundError):
            return (folder / name).read_bytes()
        return None

    def names(self, job_id: str) -> list[str]:
        with self._folder_of(job_id) as folder, suppress(FileNotFoundError):
            return os.listdir(folder)
        return []

    def delete(self, job_id: str, name: str | None = None) -> None:
        with self._folder_of(job_id) as folder, suppress(FileNotFoundError):
            if name is None:
                shutil.rmtree(folder)
            else:
                (folder / name).unlink()
                with suppress(OSError):  # it is not empty
                    folder.rmdir()

    @contextmanager
    def _folder_of(self, job_id: str) -> Iterator[Path]:
        with self._translated():
            self._root.stat()  # a volume that is not mounted is an outage, and must not pass for an empty archive
            yield self._root / job_id

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ArchiveUnavailable(
                f"Cannot use the archive at {self.url}: {error.strerror or error}",
                hint="Mount that folder on this host, or set archive.url to where it is here.",
            ) from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Bucket:
    """S3, Google Cloud Storage or Azure. obstore takes what `options` leave out from the cloud's usual variables."""

    def __init__(self, url: str, options: Mapping[str, str]) -> None:
        try:
            from obstore.store import from_url
        except ModuleNotFoundError:  # `shunter` always has it
            message = f"The archive at {url} is a bucket, and obstore is not installed"
            hint = "Install 'shunter-client[bucket]'."
            raise ArchiveUnavailable(f"{message}. {hint}", hint=hint, code="missing_extra") from None

        self.url = url
        self._secrets = [value for name, value in options.items() if name not in PUBLIC_OPTIONS]
        plain_http = options.get("endpoint", "").startswith("http://")
        client: dict[str, Any] = {**_CLIENT_OPTIONS, "allow_http": plain_http}
        impatient = {**client, "read_timeout": _LONGEST_SILENCE}
        arguments: dict[str, Any] = {"config": dict(options), "retry_config": _RETRIES}
        with self._translated():
            # Silence shows that the store has stalled, except during an upload, which may rightly take long.
            self._uploads = from_url(url, **{**arguments, "client_options": client})
            self._store = from_url(url, **{**arguments, "client_options": impatient})

    def put(self, job_id: str, name: str, data: bytes) -> None:
        with self._translated():
            # In one request, because the pieces of an upload that was cut short are hidden and never deleted.
            self._uploads.put(f"{job_id}/{name}", data, use_multipart=False)

    def get(self, job_id: str, name: str) -> bytes | None:
        with self._translated(), suppress(FileNotFoundError):
            return bytes(self._store.get(f"{job_id}/{name}").bytes())
        return None

    def names(self, job_id: str) -> list[str]:
        with self._translated():
            return [entry["path"].rpartition("/")[2] for entry in self._store.list(job_id).collect()]

    def delete(self, job_id: str, name: str | None = None) -> None:
        names = self.names(job_id) if name is None else [name]
        for each in names:
            with self._translated(), suppress(FileNotFoundError):
                self._store.delete(f"{job_id}/{each}")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            cause, _, _debug = str(error).partition("\n\nDebug source")
            for secret in filter(None, self._secrets):
                cause = cause.replace(secret, "[redacted]")
            raise ArchiveUnavailable(
                f"Cannot use the archive at {self.url}: {preview(cause, 500)}",
                hint="Check that this host reaches it, and has its keys in archive.options or the cloud's variables.",
            ) from None


PUBLIC_OPTIONS = {
    "endpoint": ("AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "virtual_hosted_style_request": ("AWS_VIRTUAL_HOSTED_STYLE_REQUEST",),
    "account_name": ("AZURE_STORAGE_ACCOUNT_NAME",),
}
"""The options that say where a bucket is, and are no secret, each with the variables that can also give it."""


def whereabouts(url: str, options: Mapping[str, str]) -> dict[str, str]:
    """What another host must know to find the place, without any credential."""
    cloud = {"s3": "AWS_", "az": "AZURE_"}.get(urlsplit(url).scheme)
    found = {}
    for name, variables in PUBLIC_OPTIONS.items():
        values = [options.get(name)]
        values += [os.environ.get(variable) for variable in variables if cloud and variable.startswith(cloud)]
        value = next(filter(None, values), None)
        if value:
            found[name] = value
    return found
