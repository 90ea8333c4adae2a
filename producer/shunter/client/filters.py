"""Choosing jobs, for `list` and for bulk retry and cancel."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypedDict

from shunter.errors import InvalidInput, unknown_name
from shunter.model.failures import Category
from shunter.model.job import State
from shunter.model.kinds import KINDS

Moment = datetime | timedelta | float
"""A time, or how long ago (a number is seconds)."""

# As many tags as a job can have, and as long. More could match nothing.
MOST_FILTER_VALUES = 32
_LONGEST_VALUE = 256

# The filters that the store answers from an index of `name:value` labels.
_LABELS = (
    "state",
    "category",
    "backend",
    "tag",
    "kind",
    "queue",
    "team",
    "agent",
    "batch",
    "schedule",
    "webhook",
    "waiting",
    "publication",
)
# For these, a value that no job can have is a mistake, and must not pass for "no such jobs".
_VALID_VALUES: dict[str, Sequence[str]] = {
    "state": list(State),
    "category": list(Category),
    "kind": list(KINDS),
    "webhook": ["failed"],
    "waiting": ["approval", "publication"],
    "publication": ["failed"],
}


class Filters(TypedDict, total=False):
    """A job must match all that are given."""

    state: str | None
    """The job is in this state now."""
    category: str | None
    """The job, or any of its attempts, failed in this way."""
    backend: str | None
    """The job had an attempt on this backend."""
    tag: str | Sequence[str] | None
    """The job has this tag, or all of these."""
    kind: str | None
    """The job is of this kind, such as `search`."""
    queue: str | None
    """The job is on this queue."""
    team: str | None
    """The job belongs to this team."""
    agent: str | None
    """The job was given to this team agent."""
    batch: str | None
    """The job belongs to this batch."""
    schedule: str | None
    """The job was made by the schedule of this name."""
    webhook: str | None
    """Only `failed`: the job's webhook was given up on."""
    waiting: str | None
    """The job waits for `approval`, or for its `publication`."""
    publication: str | None
    """Only `failed`: the job's work is done, and could not be published."""
    since: Moment | None
    """The job was submitted at this moment or later."""
    before: Moment | None
    """The job was submitted before this moment."""


def to_labels(filters: Filters) -> list[str]:
    """The labels that a job must carry to match. Raises `InvalidInput` for an unknown filter or value."""
    for name in filters:
        if name not in Filters.__annotations__:
            raise unknown_name("filter", name, Filters.__annotations__)

    labels = []
    for name in _LABELS:
        given = filters.get(name)
        if not given:
            continue
        values = given if isinstance(given, list | tuple) else [given]
        if len(values) > MOST_FILTER_VALUES:
            raise InvalidInput(f"The {name} filter takes at most {MOST_FILTER_VALUES} values, not {len(values):,}")
        labels += [_label(name, str(value)) for value in values]
    return labels


def _label(name: str, value: str) -> str:
    if name in _VALID_VALUES and value not in _VALID_VALUES[name]:
        raise unknown_name(name, value, map(str, _VALID_VALUES[name]))
    if len(value) > _LONGEST_VALUE:
        raise InvalidInput(f"The {name} filter takes at most {_LONGEST_VALUE} characters, not {len(value):,}")
    if not value.isprintable():
        raise InvalidInput(f"The {name} filter holds a control character")
    return f"{name}:{value}"


def bulk_ids(ids: Iterable[str]) -> list[str]:
    """The ids that a caller named, each once."""
    if isinstance(ids, str):  # each of its characters would be taken for the start of an id
        raise InvalidInput("Job ids must be given as a list, even if there is only one")
    return list(dict.fromkeys(ids))


def to_time(moment: Moment | None) -> datetime | None:
    """The time that a moment stands for."""
    if moment is None or isinstance(moment, datetime):
        return moment
    seconds = moment.total_seconds() if isinstance(moment, timedelta) else moment
    if not seconds >= 0:  # written so that NaN is refused too
        raise InvalidInput(f"An age cannot be {seconds} seconds")
    now = datetime.now(UTC)
    seconds = min(seconds, now.timestamp())  # a huge age means "ever", and would overflow
    return now - timedelta(seconds=seconds)
