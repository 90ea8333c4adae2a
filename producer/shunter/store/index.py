"""Finding and counting jobs, by their labels and by their words."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from shunter.errors import InvalidInput, StoreUnavailable
from shunter.store import search_words
from shunter.store.database import Database
from shunter.text import folded, preview

NO_LIMIT = 2**31
"""More jobs than a store holds, and still a whole number to Lua."""

_FAILURE_FAMILIES = ("failed_as", "acknowledged")
_ADDED_FAMILIES = ("repo", "tag")


@dataclass(frozen=True)
class Query:
    """Which jobs to find. A job must meet all of it."""

    labels: Sequence[str] = ()
    """It carries each of these."""
    without: Sequence[str] = ()
    """It carries none of these."""
    since: datetime | None = None
    """It was created then, or later."""
    before: datetime | None = None
    """It was created before then."""
    ended_since: datetime | None = None
    """It ended then, or later."""
    text: str | None = None
    """It has these words."""


@dataclass
class Found:
    """What a walk through an index found."""

    ids: list[str] = field(default_factory=list)
    """Newest first. Empty if they were only counted."""
    count: int = 0
    """How many matched."""
    next_cursor: str | None = None
    """Where the next page starts; None at the end."""
    cut_short: bool = False
    """It stopped at its limit of jobs to search."""
    partly_searched: int = 0
    """How many archived jobs did not match by the words that are kept of their prompts."""


def own_labels(repo: str | None, tags: Iterable[str]) -> list[str]:
    """The labels for a job's repository and tags. Release 7963fd4 looks a tag up as it was written."""
    labels = [f"tag:{spelling}" for tag in tags for spelling in (tag, folded(tag))]
    if repo:
        labels.append(f"repo:{repo}")
    return list(dict.fromkeys(labels))


class Index:
    """Each script does bounded work. An index that release 7963fd4 does not keep catches up when it is read."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, query: Query, limit: int, *, cursor: str | None = None, most_searched: int | None = None) -> Found:
        """The newest jobs that match. With a `limit` of 0, it only counts them.

        A search for text stops once it has read about `most_searched` jobs.
        """
        newest, oldest = _bounds(query, cursor)
        conditions = json.dumps(_conditions(query))
        self._catch_up_for(query)
        found = Found()
        searched = 0
        while True:
            wanted = limit - len(found.ids)
            reply = self._database.run("find", wanted, newest, oldest, conditions, *(query.labels or ["all"]))
            stopped_at, ids, count, searched_now, partly_searched = reply
            found.ids += ids
            found.count += count
            found.partly_searched += partly_searched
            found.next_cursor = stopped_at or None
            searched += searched_now
            if not stopped_at or (limit and len(found.ids) == limit):
                return found
            if most_searched and searched >= most_searched:
                found.cut_short = True
                return found
            newest = f"({stopped_at}"

    def count(self, query: Query, most_searched: int) -> Found:
        """How many jobs match."""
        if not query.without or query.text or query.ended_since:
            return self.find(query, 0, most_searched=most_searched)
        # Subtracting the few that carry a label spares a walk through the many that do not.
        first, *others = query.without
        among = replace(query, without=others)
        unwanted = replace(among, labels=[*query.labels, first])
        return Found(count=max(0, self.find(among, 0).count - self.find(unwanted, 0).count))

    def unacknowledged(self, since: datetime) -> list[tuple[int, str]]:
        """For each category that has ended such jobs since then: how many, and the id of the latest."""
        commands: list[tuple[str | float, ...]] = []
        for category in self._causes():
            index = f"index:unacknowledged:{category}"
            commands += [("ZCOUNT", index, since.timestamp(), "+inf"), ("ZRANGE", index, -1, -1)]
        replies = self._database.pipeline(*commands)
        return [(count, ids[0]) for count, ids in zip(replies[::2], replies[1::2], strict=True) if count and ids]

    def _causes(self) -> list[str]:
        """Every category that has ended a job."""
        with _unless_read_only():
            self._index_failures()
        [categories] = self._database.pipeline(("SMEMBERS", "causes"))
        return list(categories)

    def _catch_up_for(self, query: Query) -> None:
        families = {label.partition(":")[0] for label in (*query.labels, *query.without)}
        with _unless_read_only():
            if families.intersection(_FAILURE_FAMILIES):
                self._index_failures()
            if query.text or families.intersection(_ADDED_FAMILIES):
                self._add_missing_labels()

    def _index_failures(self) -> None:
        status = "more"
        while status == "more":
            status = self._database.run("index_endings")
        if status != "astray":
            return
        for walked, other in (("failure", "state:failed"), ("state:failed", "failure")):
            after = "0"
            while after:
                after = self._database.run("mend_failures", walked, other, after)

    def _add_missing_labels(self) -> None:
        while True:
            reached, *jobs = self._database.run("unlabelled")
            if not reached:
                return
            arguments = []
            for job_id, repo, *tags in jobs:
                arguments += [job_id, "\n".join(own_labels(repo, tags))]
            self._database.run("label", reached, *arguments)


@contextmanager
def _unless_read_only() -> Iterator[None]:
    """A caller whose ACL allows no writes reads the indexes as they are."""
    try:
        yield
    except StoreUnavailable as error:
        if error.code != "store_forbidden":
            raise


def _bounds(query: Query, cursor: str | None) -> tuple[str, str]:
    """The latest and the earliest creation time, as ZRANGE takes them."""
    if cursor is not None and not re.fullmatch("[0-9]{1,18}", cursor):
        raise InvalidInput(f"Not a cursor from an earlier page: '{preview(cursor, 40)}'")
    oldest = "-inf"
    if query.since:
        oldest = _microseconds(query.since)
    newest = "+inf"
    if cursor:  # the creation time at which the page before stopped
        newest = f"({cursor}"
    elif query.before:
        newest = f"({_microseconds(query.before)}"
    return newest, oldest


def _conditions(query: Query) -> dict[str, Any]:
    conditions: dict[str, Any] = {}
    if query.without:
        conditions["without"] = query.without
    if query.ended_since:
        conditions["ended_since"] = query.ended_since.timestamp()
    if query.text:
        conditions["search"] = search_words.prepared(query.text)
    return conditions


def _microseconds(moment: datetime) -> str:
    return str(max(0, round(moment.timestamp() * 1e6)))
