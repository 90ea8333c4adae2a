"""Checking many requests as a whole."""

from collections.abc import Iterable, Mapping
from typing import Any

from shunter.errors import Conflict, InvalidInput, JobNotFound
from shunter.store.new_jobs import NewJob
from shunter.submission.intake import Intake
from shunter.submission.request import JobRequest

Item = str | Mapping[str, Any] | JobRequest
"""One job of a batch: a prompt, a mapping of `submit`'s arguments, or a request."""

# Checking stops here: a file with more faults than this usually has the same one on every line.
_MAX_FAULTS = 20


class InvalidBatch(InvalidInput):
    """Nothing was stored. `faults` maps the place of each bad item, counted from 1, to its cause.

    For a folder of prompts, the place is a file's name.
    """

    def __init__(self, faults: Mapping[Any, str], noun: str = "job") -> None:
        place, cause = next(iter(faults.items()))
        message = f"{noun} {place}: {cause}"
        if len(faults) > 1:
            message += f" (and {len(faults) - 1} more)"
        super().__init__(message)
        self.faults = dict(faults)
        self.noun = noun


def prepare_all(intake: Intake, items: Iterable[Item | InvalidInput], defaults: Mapping[str, Any]) -> list[NewJob]:
    """Checks every item and stores nothing. Raises `InvalidBatch` with the faults of all the bad ones.

    An item that is an error stands for a row that could not be read, and is reported with the other faults.
    """
    jobs: list[NewJob] = []
    faults: dict[int, str] = {}
    fingerprints_by_key: dict[str, str | None] = {}
    limit = intake.settings.limits.jobs_per_file
    for place, item in enumerate(items, 1):
        if place > limit:
            raise InvalidInput(f"A batch holds at most {limit} jobs (limits.jobs_per_file)", code="too_large")
        try:
            job = intake.prepare(_request(item, defaults))
            _check_key(job, fingerprints_by_key)
            jobs.append(job)
        except (InvalidInput, JobNotFound, Conflict) as error:
            faults[place] = error.message
            if len(faults) == _MAX_FAULTS:
                break
    if faults:
        raise InvalidBatch(faults)
    return jobs


def _check_key(job: NewJob, fingerprints_by_key: dict[str, str | None]) -> None:
    """Notes the job's idempotency key, and refuses it if an earlier job used it for other content."""
    key = job.stored_key
    if not key:
        return
    first_fingerprint = fingerprints_by_key.setdefault(key, job.fingerprint)
    if first_fingerprint != job.fingerprint:
        raise Conflict(f"Idempotency key {job.idempotency_key!r} is used earlier in the batch with different content")


def _request(item: Item | InvalidInput, defaults: Mapping[str, Any]) -> JobRequest:
    if isinstance(item, InvalidInput):
        raise item
    values: Mapping[str, Any]
    if isinstance(item, JobRequest):
        values = item.model_dump(by_alias=True, exclude_unset=True)
    elif isinstance(item, str):
        values = {"prompt": item}
    elif isinstance(item, Mapping):
        values = item
    else:
        raise InvalidInput(f"A job is a prompt or a mapping of submit's arguments, not {type(item).__name__}")
    # A chain and a policy exclude each other, so either one replaces both defaults.
    if "chain" in values or "policy" in values:
        defaults = {**defaults, "chain": None, "policy": None}
    return JobRequest.parse({**defaults, **values})
