"""Telling whether a request repeats the one that first used its idempotency key."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from shunter.submission.request import JobRequest

# Every zone in use is a whole number of quarter hours from UTC, between -12 and +14 hours.
_ZONES = [timezone(timedelta(minutes=minutes)) for minutes in range(-12 * 60, 14 * 60 + 1, 15)]


def fingerprint(request: JobRequest, kind: str = "prompt", input: Mapping[str, Any] | None = None) -> str:
    """A hash of what was asked for, without defaults, so that neither new settings nor a new option changes it."""
    asked = request.model_dump(exclude_defaults=True, exclude={"idempotency_key", "chain", "policy"})
    asked |= {"chain": request.asked_chain, "kind": kind, "input": input}
    return hashlib.sha256(json.dumps(asked, sort_keys=True, default=str).encode()).hexdigest()


def in_any_zone(request: JobRequest, hash_of: Callable[[JobRequest], str], stored: str | None) -> str:
    """The fingerprint to submit a request with, whatever zone its deadline is written in.

    That is its hash with the deadline in UTC. Earlier releases hashed a deadline in the zone that it came in, so
    the key's `stored` fingerprint is taken if some zone gives it.
    """
    if stored is not None and any(hash_of(spelling) == stored for spelling in _spellings(request)):
        return stored
    return hash_of(next(_spellings(request)))


def _spellings(request: JobRequest) -> Iterator[JobRequest]:
    """The request with its deadline in each zone, UTC first."""
    if isinstance(request.deadline, datetime):
        for zone in (UTC, request.deadline.tzinfo, *_ZONES):
            with suppress(OverflowError):  # the last hours of the year 9999 do not exist in every zone
                yield request.model_copy(update={"deadline": request.deadline.astimezone(zone)})
    yield request
