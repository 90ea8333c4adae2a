"""What workers do to jobs: claim them, keep them, record their outcomes, and sweep up after each other."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from shunter.model.failures import Category
from shunter.model.job import Attempt, Job, Result, State
from shunter.model.verdicts import Verdict
from shunter.settings.sections import BackendSettings
from shunter.store import counters
from shunter.store.database import Database
from shunter.store.records import Fields, to_fields, to_job

Standing = Literal["held", "cancel", "lost"]
_NOT_FAULTS = (Category.CANCELLED, Category.INTERRUPTED)
_SET_AT_CLAIM = {"number", "backend", "worker", "started_at"}


@dataclass(frozen=True)
class Lease:
    """The right to record the outcome of a job's current attempt."""

    token: str
    job: Job
    route: tuple[str, ...]
    """The backends that the job may still use."""
    earlier: tuple[Attempt, ...]
    """The attempts before this one, since the job was submitted or last retried by an operator."""
    queued_at: datetime

    @property
    def attempt(self) -> Attempt:
        return self.job.attempts[-1]


@dataclass(frozen=True)
class LogPiece:
    offset: int
    stream: str
    text: str


@dataclass(frozen=True)
class Recorded:
    state: State
    ticket: int
    backing_off: bool


@dataclass(frozen=True)
class Sweep:
    at: float
    """Seconds on Redis's clock."""
    expired: list[Lease]
    """Now the caller's to settle."""
    more: bool


def new_token() -> str:
    return secrets.token_hex(8)


class Leases:
    """Every method is safe to repeat if its reply was lost."""

    def __init__(self, database: Database, *, lease_seconds: float, log_bytes: int) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._log_bytes = log_bytes

    def claim(self, job_id: str, ticket: int, token: str, worker: str, *, probe_auth: bool = False) -> Lease | None:
        """None if the message is stale, or the job must wait."""
        record = self._database.run("claim", job_id, ticket, token, worker, self._lease_seconds, int(probe_auth))
        return _to_lease(to_fields(record)) if record else None

    def renew(self, leases: Sequence[Lease]) -> list[Standing]:
        pairs = [part for lease in leases for part in (lease.job.id, lease.token)]
        return list(self._database.run("renew", self._lease_seconds, *pairs))

    def pin(self, lease: Lease, commit: str) -> str:
        return str(self._database.run("pin_commit", lease.job.id, commit))

    def append_log(self, lease: Lease, log: Sequence[LogPiece]) -> None:
        self._database.run("append_log", lease.job.id, lease.token, *self._log_arguments(log))

    def record(
        self,
        lease: Lease,
        attempt: Attempt,
        verdict: Verdict,
        *,
        result: Result | None = None,
        log: Sequence[LogPiece] = (),
        backend: BackendSettings | None = None,
    ) -> Recorded | None:
        """None if the lease has passed to another, in which case nothing is written."""
        plan: dict[str, Any] = {
            "verdict": verdict.action,
            "stats": counters.stats(attempt, lease.queued_at),
            "usage": counters.usage(attempt, lease.job.tags),
            "caps": counters.caps(attempt.backend, backend),
            "healthy": verdict.healthy,
        }
        if failure := attempt.error:
            plan |= {"category": failure.category, "summary": f"{failure.category}: {failure.message}"}
            plan |= {"detail": verdict.detail, "delay": verdict.delay_seconds, "route": ",".join(verdict.route)}
            if verdict.errors_so_far:
                plan["said"] = verdict.errors_so_far
            if failure.category not in _NOT_FAULTS:
                plan["failure"] = failure.model_dump_json()
        if verdict.closure:
            plan["closure"] = asdict(verdict.closure)
        ending = result or verdict.error
        reply = self._database.run(
            "record_outcome",
            lease.job.id,
            lease.token,
            json.dumps(plan),
            attempt.model_dump_json(exclude=_SET_AT_CLAIM, exclude_none=True),
            ending.model_dump_json() if ending else "",
            *self._log_arguments(log),
        )
        return Recorded(State(reply[0]), int(reply[1]), reply[2] == "backoff") if reply else None

    def sweep(self, *, take_over_before: float = 0) -> Sweep:
        """Expired leases are taken over only if Redis's clock has not reached `take_over_before`."""
        more, at, *records = self._database.run("sweep", self._lease_seconds, new_token(), take_over_before)
        return Sweep(float(at), [_to_lease(to_fields(record)) for record in records], bool(more))

    def purge(self, retention_seconds: float) -> bool:
        """Removes a batch of old jobs, and says whether there are more."""
        return bool(self._database.run("purge", retention_seconds))

    def _log_arguments(self, log: Sequence[LogPiece]) -> list[str | float]:
        arguments: list[str | float] = [self._log_bytes]
        for piece in log:
            arguments += [piece.offset, f"{piece.offset}:{piece.stream}:{piece.text}"]
        return arguments


def _to_lease(fields: Fields) -> Lease:
    job = to_job(fields)
    return Lease(
        token=fields["lease"],
        job=job,
        route=tuple(fields["route"].split(",")),
        earlier=job.attempts[int(fields["round"]) : -1],
        queued_at=datetime.fromtimestamp(float(fields["queued"]), UTC),
    )
