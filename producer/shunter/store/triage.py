"""What an operator does about a failed job: retry it, or acknowledge it."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from shunter.errors import Conflict, JobNotFound
from shunter.store.database import Database

_IDS_PER_COMMAND = 1000
_KEPT_SECONDS = 3600  # as in lib/dependents.lua; the keys of a bulk retry expire only if its caller dies


@dataclass(frozen=True)
class RetryTerms:
    """How far a retry reaches. The default is one that takes any failure, and leaves later jobs their own chains."""

    as_of: datetime | None = None
    """A job that ended after this is left alone."""
    chain_dependents: bool = False
    """The new chain also applies to the jobs that resume."""
    bulk: str = ""
    """The name of the `BulkRetry` that it is part of."""
    tenant: str | None = None
    """Only this tenant's jobs resume."""

    def arguments(self, chain: Sequence[str]) -> tuple[str, str]:
        """What `retry.lua` takes for these. To Lua, "" is true, so what is not set is left out."""
        passed_on = {
            "bulk": self.bulk,
            "chain": ",".join(chain),
            "chain_all": self.chain_dependents,
            "tenant": self.tenant,
        }
        return as_of_argument(self.as_of), json.dumps({name: value for name, value in passed_on.items() if value})


@dataclass(frozen=True)
class BulkRetry:
    """Keeps count of the jobs that resume because of one bulk retry, whichever script gets to them."""

    database: Database
    name: str = field(default_factory=lambda: secrets.token_hex(8))

    def note_chosen(self, ids: Sequence[str]) -> None:
        """These get the new chain, even if they resume before their own turn comes."""
        key = f"retry:{self.name}:chosen"
        for start in range(0, len(ids), _IDS_PER_COMMAND):
            pairs = [word for job_id in ids[start : start + _IDS_PER_COMMAND] for word in (job_id, "")]
            self.database.pipeline(("HSET", key, *pairs), ("EXPIRE", key, _KEPT_SECONDS))

    def finish(self) -> set[str]:
        """The ids of the jobs that resumed."""
        resumed: set[str] = set()
        key = f"retry:{self.name}:resumed"
        cursor = 0
        while True:
            [(cursor, ids)] = self.database.pipeline(("SSCAN", key, cursor, "COUNT", _IDS_PER_COMMAND))
            resumed.update(ids)
            if not cursor:
                break
        self.database.pipeline(("UNLINK", key), ("UNLINK", f"retry:{self.name}:chosen"))
        return resumed


def acknowledge(database: Database, job_id: str, by: str, as_of: datetime | None) -> str | None:
    """Returns who had acknowledged this failure before, if anyone had. The id must be whole."""
    status, subject = database.run("acknowledge", job_id, by, as_of_argument(as_of))
    if status == "missing":
        raise JobNotFound(f"No job with id '{job_id}'")
    if status == "state":
        raise Conflict(f"Only a failed job can be acknowledged, and the state of job {job_id} is {subject}")
    if status == "later":
        raise ended_since_counted(job_id)
    return str(subject) if status == "already" else None


def ended_since_counted(job_id: str) -> Conflict:
    """The refusal for a failure that nobody has seen yet."""
    return Conflict(f"Job {job_id} has ended anew since it was counted")


def as_of_argument(moment: datetime | None) -> str:
    """How a script takes the moment at which jobs were counted."""
    return f"{moment.timestamp():.6f}" if moment else ""
