"""Choosing jobs, for `list` and for bulk retry and cancel."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TypedDict, get_args

from shunter.errors import InvalidInput, unknown_name
from shunter.model.failures import Category
from shunter.model.job import Kind, State

Moment = datetime | timedelta | float
"""A time, or how long ago."""

_LABELS = ("state", "category", "backend", "tag", "kind", "queue", "team", "agent", "webhook")
_CLOSED_SETS: dict[str, Sequence[str]] = {
    "state": list(State),
    "category": list(Category),
    "kind": get_args(Kind),
    "webhook": ["failed"],
}


class Filters(TypedDict, total=False):
    """A job must match all that are given."""

    state: str | None
    category: str | None
    """The job, or any of its attempts, failed in this way."""
    backend: str | None
    """The job had an attempt on this backend."""
    tag: str | Sequence[str] | None
    kind: str | None
    queue: str | None
    team: str | None
    agent: str | None
    webhook: str | None
    """Only `failed`: the job's webhook was given up on."""
    since: Moment | None
    before: Moment | None


def to_labels(filters: Filters) -> list[str]:
    for name in filters.keys() - Filters.__annotations__.keys():
        raise unknown_name("filter", name, Filters.__annotations__)
    labels = []
    for name in _LABELS:
        given = filters.get(name) or ()
        for value in map(str, given if isinstance(given, list | tuple) else [given]):
            if value not in _CLOSED_SETS.get(name, [value]):
                raise unknown_name(name, value, map(str, _CLOSED_SETS[name]))
            if not value.isprintable():
                raise InvalidInput(f"The {name} filter holds a control character")
            labels.append(f"{name}:{value}")
    return labels


def to_time(moment: Moment | None) -> datetime | None:
    if moment is None or isinstance(moment, datetime):
        return moment
    seconds = moment.total_seconds() if isinstance(moment, timedelta) else moment
    if not seconds >= 0:
        raise InvalidInput(f"An age cannot be {seconds} seconds")
    now = datetime.now(UTC)
    return now - timedelta(seconds=min(seconds, now.timestamp()))
