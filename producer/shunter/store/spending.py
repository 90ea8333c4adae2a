"""Reading what was spent, from the counters of each day. No job is read."""

import copy
import functools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Self

from shunter.store.database import Database

Amounts = dict[str, float]
"""By measure. One that nothing has added to is absent."""
Sums = dict[tuple[str, ...], Amounts]
"""By the value of each dimension. A day is its number since the epoch, and an absent tenant or repository is empty."""

DAY_SECONDS = 86400
DIMENSIONS = ("day", "backend", "role", "tenant", "repo", "tag")
"""In the order in which they must be given. A tag or a repository may hold the separator, so it comes last."""
UNKNOWN = "*"
"""The role, tenant and repository of what release 7963fd4 counted."""

_FIELDS_AT_ONCE = 5000  # so that no script holds Redis up for long
_REMEMBERED_SUMS = 128

_Days = tuple[tuple[int, int], ...]
"""Each day, with how many fields it holds."""


class Spending:
    """A day that is over never changes, so its sums are remembered, and a page's refresh reads only today."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._tenant: str | None = None
        self._sum_past = functools.lru_cache(_REMEMBERED_SUMS)(functools.partial(_sum, database))

    def for_tenant(self, tenant: str) -> Self:
        """The same for one tenant's jobs alone."""
        narrowed = copy.copy(self)
        narrowed._tenant = tenant
        return narrowed

    def sums(self, since: datetime, dimensions: Sequence[str], measures: Sequence[str]) -> Sums:
        """From the start of the UTC day that `since` is in. Tags go with no dimension but the day and the backend."""
        prefix = f"tenant:{self._tenant}:" if self._tenant else ""
        question = (prefix, ",".join(dimensions), ",".join(measures))
        today, *days = self._database.run("usage_days", prefix, int(since.timestamp() // DAY_SECONDS))
        past = [(day, fields) for day, fields in days if day < today]
        present = tuple((day, fields) for day, fields in days if day >= today)

        rows: list[str] = []
        for some_days in _in_portions(past):
            rows += self._sum_past(*question, some_days)
        if present:
            rows += _sum(self._database, *question, present)

        sums: Sums = defaultdict(dict)
        for group, *amounts in map(json.loads, rows):
            values = tuple(group.split("|", len(dimensions) - 1)) if dimensions else ()
            total = sums[values]
            for measure, amount in zip(measures, amounts, strict=True):
                if amount is not False:
                    total[measure] = total.get(measure, 0) + amount
        return dict(sums)

    def limits(self) -> dict[str, dict[str, Amounts]]:
        """What the workers' settings limit, by `backend` or `tenant` and then by name.

        A backend's limit is on all tenants' spending together, so a tenant is told only its own.
        """
        backends, tenants = self._database.pipeline(("HGETALL", "backend_limits"), ("HGETALL", "tenants"))
        if self._tenant:
            backends = {}
            tenants = {name: limits for name, limits in tenants.items() if name == self._tenant}
        return {
            "backend": {name: dict(json.loads(limits)) for name, limits in backends.items()},
            "tenant": {name: dict(json.loads(limits)) for name, limits in tenants.items()},
        }


def _sum(database: Database, prefix: str, dimensions: str, measures: str, days: _Days) -> list[str]:
    return list(database.run("sum_usage", prefix, dimensions, measures, ",".join(str(day) for day, _ in days)))


def _in_portions(days: Sequence[tuple[int, int]]) -> Iterator[_Days]:
    portion = []
    size = 0
    for day, fields in days:
        portion.append((day, fields))
        size += fields
        if size >= _FIELDS_AT_ONCE:
            yield tuple(portion)
            portion = []
            size = 0
    if portion:
        yield tuple(portion)
