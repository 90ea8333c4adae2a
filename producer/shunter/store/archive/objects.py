"""The archive's objects: compressed, named after their content, and found again from the store alone.

An object is `JOB/MOVE-DIGEST.zst`, where MOVE counts the job's moves and DIGEST starts the SHA-256 of its content.
A job's record points to one by a reference, `LOCATION/MOVE-DIGEST.zst`. The store says what each LOCATION stands for,
so a producer needs no settings, and a change of `archive.url` loses nothing.
"""

import functools
import hashlib
import json
import secrets
from collections.abc import Collection

from shunter.errors import ArchiveDamaged, ArchiveUnavailable, JobNotFound
from shunter.settings.sections import Settings
from shunter.store.archive.places import PUBLIC_OPTIONS, Folder, Place, open_place, whereabouts
from shunter.store.database import Database


class Archive:
    """Reads from wherever objects were put, and writes to where this process's settings say."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._options = {name: value.get_secret_value() for name, value in settings.archive.options.items()}
        self._is_default = not settings.archive.url and not settings.redis_url
        self.url = settings.archive.url
        """Where this process moves bulk to. None if it moves none."""
        if self._is_default:
            self.url = (settings.home / "archive").as_uri()
        self._recorded: dict[str, Place] = {}

    def put(self, job_id: str, move: int, content: bytes) -> str:
        """Stores an object for good, and returns its reference."""
        import zstandard

        name = f"{move}-{_digest(content)}.zst"
        self._own.put(job_id, name, zstandard.compress(content))
        return f"{self.location}/{name}"

    def get(self, job_id: str, reference: str, what: str) -> bytes:
        """An object's content, checked against its name. `what` says in an error what it holds."""
        location, _, name = reference.partition("/")
        places = [self._place(location)]
        if self.url and self.url != places[0].url:
            places.append(self._own)  # the archive may have been moved, or be mounted elsewhere on this host
        faults: list[Exception] = []
        for place in places:
            try:
                return _read(place, job_id, name, what)
            except (ArchiveUnavailable, ArchiveDamaged) as fault:
                faults.append(fault)
        [exists] = self._database.pipeline(("EXISTS", f"job:{job_id}"))
        if not exists:
            raise JobNotFound(f"Job {job_id} was deleted while it was being read")
        raise faults[0]

    def discard(self, job_id: str, moves: range, keep: Collection[str] = ()) -> None:
        """Deletes what those moves of the job wrote, except for the references in `keep`."""
        kept_names = {reference.partition("/")[2] for reference in keep}
        for name in self._own.names(job_id):
            move, _, _ = name.partition("-")
            if move.isdigit() and int(move) in moves and name not in kept_names:
                self._own.delete(job_id, name)

    def erase(self, job_id: str, locations: Collection[str]) -> None:
        """Deletes all of a job's objects from those locations."""
        for location in locations:
            place = self._place(location)
            if self.url and self.url != place.url:  # as in `get`
                self._own.delete(job_id)
                if isinstance(place, Folder) and not place.exists():
                    continue
            place.delete(job_id)

    def probe(self) -> None:
        """Raises unless this process can write, read and delete an object."""
        self.prepare()
        folder = f"probe-{secrets.token_hex(4)}"
        _, _, name = self.put(folder, 0, b"probe").partition("/")
        _read(self._own, folder, name, "probe")
        self._own.delete(folder)

    def prepare(self) -> None:
        """Makes the archive's folder, unless the fleet has used it before: then it must be shared with this host."""
        if not isinstance(self._own, Folder):
            return
        [used_before] = self._database.pipeline(("HEXISTS", "archive:locations", self.location))
        if self._is_default or not used_before:
            self._own.create()

    @functools.cached_property
    def description(self) -> str:
        """Where this process moves bulk to, as the store records it: JSON, with no credential."""
        assert self.url
        return json.dumps({"url": self.url, **whereabouts(self.url, self._options)}, sort_keys=True)

    @property
    def location(self) -> str:
        """The short name under which the store records `description`."""
        return _digest(self.description.encode())[:8]

    @functools.cached_property
    def _own(self) -> Place:
        assert self.url
        return open_place(self.url, whereabouts(self.url, self._options) | self._options)

    def _place(self, location: str) -> Place:
        if location not in self._recorded:
            [description] = self._database.pipeline(("HGET", "archive:locations", location))
            if description is None:
                raise ArchiveDamaged(f"The store no longer says where the archive '{location}' is")
            options = json.loads(description)
            url = options.pop("url")
            if url == self.url:  # this host may reach the same bucket by another address
                self._recorded[location] = self._own
            else:
                self._recorded[location] = open_place(url, options | self._credentials_for(url))
        return self._recorded[location]

    def _credentials_for(self, url: str) -> dict[str, str]:
        """This process's options, as far as they can be meant for a place that its settings do not name."""
        if not self.url:
            return self._options
        if self.url.partition(":")[0] != url.partition(":")[0]:
            return {}
        return {name: value for name, value in self._options.items() if name not in PUBLIC_OPTIONS}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _read(place: Place, job_id: str, name: str, what: str) -> bytes:
    import zstandard

    subject = f"The archived {what} of job {job_id} ({place.url}/{job_id}/{name})"
    hint = "Restore that object from a backup, or delete the job."
    compressed = place.get(job_id, name)
    if compressed is None:
        raise ArchiveDamaged(f"{subject} is missing", hint=hint)
    try:
        # As a stream, which does not trust a damaged header for how much memory to take.
        content = zstandard.ZstdDecompressor().decompressobj().decompress(compressed)
    except zstandard.ZstdError:
        content = None
    if content is None or not name.endswith(f"-{_digest(content)}.zst"):
        raise ArchiveDamaged(f"{subject} is damaged", hint=hint)
    return content
