"""What workers do to jobs: claim them, keep them, record their outcomes, and sweep up after each other."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from shunter.model.attempt import Attempt
from shunter.model.failures import Category, HostFault
from shunter.model.job import Job, Result, State
from shunter.model.verdicts import Verdict
from shunter.settings.backends import BackendSettings
from shunter.store import counters
from shunter.store.database import Database
from shunter.store.records import Fields, archived_fields, to_fields, to_job

Standing = Literal["held", "cancel", "lost"]
"""What a renewal says of a lease. With `cancel` it is still held, but the job is to be stopped."""

_NOT_FAULTS = (Category.CANCELLED, Category.INTERRUPTED)  # left out of the error figures
_EVENT_CHARS = 500
_SET_AT_CLAIM = {"number", "backend", "worker", "role", "started_at"}


@dataclass(frozen=True)
class Lease:
    """The right to record the outcome of a job's current attempt."""

    token: str
    """What the store knows the holder by."""
    job: Job
    """The job, as it was when the lease was taken."""
    route: tuple[str, ...]
    """The backends that the job may still use."""
    earlier: tuple[Attempt, ...]
    """The attempts before this one, since the job was submitted or last retried by an operator."""
    queued_at: datetime
    """When the job became ready for this attempt."""
    archived: bool = False
    """The job was archived before it was retried, so `job` and `earlier` hold stand-ins. See `with_job`."""
    tries_sick_host: bool = False
    """The attempt finds out whether a known fault of its host has passed."""

    @property
    def attempt(self) -> Attempt:
        """The attempt that the lease is for."""
        return self.job.attempts[-1]

    def with_job(self, whole: Job) -> "Lease":
        """The same lease, with the job as `Jobs.get` has read it since."""
        attempts = whole.attempts[: len(self.job.attempts)]
        earlier = attempts[-1 - len(self.earlier) : -1]
        return replace(self, job=whole.model_copy(update={"attempts": attempts}), earlier=earlier, archived=False)


@dataclass(frozen=True)
class Blame:
    """A fault to hold against the host of an attempt."""

    scope: HostFault
    """What kind of thing the host cannot serve."""
    name: str | None
    """The backend's or the repository's name."""
    message: str
    """What went wrong."""
    wait_seconds: float
    """How long until one job may try it again."""
    paid: bool
    """The fault showed only after an agent had worked."""


@dataclass(frozen=True)
class Prospects:
    """Who could make a failed attempt's job succeed."""

    other_worker: bool
    """Another live worker of its queue can serve it."""
    lacks: dict[str, str]
    """Why each worker that cannot serve it cannot, by the worker's name."""


class PutBack(Exception):
    """The job is at the front of its queue again, for a worker that cannot be reached in any other way."""


@dataclass(frozen=True)
class LogPiece:
    """Output that is yet to be stored."""

    offset: int
    """How many bytes of the attempt's output came before it."""
    stream: str
    """As in `LogChunk`."""
    text: str
    """The output, with secrets already masked."""


@dataclass(frozen=True)
class Recorded:
    """Where a job stands once an attempt's outcome is stored."""

    state: State
    """Its new state."""
    ticket: int
    """What the message for its next attempt must hold."""
    backing_off: bool
    """It waits for a retry on the same backend."""


@dataclass(frozen=True)
class Sweep:
    """What one sweep found."""

    at: float
    """Seconds on Redis's clock."""
    expired: list[Lease]
    """Now the caller's to settle."""
    more: bool
    """More is due, so the caller should sweep again at once."""
    detours: list[str]
    """The lanes, besides the usual ones, whose jobs the caller can serve."""


def new_token() -> str:
    """A lease token. The caller chooses it, so that a repeated claim can be recognised."""
    return secrets.token_hex(8)


class Leases:
    """Every method is safe to repeat if its reply was lost."""

    def __init__(
        self, database: Database, *, lease_seconds: float, log_bytes: int, guarded_repos: Sequence[str] = ()
    ) -> None:
        """A job on one of `guarded_repos` is claimed only once an operator has approved its start."""
        self._guarded_repos = "\n".join(guarded_repos)
        self._database = database
        self._lease_seconds = lease_seconds
        self._log_bytes = log_bytes

    def claim(self, job_id: str, ticket: int, token: str, worker: str, *, probe_auth: bool = False) -> Lease | None:
        """Starts an attempt. None if the message is stale, or a gate holds the job back.

        `probe_auth` tries at once a backend that is closed for `auth`, for a user who may just have logged in.
        Raises `PutBack` if the caller should pause before it takes another message.
        """
        record = self._database.run(
            "claim", job_id, ticket, token, worker, self._lease_seconds, int(probe_auth), self._guarded_repos
        )
        if not record:
            return None
        if record == "put_back":
            raise PutBack
        return _to_lease(to_fields(record))

    def renew(self, leases: Sequence[Lease], claims: Sequence[tuple[str, str]] = ()) -> list[Standing]:
        """Extends the leases, and says how each stands.

        `claims` are the job ids and tokens of claims whose reply is still on its way. Those are extended too.
        """
        pairs = []
        for lease in leases:
            pairs += [lease.job.id, lease.token]
        for claim in claims:
            pairs += claim
        return list(self._database.run("renew", self._lease_seconds, *pairs))[: len(leases)]

    def pin(self, lease: Lease, commit: str) -> str:
        """Offers the commit that all of the job's attempts start from, and returns the one that holds."""
        return str(self._database.run("pin_commit", lease.job.id, commit))

    def append_log(self, lease: Lease, log: Sequence[LogPiece], steps: bytes | None = None) -> None:
        """Adds to the attempt's log and steps, unless the lease has passed to another.

        `steps` is None for an attempt whose steps are the lines of its log.
        """
        self._database.run("append_log", lease.job.id, lease.token, *self._log_arguments(log, steps))

    def note_progress(self, lease: Lease, progress: str, event: str = "", detail: str = "") -> None:
        """Stores fields of the running attempt, as JSON, and any `event` in its history, while the lease holds."""
        self._database.run("note_progress", lease.job.id, lease.token, progress, event, detail)

    def blame_host(self, lease: Lease, blame: Blame | None) -> Prospects:
        """Withholds what failed from the attempt's host, if it is to blame, and looks for another worker."""
        tried = [attempt.worker for attempt in lease.earlier if attempt.error and attempt.error.host_fault]
        need = ""
        fault = {}
        if blame:
            need = f"{blame.scope}:{blame.name}" if blame.name else blame.scope
            fault = {"message": blame.message, "wait_seconds": blame.wait_seconds, "paid": blame.paid}
        other_worker, *lacks = self._database.run(
            "blame_host", lease.job.id, lease.token, lease.attempt.worker, json.dumps(tried), need, json.dumps(fault)
        )
        return Prospects(bool(other_worker), dict(to_fields(lacks)))

    def record(
        self,
        lease: Lease,
        attempt: Attempt,
        verdict: Verdict,
        *,
        result: Result | None = None,
        log: Sequence[LogPiece] = (),
        steps: bytes | None = None,
        backend: BackendSettings | None = None,
        agent_gone: bool = True,
    ) -> Recorded | None:
        """Stores how an attempt ended, and carries out the verdict. `backend` gives the daily caps.

        `agent_gone` is false for an attempt whose worker fell silent, since its agent may be running on.
        None if the lease has passed to another, in which case the outcome is not stored.
        """
        plan = _plan(lease, attempt, verdict, backend)
        plan |= {"agent_gone": agent_gone, "has_patch": bool(result and result.patch)}
        ending = ""
        if result and verdict.reviewers:
            plan |= {"draft": result.model_dump_json(), "reviewers": ",".join(verdict.reviewers)}
        if result and verdict.action == "succeed":
            ending = result.model_dump_json()
        elif verdict.error:
            ending = verdict.error.model_dump_json()
        reply = self._database.run(
            "record_outcome",
            lease.job.id,
            lease.token,
            json.dumps(plan),
            attempt.model_dump_json(exclude=_SET_AT_CLAIM, exclude_none=True),
            ending,
            *self._log_arguments(log, steps),
        )
        if not reply:
            return None
        state, ticket, waiting_reason = reply
        return Recorded(State.from_stored(state), int(ticket), backing_off=waiting_reason == "backoff")

    def sweep(self, *, take_over_before: float = 0, worker: str = "") -> Sweep:
        """Expired leases are taken over only if Redis's clock has not reached `take_over_before`."""
        reply = self._database.run("sweep", self._lease_seconds, new_token(), take_over_before, worker)
        more, at, detours, *records = reply
        expired = [_to_lease(to_fields(record)) for record in records]
        return Sweep(at=float(at), expired=expired, more=bool(more), detours=list(detours))

    def agree_retention(self, seconds: float, *, may_shorten: bool, default_seconds: float) -> float:
        """For how long the caller is to keep ended jobs: `seconds`, or without `may_shorten`, the longest so far."""
        return float(self._database.run("agree_retention", seconds, int(may_shorten), default_seconds))

    def purge(self, retention_seconds: float) -> bool:
        """Removes a batch of old jobs, and says whether there are more."""
        return bool(self._database.run("purge", retention_seconds))

    def _log_arguments(self, log: Sequence[LogPiece], steps: bytes | None) -> list[str | bytes | float]:
        arguments: list[str | bytes | float] = [self._log_bytes, "-" if steps is None else steps]
        for piece in log:
            arguments += [piece.offset, f"{piece.offset}:{piece.stream}:{piece.text}"]
        return arguments


def _plan(lease: Lease, attempt: Attempt, verdict: Verdict, backend: BackendSettings | None) -> dict[str, Any]:
    """What `record_outcome.lua` is to do. To Lua a null is true, so what does not apply is left out."""
    plan: dict[str, Any] = {
        "verdict": verdict.action,
        "stats": counters.stats(attempt, lease.queued_at),
        "usage": counters.usage(attempt, lease.job.tags),
        "breakdown": counters.breakdown(lease.job, attempt, awaits_review=bool(verdict.reviewers)),
        "caps": counters.caps(attempt.backend, backend),
        "healthy": verdict.healthy,
        "worker": attempt.worker,
    }
    if lease.job.batch:
        plan["batch_usage"] = counters.batch_usage(attempt)
    if verdict.closure:
        plan["closure"] = asdict(verdict.closure)
    if attempt.verdict:
        plan["reviewed"] = True
    if verdict.action == "succeed":
        return plan

    plan["detail"] = verdict.detail
    plan["delay"] = verdict.delay_seconds
    plan["route"] = ",".join(verdict.route)
    if verdict.errors_so_far:
        plan["said"] = verdict.errors_so_far
    failure = attempt.error
    if attempt.verdict:
        return plan | {"event": "objected", "summary": "; ".join(attempt.verdict.objections)[:_EVENT_CHARS]}
    if failure is None:
        return plan | {"event": "attempt_succeeded", "summary": "the work is ready for review"}

    plan["event"] = "attempt_failed"
    plan["category"] = failure.category
    plan["summary"] = f"{failure.category}: {failure.message}"
    if failure.category not in _NOT_FAULTS:
        plan["failure"] = failure.model_dump_json()
    return plan


def _to_lease(fields: Fields) -> Lease:
    job = to_job(fields)
    return Lease(
        token=fields["lease"],
        job=job,
        route=tuple(fields["route"].split(",")),
        earlier=job.attempts[int(fields["round"]) : -1],
        queued_at=datetime.fromtimestamp(float(fields["queued"]), UTC),
        archived=bool(archived_fields(fields)),
        tries_sick_host="trying" in fields,
    )
