"""The publications that are owed. A job's result and its place in this outbox are written in one step."""

import json
import math
from dataclasses import dataclass
from urllib.parse import quote, unquote

from shunter.model.failures import Failure
from shunter.model.publication import Publication
from shunter.store.database import Database
from shunter.store.records import to_fields
from shunter.store.worker_side.leases import new_token

# These follow from the job's own fields, so that no release can leave them stale.
_NOT_STORED = {"state", "attempts", "next_attempt_at"}


@dataclass(frozen=True)
class Line:
    """The publications of one queue's jobs on one repository."""

    name: str
    """Its key."""
    queue: str
    """The jobs' queue."""
    repo: str
    """The jobs' repository."""
    overdue_seconds: float
    """How long its first publication has been due."""


@dataclass(frozen=True)
class PublicationLease:
    """The right to record one try at a job's publication."""

    job_id: str
    token: str


class Publications:
    """A lease keeps two workers from trying the same one at once. Every method is safe to repeat."""

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds

    def aim(self, job_id: str, repo: str, publication: Publication, *, needs_approval: bool) -> Publication:
        """Offers the branch and the base for the job's work, and returns those that hold."""
        stored = self._database.run("publication_aim", job_id, _json(publication), _outbox(repo), int(needs_approval))
        return Publication.model_validate_json(stored)

    def due_lines(self) -> list[Line]:
        """The lines that have a publication due."""
        lines = []
        for name, overdue_seconds in to_fields(self._database.run("publication_lines")).items():
            _, queue, outbox = name.split(":")
            lines.append(Line(name, queue, unquote(outbox), float(overdue_seconds)))
        return lines

    def claim(self, line: Line, *, needs_approval: bool) -> PublicationLease | None:
        """Takes the line's most overdue publication. With `needs_approval`, one that has none is held for it."""
        token = new_token()
        arguments = (line.name, _outbox(line.repo), token, self._lease_seconds, int(needs_approval))
        job_id = self._database.run("publication_claim", *arguments)
        if not job_id:
            return None
        return PublicationLease(job_id, token)

    def renew(self, lease: PublicationLease) -> bool:
        """False if the job is being cancelled, or the lease has passed to another."""
        return bool(self._database.run("publication_renew", lease.job_id, lease.token, self._lease_seconds))

    def succeed(self, lease: PublicationLease, publication: Publication) -> bool:
        """Ends the job. Like the two below, it returns false, and writes nothing, if the lease has passed on."""
        return self._settle(lease, publication, {"detail": f"published as {publication.url or publication.branch}"})

    def fail(self, lease: PublicationLease, publication: Publication, failure: Failure) -> bool:
        """Fails the job, which keeps its result."""
        return self._settle(lease, publication, {"detail": "not published", "failure": failure.model_dump_json()})

    def try_again(
        self, lease: PublicationLease, publication: Publication, seconds: float, *, limit_seconds: float = 0
    ) -> bool:
        """Puts it off. For `limit_seconds`, nothing else is published to its repository either."""
        outcome: dict[str, object] = {"detail": f"not published yet: {publication.detail}", "again_in_seconds": seconds}
        if limit_seconds > 0:
            outcome["limit_milliseconds"] = str(math.ceil(limit_seconds * 1000))
        return self._settle(lease, publication, outcome)

    def _settle(self, lease: PublicationLease, publication: Publication, outcome: dict[str, object]) -> bool:
        arguments = (lease.job_id, lease.token, _json(publication), json.dumps(outcome))
        return bool(self._database.run("publication_settle", *arguments))


def _json(publication: Publication) -> str:
    return publication.model_dump_json(exclude=_NOT_STORED, exclude_defaults=True)


def _outbox(repo: str) -> str:
    """A local repository is named by its path, which may hold the commas and colons that separate names."""
    return quote(repo, safe="")
