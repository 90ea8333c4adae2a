"""The job list's filter, as it travels in addresses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple, Self, cast
from urllib.parse import urlencode

from shunter.client.filters import Filters
from shunter.errors import unknown_name


class Age(NamedTuple):
    """A choice for how recently a job was submitted, or ended."""

    label: str
    length: timedelta


AGES = {
    "1h": Age("last hour", timedelta(hours=1)),
    "12h": Age("last 12 hours", timedelta(hours=12)),
    "1d": Age("last 24 hours", timedelta(days=1)),
    "2d": Age("last 2 days", timedelta(days=2)),
    "7d": Age("last 7 days", timedelta(days=7)),
    "30d": Age("last 30 days", timedelta(days=30)),
    "90d": Age("last 90 days", timedelta(days=90)),
}
"""The values that `since` and `ended_since` take in an address."""

_AGE_NAMES_BY_LENGTH = {age.length: name for name, age in AGES.items()}
_AGE_FILTERS = {"since": "submitted", "ended_since": "ended"}
_ANSWERS = {"true": True, "false": False}
_FILTER_NAMES = [name for name in Filters.__annotations__ if name != "before"]


@dataclass(frozen=True)
class JobFilter:
    """A choice of jobs, which can be read from an address, written into one, and given to the client."""

    values: Mapping[str, str]
    """Each filter that is set, spelled as in an address."""
    path: str = "/"
    """The page that shows the list."""
    window: str | None = None
    """The period of that page's chart, which every link keeps."""

    @classmethod
    def from_fields(cls, fields: Mapping[str, str], path: str = "/") -> Self:
        """The filters among a request's fields. The client checks those that are words."""
        values = {name: fields[name].strip() for name in _FILTER_NAMES if fields.get(name, "").strip()}
        for name, value in values.items():
            if name in _AGE_FILTERS and value not in AGES:
                raise unknown_name("age", value, AGES)
            if name == "acknowledged" and value not in _ANSWERS:
                raise unknown_name("answer", value, _ANSWERS)
        return cls(values, path, fields.get("window"))

    def instead(self, filters: Filters) -> Self:
        """Another choice on the same page, such as a finding's. An age in it must be one of `AGES`."""
        values = {}
        for name, value in filters.items():
            if isinstance(value, timedelta):
                values[name] = _AGE_NAMES_BY_LENGTH[value]
            elif isinstance(value, bool):
                values[name] = str(value).lower()
            else:
                values[name] = str(value)
        return replace(self, values=values)

    @property
    def filters(self) -> Filters:
        """The same choice, as arguments for the client."""
        filters: dict[str, object] = dict(self.values)
        for name in self.values.keys() & _AGE_FILTERS:
            filters[name] = AGES[self.values[name]].length
        if "acknowledged" in self.values:
            filters["acknowledged"] = _ANSWERS[self.values["acknowledged"]]
        return cast(Filters, filters)

    @property
    def in_words(self) -> list[str]:
        """Each filter as a person would say it."""
        words = []
        for name, value in self.values.items():
            if name in _AGE_FILTERS:
                words.append(f"{_AGE_FILTERS[name]} in the {AGES[value].label}")
            elif name == "acknowledged":
                words.append("acknowledged" if _ANSWERS[value] else "not acknowledged")
            else:
                words.append(f"{name.replace('_', ' ')}: {value}")
        return words

    @property
    def retryable(self) -> Self | None:
        """The part of this choice that a bulk retry takes, if any. Cancelled jobs count only when asked for."""
        values = {"state": "failed", **self.values}
        if values["state"] not in ("failed", "cancelled"):
            return None
        return replace(self, values=values)

    @property
    def acknowledgeable(self) -> Self | None:
        """The part of this choice that can be acknowledged, if any."""
        values = {"state": "failed", "acknowledged": "false", **self.values}
        if values["state"] != "failed" or _ANSWERS[values["acknowledged"]]:
            return None
        return replace(self, values=values)

    def url(self, path: str | None = None, **changes: str | None) -> str:
        """The address of a page with this choice. `changes` add or replace parameters, and None removes one."""
        parameters = {**self.values, "window": self.window, **changes}
        query = urlencode({name: value for name, value in parameters.items() if value})
        address = path or self.path
        if query:
            return f"{address}?{query}"
        return address
