"""Choosing jobs, for `list` and for bulk retry and cancel."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypedDict

from shunter.errors import InvalidInput, unknown_name
from shunter.model.failures import Category
from shunter.model.job import State
from shunter.model.kinds import KINDS
from shunter.store.index import Query
from shunter.text import folded, preview, printable

Moment = datetime | timedelta | float
"""A time, or how long ago (a number is seconds)."""

# As many tags as a job can have, and as long. More could match nothing.
MOST_FILTER_VALUES = 32
_LONGEST_VALUE = 256

# The filters that the store answers from an index of `name:value` labels.
_LABELS = (
    "state",
    "category",
    "failed_as",
    "repo",
    "backend",
    "tag",
    "kind",
    "queue",
    "team",
    "agent",
    "tenant",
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
    "failed_as": list(Category),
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
    failed_as: str | None
    """The job ended with an error of this category."""
    acknowledged: bool | None
    """True: the job has failed, and an operator has acknowledged that. False: every other job."""
    text: str | None
    """Each of these words is in the job's prompt, error, tags or repository, in any letter case, or is its id."""
    repo: str | None
    """The job works on the repository of this name."""
    backend: str | None
    """The job had an attempt on this backend."""
    tag: str | Sequence[str] | None
    """The job has this tag, or all of these, in any letter case."""
    kind: str | None
    """The job is of this kind, such as `search`."""
    queue: str | None
    """The job is on this queue."""
    team: str | None
    """The job belongs to this team."""
    agent: str | None
    """The job was given to this team agent."""
    tenant: str | None
    """The job is this tenant's."""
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
    ended_since: Moment | None
    """The job failed, or ended in any other way, at this moment or later."""


def to_query(filters: Filters) -> Query:
    """The filters as the store takes them. Raises `InvalidInput` for an unknown filter or value."""
    labels = to_labels(filters)
    acknowledged = filters.get("acknowledged")
    if acknowledged is not None and not isinstance(acknowledged, bool):
        raise InvalidInput(f"The acknowledged filter takes True or False, not {preview(repr(acknowledged), 40)}")
    if acknowledged:
        labels.append("acknowledged")
    return Query(
        labels=labels,
        without=["acknowledged"] if acknowledged is False else [],
        since=to_time(filters.get("since")),
        before=to_time(filters.get("before")),
        ended_since=to_time(filters.get("ended_since")),
        text=_checked_text(filters.get("text")),
    )


def _checked_text(text: object) -> str | None:
    if text is None or text == "":
        return None
    if not isinstance(text, str) or not text.strip():  # no words would match every job
        raise InvalidInput("The text filter takes one or more words")
    words = " ".join(text.split())
    _check_value("text", words)
    return words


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
    if name == "tag":
        value = folded(value)
    _check_value(name, value)
    if name == "failed_as" and value == Category.CANCELLED:
        return f"state:{State.CANCELLED}"
    return f"{name}:{value}"


def _check_value(name: str, value: str) -> None:
    if len(value) > _LONGEST_VALUE:
        raise InvalidInput(f"The {name} filter takes at most {_LONGEST_VALUE} characters, not {len(value):,}")
    if printable(value) != value or "\n" in value:
        raise InvalidInput(f"The {name} filter holds a control character")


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
    if isinstance(seconds, str):
        raise InvalidInput(f"A moment is a datetime, a timedelta or a number of seconds, not {preview(seconds, 40)!r}")
    if not seconds >= 0:  # written so that NaN is refused too
        raise InvalidInput(f"An age cannot be {seconds} seconds")
    now = datetime.now(UTC)
    seconds = min(seconds, now.timestamp())  # a huge age means "ever", and would overflow
    return now - timedelta(seconds=seconds)
