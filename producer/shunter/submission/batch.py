"""Checking many requests as a whole, and reading them from a JSON Lines file."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from shunter.errors import Conflict, InvalidInput, JobNotFound
from shunter.store.records import NewJob
from shunter.submission.intake import Intake
from shunter.submission.request import JobRequest

Item = str | Mapping[str, Any] | JobRequest
_MOST_FAULTS = 20


class InvalidBatch(InvalidInput):
    """Nothing was stored. `faults` maps the place of each bad item, counted from 1, to its cause."""

    def __init__(self, faults: Mapping[int, str], noun: str = "job") -> None:
        place, cause = next(iter(faults.items()))
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        super().__init__(f"{noun} {place}: {cause}{more}")
        self.faults = dict(faults)
        self.noun = noun


def prepare_all(intake: Intake, items: Iterable[Item | InvalidInput], defaults: Mapping[str, Any]) -> list[NewJob]:
    jobs: list[NewJob] = []
    faults: dict[int, str] = {}
    fingerprints: dict[str, str | None] = {}
    limit = intake.settings.limits.jobs_per_file
    for place, item in enumerate(items, 1):
        if place > limit:
            raise InvalidInput(f"A batch holds at most {limit} jobs (limits.jobs_per_file)", code="too_large")
        try:
            job = intake.prepare(_request(item, defaults))
            if (key := job.idempotency_key) and fingerprints.setdefault(key, job.fingerprint) != job.fingerprint:
                raise Conflict(f"Idempotency key {key!r} is used earlier in the batch with different content")
            jobs.append(job)
        except (InvalidInput, JobNotFound, Conflict) as error:
            faults[place] = error.message
            if len(faults) == _MOST_FAULTS:
                break
    if faults:
        raise InvalidBatch(faults)
    return jobs


def _request(item: Item | InvalidInput, defaults: Mapping[str, Any]) -> JobRequest:
    if isinstance(item, InvalidInput):
        raise item
    if isinstance(item, JobRequest):
        item = item.model_dump(by_alias=True, exclude_unset=True)
    values = {"prompt": item} if isinstance(item, str) else item
    if not isinstance(values, Mapping):
        raise InvalidInput(f"A job is a prompt or a mapping of submit's arguments, not {type(item).__name__}")
    if "chain" in values or "policy" in values:
        defaults = {**defaults, "chain": None, "policy": None}
    return JobRequest.parse({**defaults, **values})


def read_lines(text: str) -> Iterator[tuple[int, Mapping[str, Any] | InvalidInput]]:
    """Each job of a JSON Lines file with its line number, or what is wrong with that line."""
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.lstrip("\ufeff").strip():  # files joined with `cat` keep their marks
            yield number, _read_line(line)


def _read_line(line: str) -> Mapping[str, Any] | InvalidInput:
    try:
        value = json.loads(line)
    except json.JSONDecodeError as error:
        return InvalidInput(f"not valid JSON: {error.msg} at column {error.colno}")
    except (ValueError, RecursionError):
        return InvalidInput("not valid JSON: a number is too long, or the nesting too deep")
    return value if isinstance(value, dict) else InvalidInput('not a JSON object such as {"prompt": "..."}')
