"""The job list's filter, as it travels in addresses."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, Self, cast
from urllib.parse import urlencode

from shunter.client.filters import Filters
from shunter.errors import unknown_name


class Age(NamedTuple):
    """A choice for how recently a job was submitted."""

    label: str
    length: timedelta


AGES = {
    "1h": Age("last hour", timedelta(hours=1)),
    "12h": Age("last 12 hours", timedelta(hours=12)),
    "1d": Age("last 24 hours", timedelta(days=1)),
    "2d": Age("last 2 days", timedelta(days=2)),
    "7d": Age("last 7 days", timedelta(days=7)),
}
"""The values that `since` takes in an address."""

_AGE_NAMES_BY_LENGTH = {age.length: name for name, age in AGES.items()}
_FILTER_NAMES = (
    "state",
    "category",
    "backend",
    "queue",
    "tag",
    "kind",
    "team",
    "agent",
    "batch",
    "schedule",
    "webhook",
    "waiting",
    "publication",
    "since",
    "failed_as",
    "acknowledged",
    "ended_since",
)


@dataclass(frozen=True)
class JobFilter:
    """A choice of jobs, which can be read from an address, written into one, and given to the client."""

    values: Mapping[str, str]
    """Each filter that is set, spelled as in an address."""

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        """The filters among a request's fields. The client checks all but `since`."""
        values = {name: fields[name] for name in _FILTER_NAMES if fields.get(name)}
        if "since" in values and values["since"] not in AGES:
            raise unknown_name("age", values["since"], AGES)
        return cls(values)

    @classmethod
    def from_filters(cls, filters: Filters) -> Self:
        """For a link to the jobs of a finding. Its `since`, if it has one, must be one of `AGES`."""
        values = {}
        for name, value in filters.items():
            if isinstance(value, timedelta):
                values[name] = _AGE_NAMES_BY_LENGTH[value]
            else:
                values[name] = str(value)
        return cls(values)

    @property
    def filters(self) -> Filters:
        """The same choice, as arguments for the client."""
        filters: dict[str, object] = dict(self.values)
        if "since" in self.values:
            filters["since"] = AGES[self.values["since"]].length
        if "ended_since" in self.values:
            filters["ended_since"] = AGES[self.values["ended_since"]].length
        if "acknowledged" in self.values:
            filters["acknowledged"] = self.values["acknowledged"] == "True"
        return cast(Filters, filters)

    @property
    def retryable(self) -> Self | None:
        """The part of this choice that a bulk retry takes, if any. Cancelled jobs count only when asked for."""
        values = {"state": "failed", **self.values}
        if values["state"] not in ("failed", "cancelled"):
            return None
        return type(self)(values)

    def url(self, path: str = "/", **changes: str | None) -> str:
        """The address of a page with this choice. `changes` add or replace parameters, and None removes one."""
        parameters = {**self.values, **changes}
        query = urlencode({name: value for name, value in parameters.items() if value})
        if query:
            return f"{path}?{query}"
        return path
